"""Matches what a workflow asks for to the steps in its journal, and pauses the run where the two differ."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from runs.engine.lease import Lease
from runs.engine.suspension import call_site
from runs.journal import Stale
from runs.journal.values import Mismatch, SpelledStep
from runs.redaction.patterns import scrub
from runs.states import Pause, StepKind, StepState
from runs.steps import Step
from sayso import codec, sizes

_SHOWN = 3
_DONE = StepState.DONE
_NO_CALL_TODAY = "Today's code raises an error here, and makes no call. Mend the code, and then resume the run."


class Replay:
    """A workflow's place in its journal."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self._history = lease, lease.history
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
                self._pause(self._rest(step), [_spelled(kind, tool, asked)])
        self._move_to(step.number)
        return step

    def next_if_done(self, tool: str, args: dict[str, Any]) -> Step | None:
        """Return what `next` would, if that is simply the journal's next step and it succeeded. Otherwise stay put.

        All but the last of a long run's calls are like that, and they are made again at every claim.
        """
        steps = self._history.steps
        if self.taken < len(steps) and not self._history.superseded:
            step = steps[self.taken]
            if step.state is _DONE and step.asked_tool == tool and codec.same(step.asked, args):
                self.taken, self._patches = step.number, []
                return step
        return None

    def upcoming_batch(self) -> list[Step]:
        """Return the steps of the `ctx.call_all` that comes next in the journal, if one does."""
        first = self._upcoming()
        return self._history.batch_of(first) if first and first.batch else []

    def next_batch(self, tool: str, asked: Sequence[dict[str, Any]]) -> list[Step]:
        """Return a step for each of a batch's calls, in their order. `asked` has their arguments as stored.

        Recorded steps are matched by their arguments, so the order of the list may change. A call that the journal
        lacks gets a new step, as long as the workflow has taken none after the batch.
        """
        if not asked:
            return []
        recorded = self.upcoming_batch()
        if [(step.asked_tool, id(step.asked)) for step in recorded] == [(tool, id(args)) for args in asked]:
            self._move_to(recorded[-1].number)
            return recorded
        history, site = self._history, self._site()
        unmatched: dict[tuple[str, bytes], deque[Step]] = defaultdict(deque)
        for step in recorded:
            unmatched[step.asked_tool, codec.fingerprint(step.asked)].append(step)
        found = []
        for args in asked:
            alike = unmatched[tool, codec.fingerprint(args)]
            found.append(alike.popleft() if alike else self._reused(tool, args, site))
        new = [args for args, step in zip(asked, found, strict=True) if step is None]
        gone = sorted((step for alike in unmatched.values() for step in alike), key=lambda step: step.number)
        later = self._upcoming(recorded[-1].number if recorded else None)
        if gone or (new and later):
            today = [_spelled(StepKind.TOOL, tool, args) for args in new]
            self._pause([*gone, *self._rest(later)], today)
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

    def require_all_replayed(self, instead: str, *, is_failing: bool = False) -> None:
        """Pause the run if the workflow has ended short of a recorded step."""
        if (step := self._upcoming()) and step.recorded:
            self._pause(self._rest(step), [], instead, _NO_CALL_TODAY if is_failing else "")

    def refuse(self, step: Step, instead: str) -> NoReturn:
        """Pause the run at the step that it has just taken, whose result the code can no longer use."""
        self._pause(self._rest(step), [_spelled(step.kind, step.asked_tool, step.asked)], instead)

    def _upcoming(self, after: int | None = None) -> Step | None:
        """Return the journal's next step in the workflow's own order, which passes over superseded steps."""
        return self._history.step(self._upcoming_number(self.taken if after is None else after))

    def _upcoming_number(self, after: int) -> int:
        number = after + 1
        while number in self._history.superseded:
            number += 1
        return number

    def _move_to(self, number: int) -> None:
        """Go past a step, and keep what was done by the superseded steps up to the next one."""
        history, before, after = self._history, self._upcoming_number(self.taken), self._upcoming_number(number)
        self.taken, self._patches = number, []
        if history.superseded:
            passed = history.steps[before : after - 1]
            self._reusable += [step for step in passed if step.number in history.superseded and has_acted(step)]

    def _add(self, kind: StepKind, tool: str, asked: Any, site: str, batch: int = 0) -> Step:
        step = self._history.add(kind, tool, asked)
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

    def _rest(self, first: Step | None) -> list[Step]:
        """Return a step and all that the workflow has taken since."""
        history = self._history
        later = history.steps[first.number :] if first else []
        return [first, *(each for each in later if each.number not in history.superseded)] if first else []

    def _pause(self, outdated: list[Step], today: list[SpelledStep], instead: str = "", obstacle: str = "") -> NoReturn:
        """Pause the run, because the code asks for `today`, or does `instead`, where the journal has other steps."""
        recorded: list[SpelledStep] = [
            {**_spelled(step.kind, step.asked_tool, step.asked), "step": step.number} for step in outdated[:_SHOWN]
        ]
        instead = instead or (f"does {self._in_words(today[0])}" if today else "leaves that call out")
        detail = (
            f"At step {outdated[0].number} the journal has {self._in_words(recorded[0])}, but the code now {instead}."
        )
        obstacle = obstacle or why_not_replaceable(outdated) or ""
        remedy = "Resume the run once the code fits again" + ("." if obstacle else ", or resume it with today's call.")
        mismatch: Mismatch = {
            "steps": [step.number for step in outdated],
            "recorded": recorded,
            "today": today[:_SHOWN],
            "today_count": len(today),
            "obstacle": obstacle,
        }
        while True:
            self._lease.require_running()
            with suppress(Stale):
                self._lease.pause(Pause.CODE_CHANGED, f"{detail} {remedy}", mismatch=mismatch)

    def _in_words(self, step: SpelledStep) -> str:
        if step["args"] is None:
            return step["name"]
        shown = codec.plain(scrub(step["args"], (), self._lease.secret_names))
        return f"{step['name']}({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def has_acted(step: Step) -> bool:
    """Check whether the step changed the world, or started a child that may have."""
    return bool(step.child or (step.intent and step.state is StepState.DONE))


def why_not_replaceable(steps: Sequence[Step]) -> str | None:
    """Return why these steps cannot be set aside, or None if none of them was ever attempted.

    A question can be asked again, and a plan or a note written again, whether or not they have ended.
    """
    for step in steps:
        is_done = step.state is StepState.DONE and step.outcome.get("source") not in ("answer", "memory")
        if is_done or step.attempts or step.child or step.kind is StepKind.MODEL:
            return (
                f"Step {step.number}{f' ({step.label})' if step.label else ''} has already been carried out or "
                "attempted, so today's call cannot take its place. Keep the old steps for this run with ctx.patched, "
                "or start a worker with the old code, and then resume it. Or fork the run, or cancel it."
            )
    return None


def _spelled(kind: StepKind, tool: str, asked: Any) -> SpelledStep:
    if kind is StepKind.TOOL:
        return {"name": tool, "args": asked}
    return {"name": "a sleep" if kind is StepKind.SLEEP else "a model call", "args": None}
