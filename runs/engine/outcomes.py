"""Records how an attempt ended, whether its result comes on time, late or never.

A write without a result may still have happened, so its step becomes unknown. The tool's `reconcile` hook is then
asked, and failing that a person.
"""

import logging
import threading
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection

from runs import clock
from runs.database import DATABASE_AWAY, outage_of
from runs.engine import retries
from runs.engine.attempts import Attempt, AttemptInfo, AttemptResult, Ending
from runs.engine.lease import Lease
from runs.engine.writer import Waiting, Writer, for_step
from runs.gate import OutcomeFacts
from runs.history import History
from runs.journal import Change, Entry, Erased, Type, events, locked
from runs.journal.values import Checkpoint
from runs.models import Worker
from runs.states import StepState, Wait
from runs.steps import Step
from sayso import Happened, NotHappened, Tool
from sayso.tools import NOT_WRITES, Effect

log = logging.getLogger(__name__)


FREE_TRIES = 10
"""How many attempts at a call may fail to start before they count against its `Retry`."""
_DOUBTS: dict[Ending, events.Doubt] = {Ending.RAISED: "returned", Ending.VANISHED: "running"}


def is_healthy(outcome: AttemptResult) -> bool:
    """Check whether an attempt counts as a success for its breaker. A `ToolError` comes from a service that works."""
    return outcome.ending in (Ending.RETURNED, Ending.FAILED)


def conclude(writer: Writer, step: Step, attempt: AttemptInfo, outcome: AttemptResult) -> Change:
    """Return the events that record an attempt's result."""
    tool, latest = attempt.tool, writer.history.workspace
    if outcome.workspace and latest and outcome.workspace["before"] != latest["after"]:
        outcome = outcome.unsaved(tool.effect, "Another call changed the workspace while this one was running.")
    awaited = step.state is StepState.RUNNING and step.attempts == attempt.number
    if not awaited and (tool.effect not in NOT_WRITES or step.settled):
        return _late(writer, step, attempt, outcome)
    if outcome.ending is Ending.RETURNED:
        return Change((_succeeded(step, tool, attempt.args, outcome, "tool", attempt=attempt.number),))
    return _failed(writer, step, tool, attempt.args, attempt.number, outcome)


def _succeeded(step: Step, tool: Tool, args: Any, outcome: AttemptResult, source: str, attempt: int = 0) -> Entry:
    data: events.Succeeded = {"result": outcome.result, "source": source}
    if outcome.unverified:
        data["unverified"] = outcome.unverified
    if tool.untrusted:
        data["untrusted"] = tool.untrusted
    if tool.max_age:
        data["max_age"] = tool.max_age
    if attempt:
        data["attempt"] = attempt
    if outcome.workspace:
        data["workspace"] = outcome.workspace
    took = outcome.duration_ms if source == "tool" else None
    return for_step(step, Entry(Type.SUCCEEDED, data, duration_ms=took), tool, args)


def _failed(writer: Writer, step: Step, tool: Tool | None, args: Any, number: int, outcome: AttemptResult) -> Change:
    """Return the events for an attempt that did not return. By the tool's effect, it is retried, failed or unknown."""
    effect = step.effect if step.intent else Effect.READ
    doubt = None if effect in NOT_WRITES else _DOUBTS.get(outcome.ending)
    in_doubt = bool(doubt or step.doubts.keys() - {number})
    tries = step.tries + (number > step.attempts)
    data = events.FailedAttempt(attempt=number, error=outcome.error, traceback=outcome.traceback, doubt=doubt)
    if doubt == "running" and outcome.is_over:
        data["over"] = True
    retry_at, uncounted = None, sum("uncounted" in failure.data for failure in step.failures)
    if tool and not outcome.started and uncounted < FREE_TRIES:
        data["uncounted"], retry_at = True, clock.after(retries.delay(tool.retry, uncounted + 1))
    elif tool and outcome.ending is not Ending.FAILED and tries < tool.retry.attempts:
        retry_at = clock.after(retries.delay(tool.retry, tries, outcome.after))
    if retry_at and (not in_doubt or effect == Effect.IDEMPOTENT):
        ending = for_step(step, Entry(Type.RETRYING, {**data, "retry_at": retry_at}), tool, args)
    elif in_doubt:  # The backoff still holds if `reconcile` finds that it did not happen.
        unknown: events.Unknown = {**data, "retry_at": retry_at}
        if outcome.workspace:
            unknown["left"] = outcome.workspace
        ending = for_step(step, Entry(Type.UNKNOWN, unknown), tool, args)
    else:
        ending = _call_failed(step, tool, args, {**data})
    returned = Change() if in_doubt else writer.gate.give_back(writer.run, step)
    return returned + replace(ending, duration_ms=outcome.duration_ms)


def _call_failed(step: Step, tool: Tool | None, args: Any, data: events.CallFailed) -> Entry:
    """Return the event that fails a step. An untrusted tool's error taints the run, since the agent reads it too."""
    if tool and tool.untrusted:
        data = {**data, "untrusted_error": True}
    return for_step(step, Entry(Type.CALL_FAILED, data), tool, args)


def _late(writer: Writer, step: Step, attempt: AttemptInfo, outcome: AttemptResult) -> Change:
    """Return the events for a result that is no longer waited for. It is evidence, and settles the step if it can."""
    data: events.Late = {
        "attempt": attempt.number,
        "ending": outcome.ending,
        "result": outcome.result,
        "error": outcome.error,
        "doubt": _DOUBTS.get(outcome.ending),
    }
    change = Change.of(for_step(step, Entry(Type.LATE, data), attempt.tool))
    if attempt.tool.effect in NOT_WRITES:
        return change
    if outcome.ending is Ending.RETURNED:
        believed_undone = attempt.number not in step.doubts and step.state is not StepState.DONE
        if believed_undone or (step.attempts > attempt.number and attempt.tool.effect is Effect.WRITE):
            change += writer.notifier.tell_owner(writer.run, "write.late", f"{step.key(writer.run)} {attempt.number}")
        if not step.settled or step.state is StepState.CANCELLED:
            change += writer.gate.withdraw(step, "The attempt answered after all: it happened.")
            change += _succeeded(step, attempt.tool, attempt.args, outcome, "late")
    elif outcome.ending not in _DOUBTS and step.state is StepState.UNKNOWN and step.doubts.keys() == {attempt.number}:
        change += writer.gate.withdraw(step, "The attempt answered after all: it did not happen.")
        change += writer.gate.give_back(writer.run, step)
        if outcome.ending is Ending.FAILED:
            return change + _call_failed(step, attempt.tool, None, {"error": outcome.error})
        change += for_step(step, Entry(Type.NOT_HAPPENED, {"source": "late"}))
    return change


def await_late_result(attempt: Attempt, outcome: AttemptResult) -> None:
    """Have a new thread record the result of a write that timed out, whenever the write ends."""
    if outcome.is_over or attempt.tool.effect in NOT_WRITES or (job := attempt.job) is None:
        return

    def report() -> None:
        with attempt.lease.worker.busy(), closing(connection):
            report_without_lease(attempt, attempt.late_result())

    job.when_done(threading.Thread(target=report, name="sayso-late", daemon=True).start)


def report_without_lease(attempt: Attempt, outcome: AttemptResult) -> None:
    """Record a write's result under the lock on its run's row, however long the database is away."""
    if attempt.tool.effect in NOT_WRITES or not outcome.is_over:
        return
    while True:
        try:
            with locked(attempt.call.run_id) as journal:
                writer = Writer(journal, History(journal.stream()), attempt.lease.worker.backends)
                step = writer.history.step(attempt.step.number)
                assert step
                if step.outcome.get("attempt") != attempt.number:  # Or else it was recorded as the lease went.
                    journal.append(writer.with_grants_ended(conclude(writer, step, attempt, outcome)))
            return
        except Erased:
            log.error("The write %s %s after its run was erased.", attempt.call.key, outcome.ending)
            return
        except DATABASE_AWAY as error:
            log.warning("%s Run %s waits to record a late result.", outage_of(error), attempt.call.run_id)
            connection.close()
            time.sleep(0.5)


def recover(writer: Writer, step: Step, tool: Tool | None, lapse: AttemptResult) -> None:
    """Record that the step's latest attempt has lapsed without a result: its worker was lost, or its claim ran out."""
    writer.commit(_failed(writer, step, tool, None, step.attempts, lapse))


class Inconclusive(NamedTuple):
    """The check of an unknown outcome could not settle it."""

    explanation: str
    """What the person who is asked is told about the check."""
    look_again: datetime | None = None


def reconcile(lease: Lease, step: Step, tool: Tool) -> Inconclusive | None:
    """Ask the tool's `reconcile` hook whether a write happened, and commit its answer if that settles it."""
    attempt = Attempt(lease, step, tool, step.args, step.attempts)
    # Read before the hook runs: its "no" must have been found after the last attempt could land.
    landing_until = may_land_until(step)
    answer = attempt.hook("reconcile")
    if isinstance(answer.result, Happened):
        outcome = AttemptResult(Ending.RETURNED, answer.result.result)
        outcome = outcome if outcome.result is None else attempt.checked(outcome)
        withdrawn = lease.gate.withdraw(step, "The tool checked for itself: it happened.")
        happened = _succeeded(step, tool, step.args, outcome, "reconcile")
        lease.commit(withdrawn + with_files_left(happened, lease.history, step))
        return None
    if not isinstance(answer.result, NotHappened):
        failed = f"The tool's own check failed: {answer.error}"
        return Inconclusive(failed if answer.error else "The tool's own check cannot tell.")
    if landing_until is None:
        withdrawn = lease.gate.withdraw(step, "The tool checked for itself: it did not happen.")
        undone = for_step(step, Entry(Type.NOT_HAPPENED, {"source": "reconcile"}))
        lease.commit(withdrawn + lease.gate.give_back(lease.run, step) + undone)
        return None
    # A live worker keeps pushing that moment out, so it is waited for only once.
    still_in_time = any(doubt.ends > clock.now() for doubt in step.doubts.values())
    return Inconclusive(
        "The tool's own check finds no trace of it so far, but the attempt may still land.",
        landing_until if still_in_time or not step.approval else None,
    )


def with_files_left(happened: Entry, history: History, step: Step) -> Entry:
    """Add what a write changed in the workspace to the event which says that it happened after all.

    That is lost if its worker died, or if another call has changed the workspace since, and the event then says so.
    """
    if not (latest := history.workspace):
        return happened
    left: Checkpoint | None = step.failures[-1].data.get("left")
    if left and left["before"] == left["after"]:
        return happened
    files = {"workspace": left} if left and left["before"] == latest["after"] else {"unsaved": True}
    data: Any = {**happened.data, **files}
    return replace(happened, data=data)


def ask_person(writer: Writer, step: Step, check: Inconclusive) -> Waiting:
    """Ask a person whether a write happened, unless one has been asked already. Return what the run then waits for."""
    if not step.approval:
        shown: OutcomeFacts = {"cause": step.failures[-1].data["error"], "reconcile": check.explanation}
        writer.commit(writer.gate.ask_outcome(writer.run, writer.history, step, shown))
    return Waiting(Wait.APPROVAL, check.look_again, approval=step.approval)


def too_soon_to_ask_until(step: Step) -> datetime | None:
    """Return when the lease would have ended, if an attempt's worker died so lately that it has not.

    The request may still be on its way, so a person who looked for it now could wrongly say that it did not happen.
    """
    if step.approval or not (out := [doubt.worker for doubt in step.doubts.values() if not doubt.returned]):
        return None
    gone = Worker.objects.filter(name__in=out, gone_at__isnull=False, alive_until__gt=clock.now())
    return max(gone.values_list("alive_until", flat=True), default=None)


def may_land_until(step: Step) -> datetime | None:
    """Return until when an attempt at the step may still take effect.

    That is None once every attempt has returned, or has lost its worker and outlived its timeout.
    """
    out = [doubt for doubt in step.doubts.values() if not doubt.returned]
    workers = Worker.objects.filter(name__in=[doubt.worker for doubt in out])
    latest = max([*(doubt.ends for doubt in out), *workers.values_list("alive_until", flat=True)], default=None)
    return latest if latest and latest > clock.now() else None
