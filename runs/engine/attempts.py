"""Makes one attempt at a tool, or one call of a hook, and says how it ended."""

import copy
import inspect
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple

from django.db import connection

from people import admin_chain
from runs import clock, faults
from runs.database import DATABASE_AWAY
from runs.engine import jobs
from runs.engine.lease import Lease, Lost
from runs.engine.retries import retry_after
from runs.engine.user_code import describe, message_of, trace
from runs.engine.workspaces import Lender, Loan
from runs.engine.writer import for_step
from runs.files import serving
from runs.journal import Entry, Stale, Type
from runs.journal.values import Checkpoint
from runs.models import Run
from runs.redaction.masking import Mask
from runs.redaction.patterns import Regex, patterns_under, scrub
from runs.steps import Step
from runs.workspaces.snapshots import WorkspaceError
from sayso import Retryable, Tool, ToolCall, ToolError, Unverified, codec, files, sizes
from sayso.exceptions import InvalidValue, Unanswered
from sayso.signatures import copied
from sayso.tools import NOT_WRITES, Effect

HOOK_SECONDS = 60
_PROGRESS_SECONDS = 5
_CLEARED_SECONDS = 2
"""A write that has not begun so long after its intent is cleared afresh, since its preview may no longer hold."""


class Ending(StrEnum):
    """How an attempt ended."""

    RETURNED = "returned"
    FAILED = "failed"  # ToolError: nothing happened.
    RETRYABLE = "retryable"  # Nothing happened.
    RAISED = "raised"  # It is over, and a write may have landed.
    VANISHED = "vanished"  # It timed out or its worker was lost. It may land yet.


class AttemptResult(NamedTuple):
    """What one attempt at a tool, or one call of a hook, came to."""

    ending: Ending
    result: Any = None
    error: str = ""
    traceback: str = ""
    after: float | None = None
    unverified: str = ""
    duration_ms: int | None = None
    started: bool = True
    """False if it does not count, since none of the tool's code ran or another call disturbed it."""
    is_over: bool = True
    """False if Sayso stopped waiting for it, or lost its worker, so that its code may still be running."""
    workspace: Checkpoint | None = None
    """What it changed in the run's workspace, which is stored and waits only for the event that names it."""

    @classmethod
    def not_started(cls, job: jobs.Job) -> "AttemptResult":
        """Return the result of a job that never began."""
        why = str(job.error) if isinstance(job.error, jobs.NotStarted) else "It did not get its turn in time."
        return cls(Ending.RETRYABLE, error=f"Not started. {_blocker_note(job) or why}", started=False)

    @classmethod
    def of(cls, job: jobs.Job) -> "AttemptResult":
        """Return the result of a job that has ended, by what it returned or raised."""
        if (error := job.error) is None:
            return cls(Ending.RETURNED, job.result)
        if isinstance(error, Unverified):  # The one `ToolError` that says the call did run.
            return cls(Ending.RETURNED, error.result, unverified=message_of(error))
        if isinstance(error, ToolError):
            return cls(Ending.FAILED, error=message_of(error))
        if not job.begun:
            return cls.not_started(job)
        if isinstance(error, Unanswered):
            return cls(Ending.VANISHED, error=message_of(error))
        if isinstance(error, Retryable):
            return cls(Ending.RETRYABLE, error=message_of(error), after=retry_after(error))
        return cls(Ending.RAISED, error=describe(error), traceback=trace(error), after=retry_after(error))

    def bounded(self, effect: Effect) -> "AttemptResult":
        """Drop a result that is too large to keep. A read then fails, but a write has still happened."""
        if (excess := sizes.result_excess(self.result)) is None:
            return self
        why = f"Its result {excess}, and was dropped."
        if self.ending is not Ending.RETURNED:
            return self._replace(result=None)
        if effect in NOT_WRITES:
            return self._replace(ending=Ending.FAILED, result=None, error=f"{why} Ask for less.", unverified="")
        return self._replace(result=None, unverified=f"{self.unverified} {why}".strip())

    def unsaved(self, effect: Effect, why: str) -> "AttemptResult":
        """Drop its changes to the workspace. The call then fails, unless it is a write, which has still happened."""
        why = f"Its changes to the workspace were not kept. {why}"
        if effect in NOT_WRITES:
            return AttemptResult(Ending.FAILED, error=why, duration_ms=self.duration_ms)
        return self._replace(workspace=None, unverified=f"{self.unverified} {why}".strip())

    def scrubbed(self, patterns: Sequence[Regex]) -> "AttemptResult":
        """Return a copy with the installation's redaction patterns applied."""
        if not patterns:
            return self
        stored = {name: getattr(self, name) for name in ("result", "error", "traceback", "unverified")}
        scrubbed = scrub(codec.as_stored(list(stored.values())), patterns)
        scrubbed = files.replaced(scrubbed, partial(_scrubbed_text, patterns))
        return self._replace(**dict(zip(stored, scrubbed, strict=True)))


_DISTURBED = AttemptResult(
    Ending.RETRYABLE, error="A read changed the workspace while several ran, so this one is made again.", started=False
)


def _scrubbed_text(patterns: Sequence[Regex], part: Any) -> files.File | None:
    """Return a text file with the redaction patterns applied to its content, or None if that changes nothing."""
    if not isinstance(part, files.FileReference):
        return None
    scrubbed = serving.masked(Mask(patterns=tuple(patterns)), data := part.file.data)
    return None if scrubbed is data else files.File(part["name"], scrubbed, part["media_type"])


@dataclass(eq=False)
class AttemptInfo:
    """The tool, arguments and number of an attempt. It is all that is known of one that an outside agent makes."""

    tool: Tool
    args: dict[str, Any]
    number: int


class Attempt(AttemptInfo):
    """One attempt by this worker. It holds all that it needs, since it may outlive the lease that began it.

    `shared` is the workspace's folder, for a read that has it together with others.
    """

    def __init__(
        self, lease: Lease, step: Step, tool: Tool, args: dict[str, Any], number: int, shared: Loan | None = None
    ) -> None:
        super().__init__(lease.worker.catalog.as_called(tool), args, number)
        self.lease, self.step = lease, step
        self.job: jobs.Job | None = None
        self.began = self.deadline = 0.0
        self._given_up = False
        self.lender = Lender.of(lease.worker.folders, lease.agent, lease.run, lease.history)
        self._loan = shared
        self._given = args if codec.is_flat(args) else _with_files(lease, step, args)
        self._values: dict[str, Any] = {}
        self._patterns = patterns_under(lease.journal.authority)
        self._progress = self._reported = ""
        self._reported_at = -float("inf")
        self.call = ToolCall(
            key=step.key(lease.run),
            attempt=number,
            run_id=lease.run.id,
            requester=lease.history.requester,
            context=copied(lease.history.context),
            traceparent=lease.worker.traceparent(lease.run, step.number, number),
            _is_cancelled=self._should_stop,
            _report=lambda text: setattr(self, "_progress", text[:1000]),
        )

    def run(self) -> AttemptResult:
        """Call the tool on another thread, and wait for it until its timeout."""
        if unstarted := self.begin():
            return unstarted
        assert self.job
        jobs.wait(self.job, self.tool.timeout, self.is_over)
        return self.finish()

    def begin(self) -> AttemptResult | None:
        """Call the tool on another thread. If it cannot be called, return the attempt's result."""
        tool, self.began = self.tool, time.monotonic()
        if jobs.has_too_many_abandoned(tool.name):
            error = f"Not started: {jobs.MAX_ABANDONED} earlier attempts timed out and still run on this worker."
            return AttemptResult(Ending.RETRYABLE, error=error)
        if tool.effect is Effect.WORKSPACE and not self.lender:
            error = f"It needs a workspace, and {self.lease.agent.name} has none. Give it workspace=Workspace()."
            return AttemptResult(Ending.FAILED, error=error)
        if self.lender:
            try:
                self._loan = self._loan or Loan(self.lender)
            except WorkspaceError as problem:
                return AttemptResult(Ending.RETRYABLE, error=f"Not started. {problem}", started=False)
            self.call = self._loan.given_to(self.call)
        still_cleared = partial(_still_cleared, self.lease.run, self.lease.journal.authority, self.began)
        self.job = jobs.Job(
            tool.name,
            lambda: tool.invoke(self._values, self.call),
            jobs.loop_for(tool.function),
            prepare=self._prepare,
            is_async=inspect.iscoroutinefunction(inspect.unwrap(tool.function)),
            may_begin=None if tool.effect in NOT_WRITES else still_cleared,
        )
        self.deadline = time.monotonic() + tool.timeout
        return None

    def is_over(self) -> bool:
        """Check whether it has ended, or is no longer to be waited for. Until then this records its progress."""
        assert self.job
        if self.job.wait(0) or time.monotonic() >= self.deadline:
            return True
        self._record_progress()
        return self.tool.effect in NOT_WRITES and self.lease.interrupted

    def finish(self) -> AttemptResult:
        """Return the checked result of an attempt that is over."""
        job, reads = self.job, self.tool.effect in NOT_WRITES
        assert job
        # On a busy machine, a very short timeout can pass before the thread has had a turn.
        if job.done or jobs.wait(job, _CLEARED_SECONDS * job.is_starting, lambda: not job.is_starting):
            faults.point("after:tool")
            outcome = self.checked(AttemptResult.of(job))
        elif self.give_up():
            is_stopped = reads and self.lease.interrupted
            why = "The run stopped" if is_stopped else f"No answer came in {self.tool.timeout:g} seconds"
            error = f"{why}, so Sayso gave up waiting. {_blocker_note(job)}".strip()
            outcome = AttemptResult(Ending.VANISHED, error=error, is_over=False)
        else:
            outcome = AttemptResult.not_started(job)
        if outcome.is_over or reads:  # A write that is still running keeps its folder for `late_result`.
            outcome = self._leave_workspace(outcome)
        return outcome._replace(duration_ms=min(round((time.monotonic() - self.began) * 1000), 2**31 - 1))

    def give_up(self) -> bool:
        """Tell the tool to stop, and return whether it had begun."""
        assert self.job
        self._given_up = True
        return self.job.abandon(cancel=self.tool.effect in NOT_WRITES)

    def late_result(self) -> AttemptResult:
        """Return the result of a write that has ended after `run` gave up waiting for it."""
        assert self.job
        return self._leave_workspace(self.checked(AttemptResult.of(self.job)))

    def _leave_workspace(self, outcome: AttemptResult) -> AttemptResult:
        """Save the workspace if the attempt returned or is a write in doubt, and otherwise drop what it did there."""
        if (loan := self._loan) is None:
            return outcome
        # One that broke off may have left a thread or a process that is still writing.
        broke_off = outcome.ending in (Ending.RAISED, Ending.VANISHED)
        if loan.is_shared:
            loan.is_spoilt |= broke_off
            return outcome if broke_off or loan.has_stayed_untouched() else _DISTURBED
        try:
            if outcome.ending is Ending.RETURNED:
                saved = loan.save()
                return outcome._replace(workspace=saved if saved["before"] != saved["after"] else None)
            loan.is_spoilt |= broke_off or not loan.is_untouched()
            if broke_off and self.tool.effect not in NOT_WRITES:
                with suppress(WorkspaceError):
                    return outcome._replace(workspace=loan.save())
            return outcome
        except WorkspaceError as error:
            loan.is_spoilt = True
            return outcome.unsaved(self.tool.effect, scrub(str(error), self._patterns))
        finally:
            self._loan = None
            loan.end()

    def checked(self, outcome: AttemptResult) -> AttemptResult:
        """Verify and redact a result, so that it can be stored and given to the agent."""
        return self._redacted(self._verified(outcome))

    def _redacted(self, outcome: AttemptResult) -> AttemptResult:
        if outcome.ending is Ending.RETURNED and "redact" in self.tool.hooks:
            redacted = self.hook("redact", outcome.result)
            outcome = outcome._replace(result=redacted.result)
            if redacted.ending is not Ending.RETURNED:  # Its error is left out too, since that may quote the result.
                outcome = outcome._replace(unverified="Its result is withheld, because the tool's redact hook failed.")
        return outcome.bounded(self.tool.effect).scrubbed(self._patterns)

    def _verified(self, outcome: AttemptResult) -> AttemptResult:
        """Check a result against the return annotation and `verify`. A write that fails either has still run."""
        if outcome.ending is not Ending.RETURNED or outcome.unverified:
            return outcome
        try:
            if self.tool.returns:
                self.tool.returns.validate(outcome.result)
        except InvalidValue as invalid:
            error = f"Its result does not fit its return type: {invalid}"
            reads = self.tool.effect in NOT_WRITES
            return AttemptResult(Ending.RAISED, error=error) if reads else outcome._replace(unverified=error)
        if "verify" in self.tool.hooks:
            verdict = self.hook("verify", _copy_of(outcome.result))
            if verdict.ending is not Ending.RETURNED:
                return outcome._replace(unverified=f"The check of its result broke: {verdict.error}")
            if not verdict.result:
                return outcome._replace(unverified="Its result failed the tool's own check.")
        return outcome

    def hook(self, kind: str, result: Any = None) -> AttemptResult:
        """Call one of the tool's hooks with this attempt's arguments."""
        if self._loan is None:
            return call_hook(self.tool, kind, self._given, self.call, result, lender=self.lender)
        answer = call_hook(self.tool, kind, self._given, self.call, result)  # What it changes is saved with the result.
        self._loan.is_spoilt |= answer.ending is Ending.VANISHED
        return answer

    def _should_stop(self) -> bool:
        may_end = self.lease.lets_writes_end and self.tool.effect not in NOT_WRITES
        return self._given_up or (self.lease.interrupted and not may_end)

    def _prepare(self) -> None:
        try:
            self._values = self.tool.signature.values(self._given)
        except InvalidValue as invalid:
            raise ToolError(f"Its arguments are no longer valid: {invalid}") from None
        # The last look before the call. If the process froze after the intent, another worker may own the run by now.
        if self.tool.effect not in NOT_WRITES and clock.reading() >= self.lease.until:
            raise jobs.NotStarted("The worker's lease ran out first.")

    def _record_progress(self) -> None:
        if self._progress != self._reported and time.monotonic() - self._reported_at > _PROGRESS_SECONDS:
            self._reported, self._reported_at = self._progress, time.monotonic()
            progress = Entry(Type.PROGRESS, {"text": self._reported})
            with suppress(Stale, Lost, *DATABASE_AWAY):  # It is only a courtesy, and must not cost the call its result.
                if self.lease.held:
                    self.lease.commit(for_step(self.step, progress, self.tool, self.args))


def _with_files(lease: Lease, step: Step, args: dict[str, Any]) -> dict[str, Any]:
    """Return arguments with their files loaded. Those that a workflow has just made are only in what it asked for."""
    asked = {each["sha256"]: each.file for each in files.references_in(step.asked)}

    def as_asked(part: Any) -> Any:
        is_asked = files.looks_like_reference(part) and part["sha256"] in asked
        return files.FileReference(part, asked[part["sha256"]]) if is_asked else None

    given: dict[str, Any] = lease.journal.blobs.with_files(files.replaced(args, as_asked), loaded=True)
    return given


def _copy_of(result: Any) -> Any:
    """Copy a result for a hook, so that what the hook changes is not recorded as what the tool returned."""
    try:
        return copy.deepcopy(result)
    except Exception:  # A result may be any object, such as an open cursor.
        return result


def call_hook(
    tool: Tool, kind: str, args: dict[str, Any], call: ToolCall, result: Any = None, *, lender: Lender | None = None
) -> AttemptResult:
    """Call a tool's hook on another thread, and wait up to `HOOK_SECONDS` for it.

    With a `lender` it gets the run's workspace, and whatever it changes there is rolled back.
    """
    if lender:
        try:
            loan = Loan(lender)
        except WorkspaceError as error:
            return AttemptResult(Ending.RETRYABLE, error=str(error))
        answer = call_hook(tool, kind, args, loan.given_to(call), result)
        loan.is_spoilt = answer.ending in (Ending.RAISED, Ending.VANISHED)
        loan.end()
        return answer
    name = f"{tool.name}.{kind}"
    if jobs.has_too_many_abandoned(name):
        return AttemptResult(Ending.RETRYABLE, error="Too many earlier calls of this hook are still running.")
    hook = tool.hooks[kind]
    job = jobs.Job(name, lambda: hook(tool.signature.values(args), call, result), jobs.loop_for(hook))
    if jobs.wait(job, HOOK_SECONDS, lambda: False):
        return AttemptResult.of(job)
    job.abandon(cancel=True)
    return AttemptResult(
        Ending.VANISHED, error=f"No answer came in {HOOK_SECONDS} seconds. {_blocker_note(job)}".strip()
    )


def _blocker_note(job: jobs.Job) -> str:
    """Return a sentence that names the call which blocked the job's event loop, if one did."""
    return f"{job.blocked_by} is blocking the event loop that async tools share." if job.blocked_by else ""


def _still_cleared(run: Run, authority: bytes, since: float) -> bool:
    """Return whether the run, its lease and everyone's rights are as they were when its intent committed."""
    if time.monotonic() - since > _CLEARED_SECONDS:
        return False
    with suppress(*DATABASE_AWAY), closing(connection):
        unmoved = Run.objects.filter(id=run.id, head_seq=run.head_seq, fence=run.fence, due_at__gt=clock.now())
        return unmoved.exists() and admin_chain.authority() == authority
    return False
