"""Records how an attempt ended, and settles the writes whose outcome nobody knows."""

import logging
import threading
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import connection

from runs import clock
from runs.database import DATABASE_AWAY, outage_of
from runs.engine import retries
from runs.engine.attempts import Attempt, AttemptInfo, AttemptResult, Ending
from runs.engine.lease import Lease
from runs.engine.writer import MustWait, Waiting, Writer, columns, entry
from runs.history import History
from runs.journal import Change, Entry, Erased, Type, locked
from runs.models import Worker
from runs.states import StepState, Wait
from runs.steps import Step
from sayso import Happened, NotHappened, Tool
from sayso.tools import Effect

log = logging.getLogger(__name__)


# Turns the end of an attempt into events, whether it comes on time, late, or after the lease was lost.

FREE_TRIES = 10
"""How many attempts at a call may fail to start before they count against its `Retry`."""
_DOUBTS = {Ending.RAISED: "returned", Ending.VANISHED: "running"}


def is_healthy(outcome: AttemptResult) -> bool:
    """For its breaker. A `ToolError` is an answer from a service that works."""
    return outcome.ending in (Ending.RETURNED, Ending.FAILED)


def conclude(writer: Writer, step: Step, attempt: AttemptInfo, outcome: AttemptResult) -> Change:
    tool = attempt.tool
    awaited = step.state is StepState.RUNNING and step.attempts == attempt.number
    if not awaited and (tool.effect is not Effect.READ or step.settled):
        return _late(writer, step, attempt, outcome)
    if outcome.ending is Ending.RETURNED:
        return Change((succeeded(step, tool, attempt.args, outcome, "tool", attempt=attempt.number),))
    return failed(writer, step, tool, attempt.args, attempt.number, outcome)


def succeeded(step: Step, tool: Tool, args: Any, outcome: AttemptResult, source: str, **more: Any) -> Entry:
    marks = {"unverified": outcome.unverified, "untrusted": tool.untrusted, "max_age": tool.max_age}
    data = {"result": outcome.result, "source": source, **{name: mark for name, mark in marks.items() if mark}, **more}
    took = outcome.duration_ms if source == "tool" else None
    return Entry(Type.SUCCEEDED, duration_ms=took, **columns(step, Type.SUCCEEDED, tool, args, data))


def failed(writer: Writer, step: Step, tool: Tool | None, args: Any, number: int, outcome: AttemptResult) -> Change:
    """The table of effects: retry, fail, or admit that nobody knows."""
    effect = step.effect if step.intent else Effect.READ
    doubt = None if effect == Effect.READ else _DOUBTS.get(outcome.ending)
    in_doubt = bool(doubt or step.doubts.keys() - {number})
    tries = step.tries + (number > step.attempts)
    data = {"attempt": number, "error": outcome.error, "traceback": outcome.traceback, "doubt": doubt}
    data |= {"over": True} if doubt == "running" and outcome.is_over else {}
    retry_at, uncounted = None, sum("uncounted" in failure.data for failure in step.failures)
    if tool and not outcome.started and uncounted < FREE_TRIES:
        data["uncounted"], retry_at = True, clock.after(retries.delay(tool.retry, uncounted + 1))
    elif tool and outcome.ending is not Ending.FAILED and tries < tool.retry.attempts:
        retry_at = clock.after(retries.delay(tool.retry, tries, outcome.after))
    if retry_at and (not in_doubt or effect == Effect.IDEMPOTENT):
        ending = entry(step, Type.RETRYING, tool, args, **data, retry_at=retry_at)
    elif in_doubt:  # The backoff still holds if `reconcile` finds that it did not happen.
        ending = entry(step, Type.UNKNOWN, tool, args, **data, retry_at=retry_at)
    else:
        ending = _call_failed(step, tool, args, **data)
    returned = Change() if in_doubt else writer.gate.give_back(writer.run, step)
    return returned + replace(ending, duration_ms=outcome.duration_ms)


def _call_failed(step: Step, tool: Tool | None, args: Any, **data: Any) -> Entry:
    """The agent reads the error, and an untrusted tool's may quote an outsider as well as its result can."""
    return entry(
        step, Type.CALL_FAILED, tool, args, **data, **{"untrusted_error": True} if tool and tool.untrusted else {}
    )


def _late(writer: Writer, step: Step, attempt: AttemptInfo, outcome: AttemptResult) -> Change:
    """The question has moved on without this attempt. What it knows is evidence, and settles it if it can."""
    data = {"attempt": attempt.number, "ending": outcome.ending, "result": outcome.result, "error": outcome.error}
    change = Change.of(entry(step, Type.LATE, attempt.tool, **data, doubt=_DOUBTS.get(outcome.ending)))
    if attempt.tool.effect is Effect.READ:
        return change
    if outcome.ending is Ending.RETURNED:
        believed_undone = attempt.number not in step.doubts and step.state is not StepState.DONE
        if believed_undone or (step.attempts > attempt.number and attempt.tool.effect is Effect.WRITE):
            change += writer.notifier.tell_owner(writer.run, "write.late", f"{step.key(writer.run)} {attempt.number}")
        if not step.settled or step.state is StepState.CANCELLED:
            change += writer.gate.withdraw(step, "The attempt answered after all: it happened.")
            change += succeeded(step, attempt.tool, attempt.args, outcome, "late")
    elif outcome.ending not in _DOUBTS and step.state is StepState.UNKNOWN and step.doubts.keys() == {attempt.number}:
        change += writer.gate.withdraw(step, "The attempt answered after all: it did not happen.")
        change += writer.gate.give_back(writer.run, step)
        if outcome.ending is Ending.FAILED:
            return change + _call_failed(step, attempt.tool, None, error=outcome.error)
        change += entry(step, Type.NOT_HAPPENED, source="late")
    return change


def await_late_result(attempt: Attempt, outcome: AttemptResult) -> None:
    """A write that timed out may land yet. Whenever it ends, that is journalled, by a thread of its own."""
    if outcome.is_over or attempt.tool.effect is Effect.READ or (job := attempt.job) is None:
        return

    def report() -> None:
        with attempt.lease.worker.busy(), closing(connection):
            report_without_lease(attempt, attempt.checked(AttemptResult.of(job)))

    job.when_done(threading.Thread(target=report, name="sayso-late", daemon=True).start)


def report_without_lease(attempt: Attempt, outcome: AttemptResult) -> None:
    if attempt.tool.effect is Effect.READ or not outcome.is_over:
        return
    while True:
        try:
            with locked(attempt.call.run_id) as journal:
                writer = Writer(journal, History(journal.read()), attempt.lease.worker.backends)
                step = writer.history.step(attempt.step.number)
                assert step
                if step.outcome.get("attempt") != attempt.number:  # Or else it was recorded as the lease went.
                    journal.append(conclude(writer, step, attempt, outcome))
            return
        except Erased:
            log.error("The write %s %s after its run was erased.", attempt.call.key, outcome.ending)
            return
        except DATABASE_AWAY as error:
            log.warning("%s Run %s waits to record a late result.", outage_of(error), attempt.call.run_id)
            connection.close()
            time.sleep(0.5)


# Writes whose outcome nobody knows: ask the tool's `reconcile`, and failing that a person.


def recover(lease: Lease, step: Step, tool: Tool | None) -> None:
    """Record that an intent of an earlier worker has no result."""
    lost = AttemptResult(Ending.VANISHED, error="Its worker was lost while the call was under way.", is_over=False)
    lease.commit(failed(lease, step, tool, None, step.attempts, lost))


def resolve(lease: Lease, step: Step, tool: Tool | None) -> Waiting | None:
    """Settle an unknown outcome if the tool can tell. Otherwise make sure that a person is asked, and say what for."""
    said, look_again = "This tool has no way to check for itself.", None
    if tool and "reconcile" in tool.hooks:
        attempt = Attempt(lease, step, tool, step.args, step.attempts)
        # Read before the hook runs: its "no" must have been found after the last attempt could land.
        landing_until = may_land_until(step)
        answer = attempt.hook("reconcile")
        if isinstance(answer.result, Happened):
            outcome = AttemptResult(Ending.RETURNED, answer.result.result)
            outcome = outcome if outcome.result is None else attempt.checked(outcome)
            withdrawn = lease.gate.withdraw(step, "The tool checked for itself: it happened.")
            lease.commit(withdrawn + succeeded(step, tool, step.args, outcome, "reconcile"))
            return None
        denies = isinstance(answer.result, NotHappened)
        if denies and landing_until is None:
            withdrawn = lease.gate.withdraw(step, "The tool checked for itself: it did not happen.")
            undone = entry(step, Type.NOT_HAPPENED, source="reconcile")
            lease.commit(withdrawn + lease.gate.give_back(lease.run, step) + undone)
            return None
        said = f"The tool's own check failed: {answer.error}" if answer.error else "The tool's own check cannot tell."
        if denies:
            said = "The tool's own check finds no trace of it so far, but the attempt may still land."
            # A live worker keeps pushing that moment out, so it is waited for only once.
            still_in_time = any(doubt.ends > clock.now() for doubt in step.doubts.values())
            look_again = landing_until if still_in_time or not step.approval else None
    if not step.approval:
        shown = {"cause": step.failures[-1].data["error"], "reconcile": said}
        lease.commit(lease.gate.ask_outcome(lease.run, lease.history, step, shown))
    return Waiting(Wait.APPROVAL, look_again, approval=step.approval)


def await_earlier_attempts(lease: Lease, step: Step) -> None:
    """Keep a write from being repeated, whoever said that it did not happen, while a live worker still runs it."""
    if step.effect != Effect.WRITE or not step.under_way:
        return
    if worker := Worker.objects.filter(name__in=step.under_way.values(), alive_until__gt=clock.now()).first():
        told = lease.notifier.tell_owner(lease.run, "write.stuck", f"{step.key(lease.run)} {step.attempts}")
        raise MustWait(Waiting(Wait.ATTEMPT, awaits=worker.name), told)


def wind_up(lease: Lease, step: Step, tool: Tool | None) -> Waiting | None:
    """In a run that has stopped, every intent must still end in a result or a question to a person."""
    if step.state is StepState.RUNNING:
        recover(lease, step, tool)
    if step.state is StepState.PENDING and lease.run.ended:
        lease.commit(entry(step, Type.UNKNOWN, error="The run ended while an earlier attempt was still in doubt."))
    return resolve(lease, step, tool) if step.state is StepState.UNKNOWN else None


def may_land_until(step: Step) -> datetime | None:
    """None once every attempt has returned, or has lost its worker and outlived its timeout."""
    out = [doubt for doubt in step.doubts.values() if not doubt.returned]
    workers = Worker.objects.filter(name__in=[doubt.worker for doubt in out])
    latest = max([*(doubt.ends for doubt in out), *workers.values_list("alive_until", flat=True)], default=None)
    return latest if latest and latest > clock.now() else None
