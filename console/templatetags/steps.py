"""Filters for a run's steps and events."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from django import template
from django.utils.safestring import SafeString

from console.templatetags.display import dollars, milliseconds, one_line, start_of
from runs.journal import Record
from runs.redaction.masking import leaves
from runs.states import StepKind
from runs.steps import Step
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
def measures(record: Record) -> SafeString:
    """Show an event's tokens, cost and duration."""
    found = []
    if record.input_tokens:
        found.append(f"{record.input_tokens:,} tokens in, {record.output_tokens or 0:,} out")
    if record.cost_micros:
        found.append(dollars(record.cost_micros))
    if record.duration_ms is not None:
        found.append(milliseconds(record.duration_ms))
    return SafeString("".join(f"<span>{each}</span>" for each in found))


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
