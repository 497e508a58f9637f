"""What passes between a child run and its relatives: its ending, and its place among those that may run at once."""

from typing import Any

from django.db.models import Q, QuerySet, Sum

from runs import clock, wiring
from runs.hiding.masking import Mask
from runs.history import History
from runs.journal import Entry, Journal, Type
from runs.models import Run
from runs.states import ENDED, State, StepState, Wait

_USAGE = ("input_tokens", "output_tokens", "cost_micros")


def report_ending(parent: Journal, child: Run, history: History) -> None:
    """Tell a locked parent, in the transaction that ends its child."""
    assert history.stop
    step, stop = child.parent_step, history.stop.data
    live = _batch(child).exclude(state__in=ENDED).order_by("id").values_list("id", flat=True).first()
    data = {
        "child": child.id,
        "state": child.state,
        "output": stop.get("output"),
        "error": stop.get("error") or stop.get("reason"),
        "flags": child.flag_list,
        "writes": _writes(child, history),
        "last": live is None,
        "next": live,
    }
    parent.append(Entry(Type.CHILD_ENDED, data, step, child.agent, **_unreported_usage(parent.run, step, child)))


def has_no_slot(child: Run) -> bool:
    """Ask under its lock, which no sibling can have at the same time."""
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
            wiring.wake(run_id, child.agent, False)


def used_with_descendants(run_id: str) -> Run:
    """The run, with the usage of those descendants added that have not yet ended and so reported theirs."""
    run = Run.objects.get(id=run_id)
    for tokens_in, tokens_out, cost in (
        run.descendants.exclude(state__in=ENDED).filter(steps__gt=0).values_list(*_USAGE)
    ):
        run.input_tokens, run.output_tokens = run.input_tokens + tokens_in, run.output_tokens + tokens_out
        run.cost_micros = None if cost is None or run.cost_micros is None else run.cost_micros + cost
    return run


def _batch(child: Run) -> QuerySet[Run]:
    return Run.objects.filter(parent_id=child.parent_id, batch=child.batch)


def _writes(run: Run, history: History) -> list[dict[str, Any]]:
    mask, writes = Mask.of([history.secrets], ()), []
    for step in history.steps:
        writes += step.outcome.get("writes", [])
        ran = step.state is StepState.DONE and step.outcome.get("source") != "operator"
        if step.intent and (ran or step.doubts):
            status = "unknown" if step.doubts else "unverified" if "unverified" in step.outcome else "done"
            shown = {"args": mask.value(step.args), "result": mask.value(step.outcome.get("result"))}
            writes.append({"run_id": run.id, "tool": step.tool, **shown, "status": status})
    return writes


def _unreported_usage(parent: Run, step: int, child: Run) -> dict[str, Any]:
    """A failed child can be resumed, and then ends a second time."""
    if not (child.input_tokens or child.output_tokens) and child.cost_micros == 0:
        return {}
    earlier = parent.events.filter(type=Type.CHILD_ENDED, step=step).aggregate(*(Sum(name) for name in _USAGE))
    usage = {name: (getattr(child, name) or 0) - (earlier[f"{name}__sum"] or 0) for name in _USAGE}
    tokens = {name: min(usage[name], 2**31 - 1) for name in _USAGE[:2]}
    return {**tokens, "cost_micros": None if child.cost_micros is None else usage["cost_micros"]}
