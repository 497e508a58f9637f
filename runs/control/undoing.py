"""An operator's undo: a new run that reverses some of the writes of one that has ended.

Like a fork, it copies what it needs, so that retention can erase either run without the other.
"""

from collections.abc import Sequence

from django.db import IntegrityError
from django.db.models import Q

from people.roles import Actor, Role
from runs import starting, teams
from runs.control.forking import secrets_of
from runs.engine import family, reversible
from runs.engine.reversible import PastWrite, Standing
from runs.engine.undoing import budget_for, title_of
from runs.history import History
from runs.journal import Change, Entry, Journal, Type, events, locked
from runs.models import Run
from runs.selectors.access import find_to_act
from runs.states import ENDED, Flag, State
from sayso.exceptions import Conflict


def undo(actor: Actor, run_id: str, steps: Sequence[int | str] | None = None, *, idempotency_key: str = "") -> Run:
    """Start the run that undoes these writes, or all that have an undo. The same idempotency key gives the same run."""
    actor.require(Role.OPERATOR, "undo a run's writes")
    original = find_to_act(actor, run_id, "undo this run's writes")
    run = starting.new_run(actor, original.agent, original.labels)
    data = events.Created(input="", context={}, labels=original.labels, budget={})
    starting.set_idempotency_key(run, data, actor, idempotency_key, {"undoes": original.id, "steps": steps})
    try:
        # Under the lock, so that a second request, a resumption and an erasure each see this undo, or it sees them.
        with locked(original.id) as source:
            if idempotency_key and starting.started_with_key(actor, idempotency_key):
                return starting.first_with_key(run, data)
            if obstacle := why_not_undoable(source.run):
                raise Conflict(obstacle)
            history = History(source.read())
            writes = writes_in_team(actor, source.run, history)
            chosen = _choose(actor, writes, steps)
            request = reversible.request_for(chosen, writes, original)
            data["input"], data["budget"] = title_of(original.id, request), budget_for(request)
            data["context"] = history.context
            data["flags"] = [Flag.TAINTED] * (Flag.TAINTED in source.run.flag_list)
            run.undoes = original
            journal = Journal.create(run)
            asked = Entry(Type.UNDO_REQUESTED, request, actor=actor.name)
            journal.append(starting.created_by(actor, data) + Change((*secrets_of(original), asked)))
    except IntegrityError:
        return starting.first_with_key(run, data)
    return journal.run


def writes_in_team(actor: Actor, run: Run, history: History) -> list[PastWrite]:
    """Return the writes of a run's tree that its undo may copy. Another team's child is undone from its own page."""
    team = teams.team_of(run, actor)
    return [each for each in reversible.writes_of(run, history) if teams.team_of(each.run, actor) == team]


def _choose(actor: Actor, writes: list[PastWrite], steps: Sequence[int | str] | None) -> list[PastWrite]:
    """Return the writes to undo. Unlike a workflow, a person is told if someone else has got there first."""
    chosen, named = reversible.choose(writes, steps), {str(each).strip() for each in steps or ()}
    for each in [*chosen, *(each for each in writes if each.path in named)]:
        if each.standing is not Standing.READY:
            raise reversible.refusal_of(each)
        starting.require_reach(actor, each.run.agent)
    if not chosen:
        why = "each of its writes has no undo, or has been undone already" if writes else "it has made no write"
        raise Conflict(f"This run has nothing to undo: {why}.")
    return chosen


def why_not_undoable(run: Run) -> str | None:
    """Return why an operator cannot undo any of a run's writes just now, or None."""
    if run.outside:
        return f"The agent {run.agent} runs elsewhere, so Sayso has no code with which to undo its actions."
    if run.undoes_id:
        return "This run is itself an undo, which cannot be undone. To make a write again, start a new run."
    if not run.ended:
        return f"This run is {run.state}, and may still build on its writes. Let it end, or cancel it."
    relatives = [*family.ancestors(run), *run.descendants.filter(undoes=None).exclude(state__in=ENDED)[:1]]
    if going := next((each for each in relatives if not each.ended), None):
        return f"Run {going.id} of the same tree is {going.state}, and may still build on these writes. End it first."
    return None


def why_undo_bars_resuming(run: Run) -> str | None:
    """Return why a failed run cannot go on: its replay would take writes for done that have been undone since."""
    if run.state != State.FAILED:
        return None
    if run.undoes:
        is_overtaken = not run.parent_id and not Run.objects.get(id=run.undoes.root_id).ended
        return f"Run {run.undoes_id}, whose writes this undoes, has been resumed." if is_overtaken else None
    # Only to spare the reading of journals. A write can also be undone from a fork that has a copy of it.
    related = Q(undoes__conversation=run.conversation) | Q(undoes__forked_from__isnull=False)
    if not Run.objects.filter(related, undoes__isnull=False, created_at__gte=run.created_at).exists():
        return None
    history = History.of(run)
    failed = (history.stop and history.stop.step) or len(history.steps)
    reversed_by = {each.undo_run for each in reversible.writes_of(run, history) if each.undo_run}
    for undo in Run.objects.filter(id__in=reversed_by).order_by("id"):
        if not _is_replayed(undo, run, failed):
            return (
                f"This run cannot be resumed, since it would go on as if the writes that run {undo.id} undoes "
                "still stood. Start a new run."
            )
    return None


def _is_replayed(undo: Run, run: Run, failed: int) -> bool:
    """Check whether an undo was made by one of a run's steps up to the one that failed, which its replay knows of."""
    own = f"{run.lineage or run.id}-"
    return undo.lineage.startswith(own) and int(undo.lineage.removeprefix(own).partition("-")[0]) <= failed
