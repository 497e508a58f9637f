"""The page of one step, and the page that shows a large value in parts."""

from collections.abc import Iterator
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.signin import actor_of
from runs.conversations import events_through
from runs.diffs.pages import page_of
from runs.files import serving
from runs.journal import Journal, Record, Type
from runs.llm.transcript import Message, ModelMessage, UserMessage
from runs.models import Run
from runs.redaction.masking import Mask, mask_of
from runs.selectors.access import find_run
from runs.selectors.excerpts import Excerpt, Outline
from runs.selectors.snapshots import Snapshot, state_at
from runs.selectors.workspaces import changes_in
from runs.sent_messages import conversation_at
from runs.steps import Step
from runs.views import timeline
from runs.views.base import PendingApproval, existing_step, header_context, is_put_off, number_in
from sayso import codec
from sayso.exceptions import NotFound

MESSAGES_A_PAGE = 50
EVENTS_SHOWN = ASKS_SHOWN = 20


@require_safe
def step(request: HttpRequest, run_id: str, number: int) -> HttpResponse:
    """Show all that is known of a step, and the state of its run just before it."""
    run = find_run(actor_of(request), run_id)
    put_off = "value" not in request.GET and is_put_off(request, events_through(run.continues_id))
    state = state_at(run, existing_step(run, number), with_messages=not put_off).shown_to(actor_of(request))
    mask = mask_of(run)
    excerpt = Excerpt(Outline(run), mask, [number])
    own = [record for record in excerpt.records if record.step == number]
    lines, said = (
        timeline.lines(own, excerpt),
        [each for message in state.messages for each in _as_chat_messages(message)],
    )
    if "value" in request.GET:
        return whole_value(request, run, *_value(request.GET["value"], excerpt.steps[number - 1], state, said))
    said = [each | {"url": f"{request.path}?value=message-{at}"} for at, each in enumerate(said, 1)]
    asked = state.approvals[:ASKS_SHOWN]
    opened = Journal(run).select(type=Type.OPENED, approval__in=asked) if asked else []
    context = {
        "step": excerpt.step(number),
        "lines": lines[-EVENTS_SHOWN:],
        "earlier_lines": len(lines[:-EVENTS_SHOWN]),
        "state": state,
        "is_put_off": put_off,
        "pending": [PendingApproval(run, mask.record(record)) for record in opened if record.type is Type.OPENED],
        # A number past the end gives the last page, which has the latest messages.
        "page": Paginator(said, MESSAGES_A_PAGE).get_page(request.GET.get("page", len(said))),
        "changes": page_of(changes_in(run, number)) if any("workspace" in each.data for each in own) else None,
        **_usage(own),
    }
    return render(request, "runs/step.html", header_context(request, run, "step") | context)


def _value(name: object, step: Step, state: Snapshot, said: list[dict[str, str]]) -> tuple[str, Any, str]:
    """Return the title, the value and the style of something that the page has cut short."""
    values = {
        "arguments": (step.args, "fields"),
        "result": (step.outcome.get("result"), "fields"),
        "plan": (state.plan, "fields"),
        "scratchpad": (state.scratchpad, "fields"),
        "prompt": (state.instructions, "code"),
    }
    for at, message in enumerate(said, 1):
        style = {"assistant": "markdown", "user": "text"}.get(message["role"], "code")
        values[f"message-{at}"] = (message["content"], style)
    if str(name) not in values:
        raise NotFound("This step has no such value.")
    return f"{str(name).replace('-', ' ').capitalize()} at step {step.number:,}", *values[str(name)]


def _usage(own: list[Record]) -> dict[str, Any]:
    metered = [record for record in own if record.input_tokens is not None]
    costs = [record.cost_micros for record in metered if record.cost_micros is not None]
    return {
        "duration": sum(record.duration_ms or 0 for record in own),
        "input_tokens": sum(record.input_tokens or 0 for record in metered),
        "cached_tokens": sum(record.data.get("cache_read_tokens", 0) for record in metered),
        "output_tokens": sum(record.output_tokens or 0 for record in metered),
        "cost": sum(costs) if len(costs) == len(metered) else None,
    }


@require_safe
def file(request: HttpRequest, run_id: str, sha256: str) -> HttpResponse:
    """Serve a file that one of the run's events names."""
    run = find_run(actor_of(request), run_id)
    return serving.response_for(run, Journal(run).files(), sha256, request.GET.get("size"))


def _as_chat_messages(message: Message) -> Iterator[dict[str, str]]:
    """Yield a message as `role` and `content`, the form in which outside agents send theirs."""
    if isinstance(message, UserMessage):
        files = [f"With the file {each['name']}" for each in message.files]
        yield {"role": "user", "content": "\n".join([message.text, *files])}
    elif isinstance(message, ModelMessage):
        for part in message.parts:
            if part["kind"] == "call":
                yield {"role": "call", "content": f"{part['tool']} {codec.as_text(part['args'])}"}
            else:
                yield {"role": "assistant" if part["kind"] == "text" else part["kind"], "content": part["text"]}
    else:
        yield from ({"role": "result", "content": result} for result in message.results)


# Large values. Pages show the start of one with `{% cut %}`, and link here for the rest.


@require_safe
def event_value(request: HttpRequest, run_id: str, seq: int, field: str) -> HttpResponse:
    """Show one value of an event, a part at a time."""
    run = find_run(actor_of(request), run_id)
    if not 1 <= seq <= run.head_seq:
        raise NotFound(f"This run has no event {seq:,}.")
    mask, outline = mask_of(run), Outline(run)
    record = mask.record(Journal(run).select(seq=seq)[0])
    values = _values(record, Excerpt(outline, mask, [record.step]), has_model=bool(outline.replies) or run.outside)
    if field == "conversation" and "order" in record.data:
        values[field] = shown_conversation(run, seq, mask), "fields"
    if field not in values:
        raise NotFound(f"Event {seq:,} of this run has no {field[:40]!r}.")
    name = "arguments" if field == "args" else field.lower()
    return whole_value(request, run, f"The {name} of event {seq:,}", *values[field])


def shown_conversation(run: Run, seq: int, mask: Mask) -> list[dict[str, str]]:
    """Return all the messages that an outside agent had in its conversation as of a `thread.said`, masked."""
    return [{"role": role, "content": mask.value(content)} for role, content in conversation_at(run, seq)]


def whole_value(request: HttpRequest, run: Run | None, title: str, value: Any, style: str = "fields") -> HttpResponse:
    """Respond with the part of a masked value that the address asks for. `style` is as for `{% cut %}`."""
    others = request.GET.copy()
    others.pop("from", None)
    url = f"{request.path}?{others.urlencode()}{'&' if others else ''}"
    context = {"run": run, "title": title, "value": value, "style": style, "url": url}
    return render(request, "runs/value.html", context | {"start": number_in(request, "from")})


def _values(record: Record, excerpt: Excerpt, *, has_model: bool) -> dict[str, tuple[Any, str]]:
    """Return each value and its style: the event's data, its step's, and what its line of the timeline shows."""
    styles = {"traceback": "code", "output": "markdown" if has_model else "fields"}
    values = {"Data": record.data, "Actor": record.actor, "Approval": record.approval, **record.data}
    if step := excerpt.step(record.step or 0):
        values = {"args": step.args, "asked": step.asked, **values}
    if line := next(iter(timeline.trouble_lines([record], excerpt)), None):
        values |= {"words": line.text, **(line.values or {})}
        styles |= {"words": "markdown" if line.voice == "claim" else "text", "Thinking": "markdown"}
    return {name: (value, styles.get(name, "fields")) for name, value in values.items()}
