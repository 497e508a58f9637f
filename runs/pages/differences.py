"""Lines up the steps of two runs, and finds where they part."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest

from runs.steps import Step
from sayso import codec


@dataclass(frozen=True)
class Pair:
    left: Step | None
    right: Step | None

    @property
    def sides(self) -> tuple[Step | None, Step | None]:
        return self.left, self.right

    @property
    def is_whole(self) -> bool:
        return bool(self.left and self.right)

    @cached_property
    def differs_in(self) -> list[str]:
        if not (self.left and self.right):
            return []
        ours, theirs = _aspects(self.left), _aspects(self.right)
        return [name for name in ours if ours[name] != theirs[name]]


def shared_steps(left: Sequence[Step], right: Sequence[Step]) -> int:
    """How many steps they begin with that are the same in what was asked and in what came of it."""
    parted = (index for index, pair in enumerate(zip(left, right, strict=False)) if Pair(*pair).differs_in)
    return next(parted, min(len(left), len(right)))


def aligned(left: Sequence[Step], right: Sequence[Step]) -> list[Pair]:
    """A step that only one run took stands alone, so that those after it are still set beside their like."""
    ours, theirs = ([(step.kind, step.tool) for step in steps] for steps in (left, right))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return [Pair(*pair) for _, a, b, c, d in blocks for pair in zip_longest(left[a:b], right[c:d])]


def _aspects(step: Step) -> dict[str, object]:
    """Without times, keys and a model's call ids, which differ between any two runs."""
    outcome = step.outcome
    parts = [part for part in outcome.get("parts", []) if part["kind"] != "thinking"]
    result = [outcome.get(name) for name in ("result", "output", "error", "reason", "unverified")]
    return {
        "call": (step.kind, step.tool),
        "arguments": codec.fingerprint(step.args),
        "state": step.state,
        "reply": codec.fingerprint([[part.get(name) for name in ("text", "tool", "args")] for part in parts]),
        "result": None if parts else codec.fingerprint(result),
    }
