"""The turns of a conversation, as what was asked and what was answered."""

from dataclasses import dataclass
from typing import Any

from runs.models import Run
from runs.reading.standing import standings


@dataclass(frozen=True)
class Turn:
    run: Run
    input: Any
    output: Any
    requester: str
    detail: str | None


def turns(runs: list[Run]) -> list[Turn]:
    return [
        Turn(each.run, each.created.data["input"], each.cause.get("output"), each.created.actor, each.detail)
        for each in standings(runs)
    ]
