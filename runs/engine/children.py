"""Starts child runs. A child's row commits with its parent's event, so after any crash there is one child or none."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NotRequired

from typing_extensions import TypedDict

from runs.engine import pacing
from runs.engine.lease import Lease
from runs.engine.writer import MustWait, Waiting, for_step
from runs.ids import new_id
from runs.journal import Change, Entry, Journal, Stale, Type, events
from runs.models import PublishedAgent, Run
from runs.states import MAX_DEPTH, Flag, Wait
from runs.steps import Step
from runs.teams import RunTeams
from sayso import codec, sizes
from sayso.agents import Workflow
from sayso.builtin_tools import Delegation
from sayso.exceptions import InvalidValue, suggest

MAX_CHILDREN = 2000
_PER_COMMIT = 25


class UndoChild(NamedTuple):
    """How a child that undoes writes differs from one that is delegated to."""

    agent: str
    undoes: str
    input: str
    budget: dict[str, Any]
    request: events.UndoRequested


def start_undo(lease: Lease, step: Step, undo: UndoChild) -> Change:
    """Return the change that starts an undo run as a step's child."""
    return _create_child(lease, step, batch=step.number, slots=0, undo=undo)


def start_child(lease: Lease, step: Step, to: Delegation) -> Change:
    """Return the change that starts a step's child run, or that fails the step if none can be started."""
    if problem := _why_not_startable(lease, to, 1) or _input_problem(to, step.asked):
        return Change.of(for_step(step, Entry(Type.CALL_FAILED, {"error": problem, "invalid": True})))
    return _create_child(lease, step, batch=step.number, slots=0)


def settle_map(lease: Lease, steps: Sequence[Step], to: Delegation, slots: int) -> None:
    """Start a child for each step. Raises `Suspended` until all have ended."""
    while not all(step.settled for step in steps):
        with suppress(Stale):
            try:
                pacing.before_acting(lease, steps[0])
                _advance_map(lease, steps, to, slots)
            except MustWait as must:
                lease.park(must.waiting)
    lease.require_running()


def _why_not_startable(lease: Lease, to: Delegation, wanted: int) -> str | None:
    """Return why so many more children cannot be started, or None if they can."""
    hosted = PublishedAgent.objects.hosted().values_list("name", flat=True)
    if to.name not in lease.worker.catalog.agents and to.name not in hosted:
        teams = RunTeams()
        known = [name for name in hosted if teams.open_to(name, lease.run)]
        return f"No worker has reported an agent {to.name!r}. {suggest(to.name, known)}"
    if lease.run.depth >= MAX_DEPTH:
        return f"Child runs may be nested at most {MAX_DEPTH} deep."
    if sum(bool(step.child) for step in lease.history.steps) + wanted > MAX_CHILDREN:
        return f"A run may have at most {MAX_CHILDREN:,} children. Give each of them a part to map over."
    return None


def _advance_map(lease: Lease, steps: Sequence[Step], to: Delegation, slots: int) -> None:
    """Start the next few children in one commit. Raises `MustWait` once all have been started."""
    unstarted = [step for step in steps if not step.child and not step.settled]
    if not unstarted and (live := next((step for step in steps if not step.settled), None)):
        raise MustWait(Waiting(Wait.CHILD, awaits=live.child))
    change, problem = Change(), _why_not_startable(lease, to, len(unstarted))
    for step in unstarted[:_PER_COMMIT]:
        if problem:
            refused: events.CallFailed = {"error": problem, "invalid": True, "free": step is not steps[0]}
            change += for_step(step, Entry(Type.CALL_FAILED, refused))
        else:
            change += _create_child(lease, step, steps[0].number, slots)
    if change.entries:
        lease.commit(change)


def _input_problem(to: Delegation, asked: Any) -> str | None:
    """Return why the arguments do not fit the child agent, or None if they do."""
    try:
        sizes.check_arguments(asked)
    except InvalidValue as invalid:
        return str(invalid)
    if not isinstance(asked, dict) or asked.keys() != {"input"}:
        return "It takes one argument, `input`."
    if not isinstance(to.to, Workflow):
        is_empty = asked["input"] is None or not codec.as_text(asked["input"]).strip()
        return "input: is empty" if to.to and is_empty else None
    try:
        if to.to.input:
            to.to.input.validate(copy.deepcopy(asked["input"]))  # Its validators may change what they are given.
    except InvalidValue as invalid:
        return f"input: {invalid}"
    return None


class _Inherited(TypedDict, closed=True):
    """What a child's first event takes from its parent's."""

    context: dict[str, Any]
    labels: dict[str, str]
    forkers: NotRequired[list[str]]
    originals: NotRequired[list[str]]


def _create_child(lease: Lease, step: Step, batch: int, slots: int, undo: UndoChild | None = None) -> Change:
    """Return the change that records a delegation and creates its child run."""
    parent, created = lease.run, lease.history.created
    child = Run(id=new_id(), agent=step.tool, parent_id=parent.id, lineage=step.key(parent), batch=batch, slots=slots)
    for name in ("requester_id", "conversation", "labels", "traceparent", "scheduled"):
        setattr(child, name, getattr(parent, name))
    inherited: _Inherited = {"context": created.data["context"], "labels": created.data["labels"]}
    if "forkers" in created.data:
        inherited["forkers"] = created.data["forkers"]
    if "originals" in created.data:
        inherited["originals"] = created.data["originals"]
    data: events.Created = {
        **inherited,
        # A model can only copy a reference to a file.
        "input": undo.input if undo else lease.journal.blobs.with_files(step.asked["input"]),
        "budget": undo.budget if undo else {},
        "via": "its parent",
        "ceilings": _ceilings(lease),
    }
    if "allowance" in created.data:
        data["allowance"] = created.data["allowance"]
    data["flags"] = [Flag.TAINTED] * (Flag.TAINTED in parent.flag_list)
    birth = Change.of(Entry(Type.CREATED, data, actor=created.actor))
    if undo:
        child.agent, child.undoes_id = undo.agent, undo.undoes
        birth += Entry(Type.UNDO_REQUESTED, undo.request)
    if 0 < slots <= step.number - batch:
        birth += Waiting(Wait.SLOT, awaits=parent.id).entry
    started = for_step(step, Entry(Type.CHILD_STARTED, {"child": child.id, "free": step.number != batch}))
    return Change((started,), (lambda _: Journal.create(child).append(birth),))


def _ceilings(lease: Lease) -> list[dict[str, Any]]:
    """Return the budgets of tokens and cost that a child spends from besides its own."""
    budget = pacing.budget_of(lease)
    own = {"run": lease.run.id, "tokens": budget.tokens, "cost": budget.cost}
    return [each for each in (*lease.history.ceilings, own) if each["tokens"] is not None or each["cost"] is not None]
