"""The earlier turns of a conversation, as what was asked and what was answered."""

from dataclasses import dataclass
from typing import Any

from runs.models import Run
from runs.standing import standings


@dataclass(frozen=True)
class Turn:
    run: Run
    input: Any
    output: Any


def turns(runs: list[Run]) -> list[Turn]:
    return [Turn(each.run, each.created.data["input"], each.cause.get("output")) for each in standings(runs)]
