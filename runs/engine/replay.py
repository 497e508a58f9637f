"""Matches what a workflow asks for to the steps in its journal, and pauses the run where the two differ."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from runs.engine.lease import Lease
from runs.engine.suspension import call_site
from runs.journal import Stale
from runs.states import Pause, StepKind, StepState
from runs.steps import Step
from sayso import codec, sizes


class Replay:
    """A workflow's place in its journal."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.taken = 0
        """The number of the last step that the workflow has come to."""
        self.has_failed = False
        """Whether a step has raised an exception in the workflow."""
        self._reusable: list[Step] = []
        """What it did while it was failing at a step that has since been tried again. None of it is done twice."""
        self._patches: list[str] = []
        """The names for which `patched` has been true since the last step."""

    def next(self, kind: StepKind, tool: str = "", args: Any = None) -> Step:
        """Return the workflow's next step: the recorded one if it matches, or else a new one."""
        site = self._site()
        if self._reusable and (done := self._reused(tool, codec.as_stored(args), site)):
            return done
        step = self._upcoming()
        is_alike = step and step.kind is kind and step.asked_tool == tool
        if not (step and is_alike and codec.same(step.asked, args)):
            asked = codec.as_stored(sizes.kept_arguments(args))
            if step is None:
                step = self._add(kind, tool, asked, site)
            elif not (is_alike and codec.same(step.asked, asked)):
                self._diverged(step, f"does {_spell(kind, tool, asked)}")
        self._move_to(step.number)
        return step

    def next_batch(self, tool: str, calls: Sequence[dict[str, Any]]) -> list[Step]:
        """Return a step for each of a batch's calls, in their order.

        Recorded steps are matched by their arguments, so the order of the list may change. A call that the journal
        lacks gets a new step, as long as the workflow has taken none after the batch.
        """
        asked, site = [codec.as_stored(sizes.kept_arguments(each)) for each in calls], self._site()
        if not asked:
            return []
        history, first = self._lease.history, self._upcoming()
        recorded = [] if first is None else history.batch_of(first) if first.batch else []
        unmatched: dict[tuple[str, bytes], deque[Step]] = defaultdict(deque)
        for step in recorded:
            unmatched[step.asked_tool, codec.fingerprint(step.asked)].append(step)
        found = []
        for args in asked:
            alike = unmatched[tool, codec.fingerprint(args)]
            found.append(alike.popleft() if alike else self._reused(tool, args, site))
        new = [args for args, step in zip(asked, found, strict=True) if step is None]
        if gone := sorted((step for alike in unmatched.values() for step in alike), key=lambda step: step.number):
            self._diverged(gone[0], f"does {_spell(StepKind.TOOL, tool, new[0])}" if new else "leaves that call out")
        if new and (later := self._upcoming(recorded[-1].number if recorded else None)):
            self._diverged(later, f"does {_spell(StepKind.TOOL, tool, new[0])}")
        batch, steps = recorded[0].batch if recorded else len(history.steps) + 1, []
        for args, match in zip(asked, found, strict=True):
            steps.append(match or self._add(StepKind.TOOL, tool, args, site, batch))
        if new or recorded:
            self._move_to(len(history.steps) if new else recorded[-1].number)
        return steps

    def patched(self, name: str) -> bool:
        """Return whether the code that took the next step had this patch here. A new step records that it had."""
        step = self._upcoming()
        is_patched = step is None or name in step.patches
        if is_patched and name not in self._patches:
            self._patches.append(name)
        return is_patched

    def require_all_replayed(self, instead: str) -> None:
        """Pause the run if the workflow has ended short of a recorded step."""
        if (step := self._upcoming()) and step.recorded:
            self._diverged(step, instead)

    def _upcoming(self, after: int | None = None) -> Step | None:
        """Return the journal's next step in the workflow's own order, which passes over superseded steps."""
        return self._lease.history.step(self._upcoming_number(self.taken if after is None else after))

    def _upcoming_number(self, after: int) -> int:
        number = after + 1
        while number in self._lease.history.superseded:
            number += 1
        return number

    def _move_to(self, number: int) -> None:
        """Go past a step, and keep what was done by the superseded steps up to the next one."""
        history, before, after = self._lease.history, self._upcoming_number(self.taken), self._upcoming_number(number)
        self.taken, self._patches = number, []
        if history.superseded:
            passed = history.steps[before : after - 1]
            self._reusable += [step for step in passed if step.number in history.superseded and has_acted(step)]

    def _add(self, kind: StepKind, tool: str, asked: Any, site: str, batch: int = 0) -> Step:
        step = self._lease.history.add(kind, tool, asked)
        step.site, step.batch, step.patches = site, batch, tuple(self._patches)
        return step

    def _site(self) -> str:
        return f"{self._lease.run.version} {call_site()}" if self.has_failed or self._reusable else ""

    def _reused(self, tool: str, asked: Any, site: str) -> Step | None:
        """Return the step that already made this call while the workflow was failing, if there is one.

        A call from another line is another operation. Once the code has changed, lines can no longer tell, and an
        identical call is taken to be the same unless the journal has it as a step of its own.
        """

        def is_alike(step: Step | None) -> bool:
            return step is not None and step.asked_tool == tool and codec.same(step.asked, asked)

        for at, done in enumerate(self._reusable):
            is_of_other_code = not done.site.startswith(self._lease.run.version)
            if is_alike(done) and (done.site == site or (is_of_other_code and not is_alike(self._upcoming()))):
                return self._reusable.pop(at)
        return None

    def _diverged(self, step: Step, instead: str) -> NoReturn:
        """Pause the run, because the code no longer does what the journal has."""
        recorded = _spell(step.kind, step.asked_tool, step.asked)
        detail = f"At step {step.number} the journal has {recorded}, but the code now {instead}"
        while True:
            self._lease.require_running()
            with suppress(Stale):
                self._lease.pause(Pause.CODE_CHANGED, f"{detail}. Resume the run once the code fits again.")


def has_acted(step: Step) -> bool:
    """Check whether the step changed the world, or started a child that may have."""
    return bool(step.child or (step.intent and step.state is StepState.DONE))


def _spell(kind: StepKind, tool: str, asked: Any) -> str:
    """Return a step in words, for the message that says where the code and the journal differ."""
    if kind is not StepKind.TOOL:
        return "a sleep" if kind is StepKind.SLEEP else "a model call"
    return f"{tool}({', '.join(f'{name}={value!r}' for name, value in codec.plain(asked).items())})"
