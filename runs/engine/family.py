"""What passes between a child run and its relatives: its ending, its turn to run, and the budgets that it shares."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Sum

from runs import broker, clock
from runs.history import History
from runs.journal import Entry, Journal, Type, events, read_records
from runs.journal.events import COPIED
from runs.journal.records import Columns
from runs.journal.values import Checkpoint, ChildWrite
from runs.models import Event, PublishedAgent, Run
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import Mask
from runs.states import ENDED, State, StepState, Wait
from runs.teams import RunTeams

_USAGE = ("input_tokens", "output_tokens", "cost_micros")
SHARED_LIMITS = ("tokens", "cost")
"""The fields of a budget that count what a run's descendants spend."""


@dataclass(frozen=True)
class Ceiling:
    """An ancestor's budget that a child spends from, besides its own."""

    run: Run
    """The ancestor, with the usage of its whole tree."""
    tokens: int | None
    cost: float | None


def report_ending(parent: Journal, child: Run, history: History, workspace: Checkpoint | None = None) -> None:
    """Append a child's ending to its locked parent, in the transaction that ends the child."""
    assert history.stop
    step, stop = child.parent_step, history.stop.data
    live = _batch(child).exclude(state__in=ENDED).order_by("id").values_list("id", flat=True).first()
    data: events.ChildEnded = {
        "child": child.id,
        "state": child.state,
        "output": stop.get("output"),
        "error": stop.get("error") or stop.get("reason"),
        "flags": child.flag_list,
        "writes": _as_told_to(parent.run, child, _writes(child, history)),
        "last": live is None,
        "next": live,
    }
    if child.interrupted:
        data["interrupted"] = True
    if workspace:
        data["workspace"] = workspace
    columns: Columns = {"step": step, "tool": child.agent, **_unreported_usage(parent.run, step, child)}
    parent.append(Entry(Type.CHILD_ENDED, data, **columns))


def has_no_slot(child: Run) -> bool:
    """Check whether a child's `map` is at its concurrency. Call this under its lock, which excludes its siblings."""
    return 0 < child.slots <= _batch(child).filter(leased=True).count()


def offer_slots(child: Run) -> None:
    """Make due as many of a batch as there is room for. Offering too many is harmless, since a claim looks again."""
    if not child.slots:
        return
    now = clock.now()
    room = child.slots - _batch(child).filter(Q(leased=True) | Q(due_at__lte=now)).count()
    in_line = _batch(child).filter(state=State.WAITING, reason=Wait.SLOT, due_at=None)
    for run_id in in_line.order_by("id").values_list("id", flat=True)[: max(room, 0)]:
        if in_line.filter(id=run_id).update(due_at=now):
            broker.wake(run_id, child.agent, False)


def ancestors(run: Run) -> list[Run]:
    """Return the runs above this one, its parent first."""
    if not run.parent_id:
        return []
    parts = run.lineage.split("-")
    above = Q(id=run.root_id) | Q(lineage__in=["-".join(parts[:end]) for end in range(2, len(parts))])
    found = Run.objects.filter(above, conversation=run.conversation).in_bulk()
    chain = [found[run.parent_id]]
    while chain[-1].parent_id:
        chain.append(found[chain[-1].parent_id])
    return chain


def ceilings(run: Run, history: History) -> list[Ceiling]:
    """Return the ancestors' budgets as they stand now, the nearest first.

    An operator who gives a run `tokens` or `cost` of its own frees it, and its descendants, from that limit above it.
    """
    if not (above := ancestors(run)):
        return []
    granted, at_start = granted_budgets(above), {each["run"]: each for each in history.ceilings}
    agents = PublishedAgent.objects.in_bulk({each.agent for each in above})
    lifted, found = set(history.budget), []
    for each in above:
        budget = (agents[each.agent].budget if each.agent in agents else at_start.get(each.id, {})) | granted[each.id]
        tokens, cost = (None if name in lifted else budget.get(name) for name in SHARED_LIMITS)
        if (tokens, cost) != (None, None):
            found.append(Ceiling(used_with_descendants(each.id), tokens, cost))
        lifted |= granted[each.id].keys()
    return found


def chat_ceiling(run: Run, history: History) -> Ceiling | None:
    """Return the budget of the chat token that started the run's tree, with all that the token's turns have used.

    An operator lifts it as they would an ancestor's, by giving the run or one above it a limit of its own.
    """
    if not (allowance := history.created.data.get("allowance")):
        return None
    lifted = set(history.budget).union(*granted_budgets(ancestors(run)).values())
    total = used_with_descendants(run.root_id)
    for tokens_in, tokens_out, cost in Run.objects.filter(id__in=allowance["shared_with"]).values_list(*_USAGE):
        total.input_tokens, total.output_tokens = total.input_tokens + tokens_in, total.output_tokens + tokens_out
        total.cost_micros = None if total.cost_micros is None else total.cost_micros + (cost or 0)
    return Ceiling(
        total, None if "tokens" in lifted else allowance["tokens"], None if "cost" in lifted else allowance["cost"]
    )


def granted_budgets(runs: list[Run]) -> dict[str, dict[str, Any]]:
    """Return each run's `History.budget`, from only the events that can set it."""
    by_id, budgets = {run.id: run for run in runs}, defaultdict[str, dict[str, Any]](dict)
    setting = Q(type__in=(Type.CREATED, Type.RESUMED)) | Q(type=COPIED, tool="", duration_ms=None)
    places = Event.objects.filter(NOT_ROUTINE, setting, run__in=by_id).values_list("run", "seq")
    for (run_id, _), record in sorted(read_records((by_id[run_id], seq) for run_id, seq in places).items()):
        if record.type in (Type.CREATED, Type.RESUMED):
            budgets[run_id] |= record.data["budget"]
    return budgets


def used_with_descendants(run_id: str) -> Run:
    """Return the run, with the usage added of those descendants that have not yet ended and reported theirs."""
    run = Run.objects.get(id=run_id)
    has_failed = Exists(Event.objects.filter(NOT_ROUTINE, run=OuterRef("id"), type=Type.FAILED))
    at_work = run.descendants.exclude(state__in=ENDED).filter(steps__gt=0)
    for child_id, is_resumed, tokens_in, tokens_out, cost in at_work.values_list("id", has_failed, *_USAGE):
        if is_resumed and (child := at_work.select_related("parent").filter(id=child_id).first()) and child.parent:
            unreported = _unreported_usage(child.parent, child.parent_step, child)
            tokens_in, tokens_out = unreported.get("input_tokens") or 0, unreported.get("output_tokens") or 0
            cost = unreported.get("cost_micros", 0)
        run.input_tokens, run.output_tokens = run.input_tokens + tokens_in, run.output_tokens + tokens_out
        run.cost_micros = None if cost is None or run.cost_micros is None else run.cost_micros + cost
    return run


def _batch(child: Run) -> QuerySet[Run]:
    """Return the children of the same `map` or delegation, this one included."""
    return Run.objects.filter(parent_id=child.parent_id, batch=child.batch)


def _writes(run: Run, history: History) -> list[ChildWrite]:
    """Return the writes of a run and its children that happened or may have, with secrets masked."""
    mask, writes = Mask.of([history.secrets], ()), []
    for step in history.steps:
        writes += step.outcome.get("writes", [])
        ran = step.state is StepState.DONE and step.outcome.get("source") != "operator"
        if step.intent and (ran or step.doubts):
            status = "unknown" if step.doubts else "unverified" if "unverified" in step.outcome else "done"
            args, result = mask.value(step.args), mask.value(step.outcome.get("result"))
            writes.append({"run_id": run.id, "tool": step.tool, "args": args, "result": result, "status": status})
    return writes


def _as_told_to(parent: Run, child: Run, writes: list[ChildWrite]) -> list[ChildWrite]:
    """Return a child's writes for its parent. Of another team's, that is told only the tool and how each ended."""
    if not writes or RunTeams().may_tell(child, parent):
        return writes
    return [{**each, "args": None, "result": None} for each in writes]


def _unreported_usage(parent: Run, step: int, child: Run) -> Columns:
    """Return the usage that a child has not told its parent of. A failed child can be resumed and end again."""
    if not (child.input_tokens or child.output_tokens) and child.cost_micros == 0:
        return {}
    earlier = parent.events.filter(type=Type.CHILD_ENDED, step=step).aggregate(*(Sum(name) for name in _USAGE))
    usage = {name: (getattr(child, name) or 0) - (earlier[f"{name}__sum"] or 0) for name in _USAGE}
    return Columns(
        input_tokens=min(usage["input_tokens"], 2**31 - 1),
        output_tokens=min(usage["output_tokens"], 2**31 - 1),
        cost_micros=None if child.cost_micros is None else usage["cost_micros"],
    )
