"""The forms on a run's page: pause, resume, cancel and send a signal."""

from collections import defaultdict
from dataclasses import dataclass, fields
from typing import Any

from django.http import QueryDict

from people.roles import Actor, Role
from runs import teams
from runs.control import operating
from runs.control.typed_values import typed_result
from runs.engine import cancelling, family
from runs.gate import Backends
from runs.journal import Journal, Record, Type
from runs.models import PublishedAgent, Run
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import Mask, mask_of
from runs.selectors.access import find_run
from runs.selectors.excerpts import Excerpt, Outline
from runs.selectors.listing import one_of
from runs.states import LIVE, Pause, State
from runs.views import signals
from runs.views.base import whole_number
from sayso import Budget
from sayso.exceptions import Conflict, Invalid
from sayso.numbers import read_count, read_number
from sayso.text import counted

_COUNTS = ("steps", "tool_calls", "tokens")
_CALLS_READ = 50


@dataclass(frozen=True)
class BudgetField:
    """One field of the resume form's budget."""

    name: str
    shown: str
    """The total that the form was drawn with. A field that still holds it grants nothing."""
    ancestor: Run | None = None
    """Whose budget it is, if not the run's own."""

    @property
    def key(self) -> str:
        return f"shared-{self.ancestor.id}-{self.name}" if self.ancestor else f"budget-{self.name}"


def operate(actor: Actor, run_id: str, posted: QueryDict, backends: Backends) -> str:
    """Do what the form asks, and return a sentence that says what was done."""
    action = one_of("action", posted.get("action", ""), [*operating.ACTIONS, "signal"])
    if action == "signal":
        return signals.send(actor, run_id, posted)
    if action == "cancel":
        operating.cancel(actor, run_id, backends)
        return "You cancelled the run."
    actor.require(Role.OPERATOR, f"{operating.verb(action)} a run")
    run = find_run(actor, run_id)
    if action == "afresh":
        seen = whole_number("pause", posted.get("pause", "")) or None
        operating.resume(actor, run.id, operating.ResumeOptions(afresh=True, seen_pause=seen), backends)
        return "You resumed the run with today's call."
    before = operating.stopped_by(run).count()
    if action == "pause":
        operating.pause(actor, run.id, backends)
    elif obstacle := operating.why_not_resumable(run):  # It matters more than any fault in the form.
        raise Conflict(obstacle)
    else:
        operating.resume(actor, run.id, _parse_resume_form(run, posted), backends)
    below = abs(operating.stopped_by(run).count() - before)
    return f"You {action}d the run" + (f" and {counted(below, 'run')} below it." if below > 0 else ".")


def form_context(actor: Actor, outline: Outline, mask: Mask, posted: QueryDict) -> dict[str, Any]:
    """Return what the forms need. Each is offered only where it will work, and keeps what was `posted` to it."""
    run = outline.run
    phase = "live" if run.state in LIVE else run.state
    if run.state in (State.COMPLETED, State.CANCELLED):
        return {"phase": phase}
    if not (actor.has(Role.OPERATOR) and teams.acts_on(actor, run)):
        can_cancel = cancelling.can_cancel(actor, run)
        return {"phase": f"{phase}-own" if can_cancel else phase, "can_cancel": can_cancel}
    obstacle, can_pause = operating.why_not_resumable(run), operating.can_pause(run)
    stops = outline.of_types([Type.PAUSED, Type.FAILED])
    context = {
        # An open page draws the forms afresh when this changes, and otherwise leaves them as they were filled in.
        "phase": f"{phase}-{stops[-1] if stops else 0}-{can_pause:d}{not obstacle:d}",
        "can_pause": can_pause,
        "can_cancel": True,
        "can_resume": not obstacle,
        "paused_ancestor": operating.paused_ancestor(run) if phase != "live" else None,
        "obstacle": obstacle if phase != "live" else None,
    }
    if obstacle:
        return context
    calls = _recent_calls(outline, mask)
    limits = _limits(run, calls)
    suppliable = [] if run.outside or phase == "live" else operating.steps_open_to_a_result(calls)[:_CALLS_READ]
    failed = calls.stop.step if calls.stop else None
    return context | {
        "pause": _mismatched_pause(run, stops, mask),
        "limits": [
            (each, posted.get(each.key, each.shown), posted.get(f"was-{each.key}", each.shown)) for each in limits
        ],
        "shared_limits": {each.name for each in limits if each.ancestor},
        "stopped_below": operating.stopped_by(run).count(),
        "suppliable": suppliable,
        "is_step_gone": posted.get("step", "") not in ("", *(str(step.number) for step in suppliable)),
        "failed_step": failed,
        "later_writes": [step for step in calls.steps[failed:] if step.intent or step.child] if failed else [],
    }


def _mismatched_pause(run: Run, stops: list[int], mask: Mask) -> Record | None:
    """Return the masked event that paused the run, if that says how its code and its journal differ."""
    if run.reason != Pause.CODE_CHANGED:
        return None
    return next((mask.record(each) for each in Journal(run).select(seq=stops[-1]) if "mismatch" in each.data), None)


def budget_of(run: Run, agent: PublishedAgent | None, granted: dict[str, Any]) -> dict[str, Any]:
    """Return the run's own limits. `granted` comes from an excerpt, which lacks the grants that a fork copied."""
    granted = family.granted_budgets([run])[run.id] if run.forked_from_id else granted
    return dict(agent.budget if agent else vars(Budget())) | granted


def _recent_calls(outline: Outline, mask: Mask) -> Excerpt:
    """Fold the latest turn, and the step that the run last failed at or was resumed from, with those that follow it."""
    last = outline.run.steps
    naming = outline.events.filter(NOT_ROUTINE, type__in=(Type.FAILED, Type.RESUMED), step__isnull=False)
    numbers = {last, *range(outline.replies[-1] if outline.replies else last, last)}
    for number in naming.reverse().values_list("step", flat=True)[:2]:
        numbers |= set(range(number or last, last + 1)[:_CALLS_READ])
    return Excerpt(outline, mask, numbers)


def _limits(run: Run, history: Excerpt) -> list[BudgetField]:
    """Return the ancestors' limits that the run spends from, and then its own."""
    ceilings = family.ceilings(run, history)
    shared = [(each, name) for each in ceilings for name in family.SHARED_LIMITS if getattr(each, name) is not None]
    own = budget_of(run, PublishedAgent.objects.filter(name=run.agent).first(), history.budget)
    wanted = {name for _, name in shared} | {name for name, total in own.items() if total is not None}
    wanted |= {name for name in family.SHARED_LIMITS if history.created.data.get("allowance", {}).get(name)}
    return [
        *(BudgetField(name, str(getattr(each, name)), each.run) for each, name in shared if not each.run.ended),
        *(
            BudgetField(name, _format_total(own.get(name)))
            for name in (each.name for each in fields(Budget))
            if name in wanted
        ),
    ]


def _format_total(total: float | None) -> str:
    return "" if total is None else str(total)


def _parse_resume_form(run: Run, posted: QueryDict) -> operating.ResumeOptions:
    calls = _recent_calls(Outline(run), mask_of(run))
    # The form may be older than the run's limits, so it is read for every limit that it can have had.
    known = [BudgetField(each.name, "") for each in fields(Budget)]
    known += [BudgetField(name, "", each) for each in family.ancestors(run) for name in family.SHARED_LIMITS]
    own: dict[str, Any] = {}
    shared: dict[str, dict[str, Any]] = defaultdict(dict)
    for limit in {each.key: each for each in (*known, *_limits(run, calls)) if each.key in posted}.values():
        typed, shown = posted.get(limit.key, "").strip(), posted.get(f"was-{limit.key}", limit.shown)
        if typed != shown and _format_total(total := _parse_total(limit.name, typed)) != shown:
            (shared[limit.ancestor.id] if limit.ancestor else own)[limit.name] = total
    return operating.ResumeOptions(own, posted.get("note", ""), _supplied(run, calls, posted), shared)


def _parse_total(name: str, typed: str) -> float | None:
    """Read a limit as someone typed it. An empty field is no limit."""
    what = name.replace("_", " ").capitalize()
    if not typed and name == "steps":
        raise Invalid("Steps: every run has a limit on its steps, so write a number.")
    if not typed:
        return None
    if name in _COUNTS:
        return read_count(typed, what=what)
    total = read_number(typed, currency="USD" if name == "cost" else "", what=what)
    return int(total) if total == int(total) else float(total)


def _supplied(run: Run, calls: Excerpt, posted: QueryDict) -> operating.SuppliedResult | None:
    if not (text := posted.get("result", "").strip()):
        return None
    number = whole_number("step", posted.get("step", "")) or None
    step = operating.step_to_supply(calls, number)
    return operating.SuppliedResult(typed_result(run.agent, step.tool, text), step.number)
