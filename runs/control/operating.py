"""Pauses, resumes and cancels runs, one at a time or several together."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from people.roles import Actor, Role
from runs.actions.driver import advance_thread_if_due
from runs.control import replacing, undoing
from runs.engine import cancelling, family
from runs.gate import Backends
from runs.history import History
from runs.ids import is_id
from runs.journal import Change, Entry, Journal, Type, events, locked
from runs.models import PublishedAgent, Run
from runs.selectors.access import find_run, find_to_act, visible_runs
from runs.selectors.status import RunStatus
from runs.starting import check_budget
from runs.states import LIVE, Pause, State, StepKind, StepState
from runs.steps import Step
from sayso.exceptions import Conflict, Invalid, Refusal

MAX_NOTE = 4000


@dataclass(frozen=True)
class SuppliedResult:
    """The result that an operator gives in place of a step that cannot succeed."""

    result: Any
    step: int | None = None


@dataclass(frozen=True)
class ResumeOptions:
    """What an operator gives a run when resuming it."""

    budget: dict[str, Any] = field(default_factory=dict)
    """New totals for the fields that it names."""
    note: str = ""
    supplied: SuppliedResult | None = None
    shared: dict[str, dict[str, Any]] = field(default_factory=dict)
    """New totals for the budgets that it spends from, by the id of the ancestor that has each."""
    afresh: bool = False
    """A run that is paused as `code_changed` takes today's call, in place of one that was never attempted."""
    seen_pause: int | None = None
    """With `afresh`: the event whose two calls the operator compared."""


def pause(actor: Actor, run_id: str, backends: Backends) -> Run:
    """Pause a run and its descendants. A call that is under way finishes and is recorded; nothing more starts."""
    actor.require(Role.OPERATOR, "pause a run")
    with locked(find_to_act(actor, run_id, "pause this run").id) as journal:
        run = journal.run
        if run.ended:
            raise Conflict(f"This run cannot be paused: it is {run.state}.")
        if run.state in LIVE:
            told = backends.notifier.tell_owner(run, "run.paused", f"{run.id} {run.head_seq}")
            journal.append(told + _pause_entry(journal, actor, f"{actor.name} paused it."))
            advance_thread_if_due(journal.run, backends)
        # A worker may start more children until its run's row is locked here, so look again until none is left.
        at_work = run.descendants.filter(state__in=LIVE).select_for_update(no_key=True).order_by("id")
        while below := list(at_work.all()):
            for each in map(Journal, below):
                each.append(
                    _pause_entry(each, actor, f"{actor.name} paused run {run.id}, which it descends from.", run.id)
                )
    return journal.run


def can_pause(run: Run) -> bool:
    """Return whether pausing it would stop anything."""
    return run.state in LIVE or (run.state == State.PAUSED and run.descendants.filter(state__in=LIVE).exists())


def _pause_entry(journal: Journal, actor: Actor, detail: str, awaits: str = "") -> Entry:
    unsettled = journal.run.steps > 0 and any(step.doubts for step in History(journal.stream()).steps)
    data: events.Paused = {"reason": Pause.OPERATOR, "detail": detail, "unsettled": unsettled, "awaits": awaits}
    return Entry(Type.PAUSED, data, actor=actor.name)


def resume(actor: Actor, run_id: str, how: ResumeOptions, backends: Backends) -> Run:
    """Let a run go on from its last checkpoint, with the descendants that its pause or its budget stopped.

    In a failed run, the step that failed it is tried afresh.
    """
    actor.require(Role.OPERATOR, "resume a run")
    for budget in (how.budget, *how.shared.values()):
        check_budget(budget)
    if len(how.note) > MAX_NOTE:
        raise Invalid(f"The note may be at most {MAX_NOTE:,} characters long.")
    if how.afresh and how.supplied:
        raise Invalid("Give either `afresh` or a `result`, since a call that is set aside needs none.")
    with locked(find_to_act(actor, run_id, "resume this run").id) as journal:
        if obstacle := why_not_resumable(journal.run):
            raise Conflict(obstacle)
        if journal.run.parent_id and journal.run.ended:
            _await_again(journal.run)
        if how.afresh:
            journal.append(replacing.replacement(History(journal.stream()), backends.gate, actor.name, how.seen_pause))
        _resume(journal, actor, how)
        advance_thread_if_due(journal.run, backends)
        for ancestor_id, budget in how.shared.items():
            with locked(find_to_act(actor, ancestor_id, "raise that budget").id) as ancestor:
                if ancestor.run.ended or ancestor.run not in family.ancestors(journal.run):
                    raise Conflict(f"Run {ancestor_id} has ended or is no ancestor of this run, so its budget stays.")
                _resume(ancestor, actor, ResumeOptions(budget))
    return journal.run


def why_not_resumable(run: Run) -> str | None:
    """Return the reason why `resume` would refuse this run, or None if it would not."""
    if run.state not in (State.PAUSED, State.FAILED) and not (run.state in LIVE and stopped_by(run).exists()):
        return f"Only a paused or failed run can be resumed, and this one is {run.state}."
    if any(each.state == State.CANCELLED for each in family.ancestors(run)):
        return "This run cannot be resumed: the run that delegated to it was cancelled."
    if paused := paused_ancestor(run):
        return f"A run that it descends from is paused. Resume run {paused.id} first."
    return undoing.why_undo_bars_resuming(run)


def paused_ancestor(run: Run) -> Run | None:
    """Return the highest ancestor that an operator paused, which keeps this run from being resumed."""
    paused_with = run.awaits if run.reason == Pause.OPERATOR else ""
    paused = [each for each in reversed(family.ancestors(run)) if each.state == State.PAUSED]
    return next((each for each in paused if each.reason == Pause.OPERATOR or each.id == paused_with), None)


def stopped_by(run: Run) -> QuerySet[Run]:
    """Return the descendants that were paused with this run, or by its budget."""
    return run.descendants.filter(state=State.PAUSED, awaits=run.id)


def _await_again(child: Run) -> None:
    """Make the parent wait again for a failed child that is being resumed.

    While its `map` still waits for others, the failure of a child has not been acted on, and can be made good.
    """
    assert child.parent_id
    with locked(child.parent_id) as parent:
        waited_for = [step.child for step in History(parent.read()).steps if not step.settled]
        if parent.run.children.filter(batch=child.batch, id__in=waited_for).exists():
            parent.append(_child_started_entry(child))


def _child_started_entry(child: Run) -> Entry:
    return Entry(Type.CHILD_STARTED, {"child": child.id}, step=child.parent_step, tool=child.agent)


def _resume(journal: Journal, actor: Actor, how: ResumeOptions) -> None:
    if how.supplied and journal.run.outside:
        raise Invalid("Only the agent itself can give a result to an action of its thread.")
    history = History(journal.stream())
    failed = history.step(history.stop.step or 0) if history.stop else None
    supplied = step_to_supply(history, how.supplied.step) if how.supplied else None
    cause = failed if supplied is None or supplied is failed else None
    data: events.Resumed = {"budget": how.budget, "note": how.note.strip()}
    if how.afresh:  # Or a worker with the old code, if one is up, would take the run and make the old call again.
        data["afresh"] = PublishedAgent.objects.get(name=journal.run.agent).version
    change = Change.of(Entry(Type.RESUMED, data, step=cause.number if cause else None, actor=actor.name))
    if how.supplied and supplied:
        given: events.Succeeded = {
            "result": how.supplied.result,
            "source": "person" if _lacks_its_result(supplied) else "operator",
        }
        change += Entry(Type.SUCCEEDED, given, step=supplied.number, tool=supplied.label, actor=actor.name)
    journal.append(change)
    # A fork's copy of a step names a child of the original, so the fork starts one of its own.
    if cause and not supplied and journal.run.children.filter(id=cause.child).exists():
        _retry_child(journal, cause, actor, how)
    _resume_descendants(journal.run, actor)


def _resume_descendants(run: Run, actor: Actor) -> None:
    """Resume those that this run stopped, unless they lie below a run that an operator paused separately."""
    if not (stopped := list(stopped_by(run).select_for_update(no_key=True).order_by("id"))):
        return
    separately = run.descendants.filter(state=State.PAUSED, reason=Pause.OPERATOR).exclude(awaits=run.id)
    still_paused = tuple(f"{lineage}-" for lineage in separately.values_list("lineage", flat=True))
    for each in stopped:
        if not (each.reason == Pause.BUDGET and each.lineage.startswith(still_paused)):
            Journal(each).append(Entry(Type.RESUMED, {"budget": {}, "note": ""}, actor=actor.name))


def _retry_child(parent: Journal, step: Step, actor: Actor, how: ResumeOptions) -> None:
    """Retry a delegation by resuming the same child, so that nothing it did is done twice."""
    with locked(step.child) as child:
        parent.append(_child_started_entry(child.run))
        if child.run.state == State.FAILED:
            if obstacle := undoing.why_undo_bars_resuming(child.run):
                raise Conflict(f"Its child {child.run.id} is in the way. {obstacle}")
            _resume(child, actor, ResumeOptions(note=how.note))
        elif child.run.ended:
            family.report_ending(parent, child.run, History(child.read()))


def cancel(actor: Actor, run_id: str, backends: Backends) -> Run:
    """Cancel a run and its descendants, as an operator or as its requester. Cancelling it again changes nothing."""
    if not actor.has(Role.REQUESTER):
        actor.require(Role.OPERATOR, "cancel a run")
    with locked(find_to_act(actor, run_id, "cancel this run").id) as journal:
        cancelling.require_right(actor, journal.run, "cancel")
        if journal.run.state == State.COMPLETED:
            raise Conflict("This run cannot be cancelled: it is completed.")
        if journal.run.state != State.CANCELLED:
            end(journal, f"{actor.name} cancelled it.", backends, by=actor.name)
    return journal.run


def end(journal: Journal, reason: str, backends: Backends, by: str = "") -> None:
    """Cancel a locked run and its descendants."""
    cancelling.cancel_tree(journal, cancelling.Cancellation(reason, by), backends)
    advance_thread_if_due(journal.run, backends)


def steps_open_to_a_result(history: History) -> list[Step]:
    """Return the calls that can be given a result: failed or stuck ones that the agent has not yet built on."""
    current = [step for step in history.steps if step.number not in history.superseded]
    latest = [step for step in current if _proposed_with(step) == _proposed_with(current[-1])]
    if (failed := history.step(history.stop.step or 0) if history.stop else None) and failed not in latest:
        latest.insert(0, failed)
    calls = [step for step in latest if step.kind is StepKind.TOOL and not step.doubts]
    return [step for step in calls if step.state in (StepState.FAILED, StepState.PENDING) or _lacks_its_result(step)]


def _proposed_with(step: Step) -> int:
    return step.batch or step.proposed_in


def _lacks_its_result(step: Step) -> bool:
    """Return whether a write was confirmed to have happened without a result, which a workflow may have needed."""
    return step.outcome.get("source") in ("person", "reconcile") and step.outcome["result"] is None


def step_to_supply(history: History, number: int | None) -> Step:
    """Return the call with this number, or the first, among those that can be given a result."""
    steps = steps_open_to_a_result(history)
    for step in steps:
        if number in (None, step.number):
            return step
    which = f"Only step {' or '.join(str(step.number) for step in steps)} can" if steps else "No step of this run can"
    raise Invalid(f"{which} be given a result: it must be one of the latest calls, and have failed or be stuck.")


# Bulk operations.

MAX_RUNS = 200
ACTIONS: dict[str, Callable[[Actor, str, Backends], Run]] = {
    "cancel": cancel,
    "pause": pause,
    "resume": lambda actor, run_id, backends: resume(actor, run_id, ResumeOptions(), backends),
    "afresh": lambda actor, run_id, backends: resume(actor, run_id, ResumeOptions(afresh=True), backends),
}
SELECTABLE = (*LIVE, State.PAUSED, State.FAILED)
"""The states in which at least one of the actions does something."""


@dataclass(frozen=True)
class BulkRunOutcome:
    """What became of one run in a bulk operation."""

    id: str
    run: Run | None = None
    refusal: Refusal | None = None


def verb(action: str) -> str:
    """Return the word for one of `ACTIONS` in a sentence."""
    return "resume" if action == "afresh" else action


def checked_ids(actor: Actor, action: str, ids: Sequence[str]) -> list[str]:
    """Check the person's role and the size of a bulk operation, and return its ids without repeats."""
    actor.require(Role.OPERATOR, f"{verb(action)} runs")
    if not 0 < len(ids) <= MAX_RUNS:
        raise Invalid(f"Choose from 1 to {MAX_RUNS} runs.", {"ids": "none, or too many"})
    return list(dict.fromkeys(each.strip() for each in ids))


def why_left_out(action: str, status: RunStatus, chosen: Container[str]) -> str | None:
    """Return why the action would do nothing to a run, given the ids of all the runs that were chosen."""
    run = status.run
    if action == "afresh":
        return why_not_resumable(run) or replacing.why_not_afresh(status.cause)
    if action == "resume":
        return None if _resumes_with(run, chosen) else why_not_resumable(run)
    is_possible = can_pause(run) if action == "pause" else run.state in SELECTABLE
    return None if is_possible else f"It is already {run.state}."


def operate_many(actor: Actor, action: str, ids: Sequence[str], backends: Backends) -> list[BulkRunOutcome]:
    """Act on each run, ancestors first since they take their descendants along. The results are in the given order."""
    ids = checked_ids(actor, action, ids)
    before = visible_runs(actor).in_bulk(filter(is_id, ids))
    results: dict[str, BulkRunOutcome] = {}
    done: set[str] = set()
    for run_id in sorted(ids, key=lambda each: before[each].depth if each in before else 0):
        try:
            run = find_run(actor, run_id)
            if not (action == "resume" and run.state in LIVE and _resumes_with(before.get(run_id, run), done)):
                run = ACTIONS[action](actor, run_id, backends)
            results[run_id] = BulkRunOutcome(run_id, run)
            done.add(run_id)
        except Refusal as refusal:
            results[run_id] = BulkRunOutcome(run_id, refusal=refusal)
    return [results[run_id] for run_id in ids]


def _resumes_with(run: Run, others: Container[str]) -> bool:
    return run.state == State.PAUSED and run.awaits in others
