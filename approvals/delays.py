"""Calls that wait out a policy's `delay`: who sees them, and `stop`, by which a person keeps one from running."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals.gate import BACKENDS
from approvals.models import Approval, DelayedCall
from approvals.selectors.access import permitted_approvals
from approvals.terms import covers_for, why_cannot_decide
from people.roles import Actor, Role
from runs import teams
from runs.actions.driver import advance_thread_if_due
from runs.engine.delays import was_promised
from runs.engine.writer import args_hash, for_step
from runs.history import History
from runs.ids import is_id
from runs.journal import Entry, Erased, Type, events, locked, read_records
from runs.journal.records import DelayedRecord
from runs.models import Event, Run
from runs.redaction.masking import masks
from runs.selectors.access import find_run, visible_runs
from runs.states import Flag, State, StepState
from runs.steps import Step
from sayso.exceptions import Conflict, Forbidden, Invalid, NotFound
from sayso.text import label
from sayso.tools import NOT_WRITES

MAX_REASON = 4000
_OVER = (State.COMPLETED, State.CANCELLED)


@dataclass(frozen=True)
class DelayDetail:
    """A call in its window, as one person is shown it."""

    call: DelayedCall
    record: DelayedRecord
    may_stop: bool

    @property
    def title(self) -> str:
        return (self.record.data["preview"] or {}).get("summary") or label(self.call.tool)

    @property
    def until(self) -> datetime:
        return self.record.data["until"]


def _has_ended() -> Q:
    """Return the condition for a row whose window is over, because its step has gone on or its run has ended."""
    later = Event.objects.filter(run=OuterRef("run"), seq__gt=OuterRef("seq"), step=OuterRef("step"))
    return Q(Exists(later.exclude(type__in=(Type.COMMENTED, Type.ALLOWED)))) | Q(run__state__in=_OVER)


def forget_ended() -> None:
    """Delete the rows of windows that are over. The journal has all that they said."""
    ended = DelayedCall.objects.filter(_has_ended() | Q(run__erased_at__isnull=False))
    if ids := list(ended.values_list("id", flat=True)[:500]):
        DelayedCall.objects.filter(id__in=ids).delete()


def waiting_calls() -> QuerySet[DelayedCall]:
    """Return the calls that have yet to start, whoever may see them."""
    return DelayedCall.objects.filter(run__erased_at=None).exclude(_has_ended())


def delayed_calls(actor: Actor, run_id: str = "") -> QuerySet[DelayedCall]:
    """Return the calls that have yet to start and that this person may see, by their run or by their approval.

    `run_id` narrows them to that run and its descendants.
    """
    calls = waiting_calls()
    if not (actor.sees_every_run and actor.reaches_every_agent):
        by_approval = Exists(permitted_approvals(actor).filter(id=OuterRef("approval")))
        calls = calls.filter(Q(by_approval) | Q(Exists(visible_runs(actor).filter(id=OuterRef("run")))))
    if run_id:
        top = Run.objects.filter(id=run_id).first() if is_id(run_id) else None
        calls = calls.filter(Q(run=top) | Q(run__in=top.descendants)) if top else calls.none()
    return calls.select_related("run__requester", "approval__run").defer("approval__words").order_by("until", "id")


def delay_details(actor: Actor, calls: Iterable[DelayedCall]) -> list[DelayDetail]:
    """Return what each call would do, with secrets masked, in the same few queries however many there are."""
    rows = list(calls)
    records, mask = read_records((row.run, row.seq) for row in rows), masks(row.run for row in rows)
    shown = [(row, mask[row.run.conversation].record(records[row.run_id, row.seq])) for row in rows]
    return [
        DelayDetail(row, record, may_stop(actor, row.run, row.approval))
        for row, record in shown
        if record.type is Type.DELAYED
    ]


def is_stoppable(run: Run, step: Step) -> bool:
    """Check whether a call is in its window, or is approved and only waits for a worker to open that."""
    is_approved = bool(step.consent and step.consent.complete) and was_promised(step)
    return run.state not in _OVER and step.state is StepState.PENDING and (step.delay is not None or is_approved)


def may_stop(actor: Actor, run: Run, approval: Approval | None) -> bool:
    """Check the right of someone who can see the call. Stopping lets nothing run, so the right is wide."""
    is_own = actor.has(Role.REQUESTER) and actor.user_id is not None and run.requester_id == actor.user_id
    is_inside = teams.acts_on(actor, run)
    as_approver = actor.has(Role.APPROVER) and (not why_cannot_decide(actor, approval) if approval else is_inside)
    return (actor.has(Role.OPERATOR) and is_inside) or (is_own and (is_inside or run.outside)) or as_approver


def stop(actor: Actor, run_id: str, number: int, reason: str = "") -> Step:
    """Keep a delayed call from running, and return its step. Raises `Conflict` if it is too late.

    The run is locked, so either this commits and the intent is refused as stale, or the intent is already on record.
    """
    if len(reason) > MAX_REASON:
        raise Invalid(f"A reason may be at most {MAX_REASON:,} characters long.", {"reason": "too long"})
    with locked(_find_run(actor, run_id, number).id) as journal:
        if (step := History(journal.stream()).step(number)) is None:
            raise NotFound(f"Run {run_id} has no step {number}.")
        approval = Approval.objects.filter(id=step.asks[-1].approval).first() if step.asks else None
        if not may_stop(actor, journal.run, approval):
            raise Forbidden("Only an operator, the run's requester or someone who may approve this call can stop it.")
        if why := _why_too_late(journal.run, step):
            raise Conflict(why)
        data: events.Refused = {"cause": "person", "reason": reason.strip(), "stopped": True, "via": actor.via}
        data["flags"] = [] if step.effect in NOT_WRITES else [Flag.WRITE_REJECTED]
        if approval and (covers := covers_for(actor, approval)):
            data["for_user"] = covers[0].absent.name
        refusal = for_step(step, Entry(Type.REFUSED, data, actor=actor.name, args_hash=args_hash(step.tool, step.args)))
        why = f"{actor.name} stopped the call before it started."
        journal.append(BACKENDS.gate.withdraw(step, why, even_if_approved=True) + refusal)
        advance_thread_if_due(journal.run, BACKENDS)
    return step


def _find_run(actor: Actor, run_id: str, number: int) -> Run:
    """Return the run of a step that this person may see. An approver may see a call's approval and not its run."""
    asked = permitted_approvals(actor).filter(run=run_id, step=number).first() if is_id(run_id) else None
    run = asked.run if asked else find_run(actor, run_id)
    if run.erased_at:
        raise Erased(run)
    return run


def _why_too_late(run: Run, step: Step) -> str:
    """Return what has become of a call that cannot be stopped, or an empty string if it can."""
    if step.ending and step.outcome.get("stopped"):
        return f"{step.ending.actor} has already stopped this call. It did not run."
    if step.has_begun or step.state is StepState.DONE:
        return "It is too late to stop this call: it has already started. Nothing was changed."
    if step.settled or run.state in _OVER:
        return "There is nothing to stop: this call has ended, and it did not run."
    if not is_stoppable(run, step):
        waits = "It waits for a decision, so reject it instead." if step.approval else "It has not started either."
        return f"This call is not in a delay just now, so it was not stopped. {waits}"
    return ""
