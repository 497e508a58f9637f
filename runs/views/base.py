"""What all the views of one run share: numbers in the URL, pending approvals, and the page's header."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet
from django.http import HttpRequest

from people.roles import Actor, Role
from people.signin import actor_of
from people.sql import Statement
from runs import signals, teams
from runs.engine import family
from runs.journal import Journal, Type, read_records
from runs.journal.events import COPIED
from runs.journal.journal import as_opened
from runs.journal.records import OpenedRecord
from runs.models import Event, PublishedAgent, Run
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import Mask, leaves
from runs.selectors.access import visible_runs
from runs.selectors.status import statuses
from runs.selectors.workspaces import has_workspace
from runs.states import LIVE, State
from sayso.exceptions import Invalid, NotFound
from sayso.numbers import read_count
from sayso.text import counted


def number_in(request: HttpRequest, name: str) -> int:
    """Return a whole number from the query string, or 0 if it is left out."""
    return whole_number(name, request.GET.get(name, ""))


def whole_number(name: str, typed: str) -> int:
    """Read a step's or an event's number as someone typed it. Return 0 if it is left out."""
    number = read_count(typed, what=name) if typed.strip() else 0
    if not 0 <= number < 10**9:
        raise Invalid(f"{name}: must be a whole number of up to nine digits, not {typed.strip()[:40]!r}.")
    return number


def existing_step(run: Run, number: int) -> int:
    if not 1 <= number <= run.steps:
        raise NotFound(f"This run has no step {number:,}. It has {counted(run.steps, 'step')}.")
    return number


EVENTS_AT_ONCE = 500


def is_put_off(request: HttpRequest, events: int) -> bool:
    """Check whether a page should answer without the part of it that has to read so many events.

    It then shows `console/put_off.html` in that part's place, which asks for the page again with `whole`.
    """
    return events > EVENTS_AT_ONCE and request.method == "GET" and "whole" not in request.GET


Place = tuple[str, int]


@dataclass(frozen=True)
class PendingApproval:
    """An approval that a run waits for, as its journal has it."""

    run: Run
    opened: OpenedRecord

    @property
    def summary(self) -> str:
        data = self.opened.data
        if data["kind"] == "question":
            return str(data["args"]["question"])
        return (data["preview"] or {}).get("summary") or f"{self.opened.tool} ({', '.join(leaves(data['args']))})"


def pending_in(runs: QuerySet[Run]) -> list[Place]:
    """Return the run and the `seq` that opened each pending approval of these runs, the oldest run first.

    Nothing is decrypted.
    """
    unfinished = runs.exclude(state=State.COMPLETED)
    events = Event.objects.filter(NOT_ROUTINE, run__in=unfinished, type__in=(Type.OPENED, Type.CLOSED))
    each = events.values("run", "approval").annotate(opened=Min("seq"), closed=Count("seq", filter=Q(type=Type.CLOSED)))
    return sorted(each.filter(closed=0).values_list("run", "opened"))


def asks(places: Sequence[Place], mask: Mask, known: Iterable[Run] = ()) -> list[PendingApproval]:
    """Read the approvals that were opened at these places. The runs are of one conversation, whose mask it is.

    The runs that are `known` are not read again.
    """
    runs = {run.id: run for run in known}
    runs |= Run.objects.in_bulk({run_id for run_id, _ in places} - runs.keys())
    records = read_records((runs[run_id], seq) for run_id, seq in places)
    return [PendingApproval(runs[place[0]], mask.record(as_opened(place[0], records[place]))) for place in places]


# Most runs have none of these, so one query says which of them the header has to look for.
_PARTICULARS = Statement(f"""
    SELECT EXISTS (SELECT 1 FROM runs_run WHERE forked_from_id = :run)
            OR EXISTS (SELECT 1 FROM runs_run WHERE undoes_id = :run),
        EXISTS (SELECT 1 FROM runs_run WHERE parent_id = :run),
        EXISTS (SELECT 1 FROM runs_run WHERE continues_id = :run),
        COUNT(*) FILTER (WHERE type = '{Type.BATCHED}'),
        COUNT(*) FILTER (WHERE type IN ('{Type.WORKSPACE_SET}', '{COPIED}') AND step IS NULL),
        MAX(step) FILTER (WHERE type = '{COPIED}')
    FROM runs_event WHERE run_id = :run AND NOT (type = '{Type.INTENDED}') AND NOT (type = '{Type.SUCCEEDED}')
""")


def header_context(request: HttpRequest, run: Run, tab: str) -> dict[str, Any]:
    """Return the context for the top of every page of a run: who asked for it, its relatives, and the tabs."""
    actor, [run_status] = actor_of(request), statuses([run])
    agent = PublishedAgent.objects.filter(name=run.agent).first()
    first = Journal(run).select(limit=1, step__lte=1) if run.steps else []
    is_model = first[0].type in (Type.REPLIED, Type.MODEL_FAILED) if first else bool(agent and agent.kind == "model")
    is_model &= not run.undoes_id
    [(has_copies, has_children, is_continued, batched, may_have_workspace, last_copied)] = _PARTICULARS.rows(run=run.id)
    undoes = _copies(actor, run) if has_copies else {}
    by_batch = run.children.values_list("batch").annotate(Count("id")) if has_children else []
    batches = [count for _, count in by_batch]
    free = batched + (_copied_free_steps(run, last_copied) if last_copied else 0)
    is_inside = teams.acts_on(actor, run)
    may_copy = actor.has(Role.OPERATOR) and is_inside and not (run.outside or run.undoes_id)
    may_copy &= teams.team_of(run, actor) == actor.team_of(run.agent)
    return {
        "team": teams.team_of(run, actor),
        "parent_is_closed": bool(actor.closed_agents and run.parent and not teams.reaches(actor, run.parent)),
        "tab": tab,
        "approval": None,  # Each line of a timeline asks, and a template is slow to find that a name is missing.
        "run": run,
        "seen": change_token(run),
        "agent": agent,
        "run_status": run_status,
        "is_model": is_model,
        "has_workspace": bool(may_have_workspace) and has_workspace(run),
        "child_count": sum(batches),
        "budgeted_steps": run.steps - sum(batches) + len(batches) - free,  # A map counts once.
        "forks": [each for each in undoes if not undoes[each]],
        "undos": [each for each in undoes if undoes[each]],
        "is_conversation": run.is_turn and bool(is_model or run.continues_id or is_continued),
        "may_fork": may_copy and run.steps > 0,
        "may_undo": may_copy and run.tool_calls > 0,
        "may_continue": actor.has(Role.REQUESTER) and is_inside and run.is_turn,
    }


def _copies(actor: Actor, run: Run) -> dict[str, str | None]:
    """Return the ids of a run's forks and undos, oldest first. An undo's maps to the run, and a fork's to None."""
    copies = visible_runs(actor).filter(Q(forked_from=run.id) | Q(undoes=run.id, parent=None)).order_by("id")
    return dict(copies.values_list("id", "undoes"))


def _copied_free_steps(run: Run, last: int) -> int:
    """Return how many of a fork's steps up to `last` no budget counts, as further calls of a batch or a `map`."""
    free = 0
    while original := run.forked_from:
        free += sum(
            each.batch < each.parent_step <= last for each in original.children.only("parent", "batch", "lineage")
        )
        free += original.events.filter(NOT_ROUTINE, type=Type.BATCHED, step__lte=last).count()
        if (run := original).forked_from_id:
            last = min(last, run.events.filter(type=COPIED).aggregate(last=Max("step"))["last"] or 0)
    return free


_EVENTS_BELOW = Statement("SELECT SUM(head_seq) FROM runs_run WHERE conversation = :first AND lineage LIKE :start")


def events_in_tree(run: Run) -> int:
    """Return how many events a run and its descendants have."""
    [(below,)] = _EVENTS_BELOW.rows(first=run.conversation, start=f"{run.lineage or run.id}-%")
    return run.head_seq + int(below or 0)


def change_token(run: Run) -> str:
    """Return a token that changes with every event of the run or of a descendant.

    A poll that sends the current one is told that nothing is new.
    """
    # Whether a child that has stopped can be resumed depends on the runs above it.
    above = family.ancestors(run) if run.state in (State.PAUSED, State.FAILED) else []
    states = "".join(f"-{each.state}" for each in above if each.state not in LIVE)
    began = signals.present_wait(run)  # A signal that the run ignores adds no event, and is shown all the same.
    ignored = f"-{len(signals.ignored_by(signals.listener_of(run, began.data)))}" if began else ""
    return f"{events_in_tree(run)}{states}{ignored}"


def is_current(request: HttpRequest, run: Run) -> bool:
    """Check whether this is a poll from a page that already shows the run as it is."""
    return "seen" in request.GET and request.GET["seen"] == change_token(run)
