"""Filters for a run's steps and events."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from django import template
from django.urls import reverse
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString

from approvals.models import Approval
from console.templatetags.display import dollars, exactly, milliseconds, one_line, start_of
from runs.journal import Record, Type
from runs.models import Run
from runs.redaction.masking import leaves
from runs.states import StepKind, StepState
from runs.steps import Step
from runs.views.timeline import Line
from sayso import codec

register = template.Library()


@register.filter
def step_name(step: Step) -> str:
    return {StepKind.MODEL: "the model", StepKind.SLEEP: "a sleep"}.get(step.kind, step.tool)


@register.filter
def mishap(step: Step) -> str:
    """Return why a step failed, was refused or is unverified, or an empty string if it went well."""
    outcome = step.outcome
    return outcome.get("unverified") or outcome.get("error") or outcome.get("reason", "")


@register.filter
def fate(step: Step, run: Run) -> SafeString:
    """Show what became of a step, as a badge."""
    return format_html('<span class="{}">{}</span>', *_fate(step, run))


def _fate(step: Step, run: Run) -> tuple[str, str]:
    outcome = step.outcome
    if outcome.get("unverified"):
        return "badge bad", "Ran, unverified"
    if (source := outcome.get("source")) in ("operator", "duplicate"):
        return "badge", SafeString(f"Not run: {source}'s result")
    if outcome.get("cause") == "withdrawn":
        return "badge", "Withdrawn"
    if outcome.get("revise"):
        return "badge", "Changes requested"
    if outcome.get("stopped"):
        return "badge rejected", "Stopped"
    if outcome.get("interrupted"):
        return "badge", "Interrupted"
    if step.state is StepState.CANCELLED and run.interrupted:
        return "badge", "Interrupted, not run"
    also = ", edited" * bool(step.edit) + ", in the original" * bool(step.copied)
    return f"badge {step.state}", step.state.capitalize() + also


@register.simple_tag
def heading_of(line: Line, shown: Approval | None) -> SafeString:
    """Show a timeline item's title, as a link to the run that it is about, or to any approval but that `shown`."""
    assert line.record
    record, title = line.record, one_line(line.title)
    if record.type is Type.OPENED and not (record.copied or (shown and shown.id == record.approval)):
        title = format_html('<a href="{}">{}</a>', reverse("approval", args=[record.approval]), title)
    elif line.run:
        title = format_html('<a href="/runs/{}/">{}</a>', line.run, title)
    until = f", until {exactly(line.until)}" if line.until else ""
    return SafeString(f"{title}{until}" + ' <span class="badge">In the original</span>' * record.copied)


@register.filter
def measures(record: Record, address: str) -> SafeString:
    """Show an event's tokens, cost and duration, and a link to its step under its run's address."""
    found = []
    if record.input_tokens:
        found.append(f"{record.input_tokens:,} tokens in, {record.output_tokens or 0:,} out")
    if record.cost_micros:
        found.append(dollars(record.cost_micros))
    if record.duration_ms is not None:
        found.append(milliseconds(record.duration_ms))
    step = f'<a href="{escape(address)}steps/{record.step:d}/">step {record.step:d}</a>' if record.step else ""
    return SafeString("".join(f"<span>{each}</span>" for each in found) + step)


@register.filter
def glance(values: dict[str, Any]) -> SafeString:
    """Sum up in one line what a timeline's item folds away. A call reads as its arguments, an arrow and its result."""
    starts = {name: start_of(_unbracketed(value), 70) or "Nothing" for name, value in values.items()}
    if "Arguments" in starts:
        return one_line(" → ".join(starts.values()))
    return one_line(" · ".join(f"{name}: {start}" for name, start in starts.items()))


@register.filter
def size(value: Any) -> int:
    """Return a value's size, roughly in characters."""
    return len(codec.encode(value))


@register.filter
def beside(left: Iterable[Any], right: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(left, right, strict=True)


def _unbracketed(value: Any) -> Any:
    return ", ".join(islice(leaves(value), 70)) if isinstance(value, list) else value
