"""What all the views of one run share: numbers in the URL, pending approvals, and the page's header."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet, Sum
from django.http import HttpRequest

from people.roles import Role
from people.signin import actor_of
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


def asks(places: Sequence[Place], mask: Mask) -> list[PendingApproval]:
    """Read the approvals that were opened at these places. The runs are of one conversation, whose mask it is."""
    runs = Run.objects.in_bulk({run_id for run_id, _ in places})
    records = read_records((runs[run_id], seq) for run_id, seq in places)
    return [PendingApproval(runs[place[0]], mask.record(as_opened(place[0], records[place]))) for place in places]


def header_context(request: HttpRequest, run: Run, tab: str) -> dict[str, Any]:
    """Return the context for the top of every page of a run: who asked for it, its relatives, and the tabs."""
    actor, [run_status] = actor_of(request), statuses([run])
    agent = PublishedAgent.objects.filter(name=run.agent).first()
    first = Journal(run).select(limit=1, step=1) if run.steps else []
    is_model = first[0].type in (Type.REPLIED, Type.MODEL_FAILED) if first else bool(agent and agent.kind == "model")
    is_model &= not run.undoes_id
    copies = visible_runs(actor).filter(Q(forked_from=run.id) | Q(undoes=run.id, parent=None)).order_by("id")
    undoes = dict(copies.values_list("id", "undoes"))
    batches = [count for _, count in Run.objects.filter(parent=run.id).values_list("batch").annotate(Count("id"))]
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
        "has_workspace": has_workspace(run),
        "child_count": sum(batches),
        "budgeted_steps": run.steps - sum(batches) + len(batches) - _other_free_steps(run),  # A map counts once.
        "forks": [each for each in undoes if not undoes[each]],
        "undos": [each for each in undoes if undoes[each]],
        "is_conversation": run.is_turn and bool(is_model or run.continues_id or run.continuations.exists()),
        "may_fork": may_copy and run.steps > 0,
        "may_undo": may_copy and run.tool_calls > 0,
        "may_continue": actor.has(Role.REQUESTER) and is_inside and run.is_turn,
    }


def _other_free_steps(run: Run) -> int:
    """Return how many steps no budget counts: the further calls of a batch, and those that a fork copied of a `map`."""
    free, last = run.events.filter(NOT_ROUTINE, type=Type.BATCHED).count(), run.steps
    while original := run.forked_from:
        last = min(last, run.events.filter(type=COPIED).aggregate(last=Max("step"))["last"] or 0)
        free += sum(
            each.batch < each.parent_step <= last for each in original.children.only("parent", "batch", "lineage")
        )
        free += original.events.filter(NOT_ROUTINE, type=Type.BATCHED, step__lte=last).count()
        run = original
    return free


def change_token(run: Run) -> str:
    """Return a token that changes with every event of the run or of a descendant.

    A poll that sends the current one is told that nothing is new.
    """
    descendants = Run.objects.filter(conversation=run.conversation, lineage__startswith=f"{run.lineage or run.id}-")
    below = list(descendants.values_list("conversation").annotate(Sum("head_seq")))
    # Whether a child that has stopped can be resumed depends on the runs above it.
    above = family.ancestors(run) if run.state in (State.PAUSED, State.FAILED) else []
    states = "".join(f"-{each.state}" for each in above if each.state not in LIVE)
    began = signals.present_wait(run)  # A signal that the run ignores adds no event, and is shown all the same.
    ignored = f"-{len(signals.ignored_by(signals.listener_of(run, began.data)))}" if began else ""
    return f"{run.head_seq + sum(events for _, events in below)}{states}{ignored}"
