"""The turns of a conversation, as what was asked and what was answered."""

from dataclasses import dataclass
from typing import Any

from runs.journal import Type
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from runs.reading.standing import standings


@dataclass(frozen=True)
class Turn:
    run: Run
    input: Any
    output: Any
    requester: str
    detail: str | None
    cause_seq: int
    """The event that holds its output or its detail."""
    style: str
    """How `{% cut %}` shows its output: only a model's words are Markdown."""


def turns(runs: list[Run]) -> list[Turn]:
    replies = Event.objects.filter(NOT_ROUTINE, run__in=runs, type=Type.REPLIED)
    by_model = set(replies.values_list("run", flat=True).distinct()) if runs else set()
    return [
        Turn(
            run=each.run,
            input=each.created.data["input"],
            output=each.cause.get("output"),
            requester=each.created.actor,
            detail=each.detail,
            cause_seq=each.cause_seq,
            style="markdown" if each.run.id in by_model else "fields",
        )
        for each in standings(runs)
    ]
