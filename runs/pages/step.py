"""One step: all that is known of it, and the state of its run just before it."""

from collections.abc import Iterator
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.signin import actor_of
from runs.hiding.masking import mask_of
from runs.journal import Journal, Record, Type
from runs.loop.transcript import Message, Replied, Said
from runs.pages import timeline
from runs.pages.address import existing_step
from runs.pages.asks import Ask
from runs.pages.frame import frame
from runs.pages.windows import SIZE
from runs.reading.access import find_run
from runs.reading.excerpts import Excerpt
from runs.reading.outline import Outline
from runs.reading.snapshots import state_at
from sayso import codec

MESSAGES_A_PAGE = 50


@require_safe
def step(request: HttpRequest, run_id: str, number: int) -> HttpResponse:
    run = find_run(actor_of(request), run_id)
    mask, state = mask_of(run), state_at(run, existing_step(run, number)).shown_to(actor_of(request))
    excerpt = Excerpt(Outline(run), mask, [number])
    own = [record for record in excerpt.records if record.step == number]
    lines, said = timeline.lines(own, excerpt), [each for message in state.messages for each in _spelled(message)]
    opened = Journal(run).select(type=Type.OPENED, approval__in=state.approvals) if state.approvals else []
    context = {
        "step": excerpt.step(number),
        "lines": lines[-SIZE:],
        "earlier_lines": len(lines[:-SIZE]),
        "state": state,
        "pending": [Ask(run, mask.record(record)) for record in opened],
        # A number past the end gives the last page, which has the latest messages.
        "page": Paginator(said, MESSAGES_A_PAGE).get_page(request.GET.get("page", len(said))),
        **_spent(own),
    }
    return render(request, "runs/step.html", frame(request, run, "step") | context)


def _spent(own: list[Record]) -> dict[str, Any]:
    metered = [record for record in own if record.input_tokens is not None]
    costs = [record.cost_micros for record in metered if record.cost_micros is not None]
    return {
        "duration": sum(record.duration_ms or 0 for record in own),
        "input_tokens": sum(record.input_tokens or 0 for record in metered),
        "output_tokens": sum(record.output_tokens or 0 for record in metered),
        "cost": sum(costs) if len(costs) == len(metered) else None,
    }


def _spelled(message: Message) -> Iterator[dict[str, str]]:
    """In the form in which outside agents send theirs."""
    if isinstance(message, Said):
        yield {"role": "user", "content": message.text}
    elif isinstance(message, Replied):
        for part in message.parts:
            if part["kind"] == "call":
                yield {"role": "call", "content": f"{part['tool']} {codec.as_text(part['args'])}"}
            else:
                yield {"role": "assistant" if part["kind"] == "text" else part["kind"], "content": part["text"]}
    else:
        yield from ({"role": "result", "content": result} for result in message.results)
