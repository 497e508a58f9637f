"""Ends a run before its time, because it was cancelled or because a later turn interrupted it.

An interruption is a cancellation that names the turn which takes over. It differs only in what people and the model are
told, and in that a write under way is not asked to stop.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace

from django.db.models import Q

from people import admin_chain
from people.roles import Actor, Role
from runs import clock, teams
from runs.engine import family
from runs.gate import Backends, Gate
from runs.history import History
from runs.journal import Change, Entry, Journal, Type, events, locked
from runs.models import Run
from runs.states import ENDED, State, StepState
from runs.steps import Step
from sayso.exceptions import Conflict, Forbidden
from sayso.tools import NOT_WRITES


@dataclass(frozen=True)
class Cancellation:
    """Why a run is ended, and by whom."""

    reason: str
    by: str = ""
    interrupted_by: str = ""
    """The id of the turn that takes over, if it is an interruption."""


def can_cancel(actor: Actor, run: Run) -> bool:
    """Return whether `require_right` would let this person cancel or interrupt the run."""
    return _is_theirs(actor, run) and (actor.has(Role.OPERATOR) or not _is_paused(run))


def _is_theirs(actor: Actor, run: Run) -> bool:
    """Return whether the run is this person's to cancel: an operator may cancel any, and a requester their own turns.

    A child is not its requester's to cancel, since its parent would go on without the work that it had asked for.
    """
    is_own = actor.has(Role.REQUESTER) and actor.user_id is not None and run.requester_id == actor.user_id
    return (actor.has(Role.OPERATOR) or (is_own and run.is_turn)) and teams.acts_on(actor, run)


def _is_paused(run: Run) -> bool:
    """Return whether the run or a descendant is paused. Ending it would free its conversation from that pause."""
    return run.state == State.PAUSED or run.descendants.filter(state=State.PAUSED).exists()


def require_right(actor: Actor, run: Run, verb: str) -> None:
    """Raise unless this person may cancel or interrupt a locked run just now."""
    if not _is_theirs(actor, run):
        raise Forbidden(
            f"To {verb} run {run.id} takes the operator role, since it is not a turn that you asked for. Ask an admin."
        )
    if not actor.has(Role.OPERATOR):
        # A worker pauses a child without the root's lock.
        list(run.descendants.exclude(state__in=ENDED).select_for_update(no_key=True).order_by("id").values("id"))
        if _is_paused(run):
            raise Conflict(
                f"Run {run.id} is paused, so only an operator can {verb} it. A new turn can still wait in line."
            )


def cancel_tree(journal: Journal, why: Cancellation, backends: Backends) -> None:
    """Cancel a locked run and its descendants."""
    with locked(journal.run.parent_id) if journal.run.parent_id else nullcontext() as parent:
        _cancel(journal, parent, why, backends)
    # One that an operator resumed may be at work below a run that has ended.
    while stray := journal.run.descendants.exclude(state__in=ENDED).order_by("lineage").first():
        reason = f"Run {journal.run.id}, which it descends from, was {journal.run.shown_state}."
        with locked(stray.id) as below:
            cancel_tree(below, replace(why, reason=reason), backends)


def _cancel(journal: Journal, parent: Journal | None, why: Cancellation, backends: Backends) -> None:
    """Cancel a run after its children, and tell its parent.

    Its pending actions are withdrawn; a question about an unknown outcome stays.
    """
    reason = f"Run {journal.run.id}, which delegated to it, was {'interrupted' if why.interrupted_by else 'cancelled'}."
    for child in journal.run.children.select_for_update(no_key=True).exclude(state__in=ENDED).order_by("id"):
        _cancel(Journal(child), journal, replace(why, reason=reason), backends)
    history, change = History(journal.stream()), Change()
    for step in history.steps:
        change += _withdrawal(journal.run, history, step, why, backends.gate)
    data: events.Cancelled = {"reason": why.reason, "unsettled": any(step.doubts for step in history.steps)}
    if why.interrupted_by:
        data["interrupted_by"] = why.interrupted_by
    change += backends.notifier.tell_ended(journal.run, admin_chain.authority())
    for record in journal.append(change + Entry(Type.CANCELLED, data, actor=why.by)):
        history.apply(record)
    if parent:
        family.report_ending(parent, journal.run, history)


def _withdrawal(run: Run, history: History, step: Step, why: Cancellation, gate: Gate) -> Change:
    """Return the change that tells a step's approvers that it will not run."""
    is_asking = bool(step.approval) and step.state is StepState.WAITING
    # A read leaves no intent, so its worker may have begun it.
    may_have_begun = step.attempts or (step.effect in NOT_WRITES and run.leased)
    if not why.interrupted_by:
        is_promised = is_asking or (step.is_released and not may_have_begun)
        return gate.withdraw(step, "The run was cancelled.") if is_promised else Change()
    if not (is_asking or (step.state is StepState.PENDING and not may_have_begun)):
        return Change()
    who = "The requester" if why.by == history.requester else why.by
    reason = f"{who} wrote again first, so this no longer applies. Nothing ran."
    return gate.withdraw(step, reason, even_if_approved=True, interrupted=True)


def is_winding_up() -> Q:
    """Return the condition for a cancelled run whose worker is yet to record how its calls under way ended."""
    return Q(state=State.CANCELLED) & (Q(leased=True) | Q(due_at__isnull=False, due_at__lte=clock.now()))


def report_writes_again(child: Run, history: History) -> None:
    """Tell a cancelled child's cancelled ancestors how the writes ended that were under way when they last heard."""
    for above in family.ancestors(child):
        with locked(above.id) as parent:
            if parent.run.state != State.CANCELLED:
                return
            family.report_ending(parent, child, history)
            child, history = parent.run, History(parent.read())
