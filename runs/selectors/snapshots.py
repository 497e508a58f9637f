"""The state of a run just before one of its steps, as people may see it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import attrgetter
from typing import Any

from django.db.models import Q

from people.roles import Actor
from runs.conversations import earlier_runs
from runs.history import History
from runs.journal import Journal, Record, Type
from runs.journal.summary import summarise
from runs.journal.swap import EVENT_COLUMNS
from runs.llm.transcript import Message
from runs.llm.window import Window
from runs.models import AgentVersion, Event, Run
from runs.models.journal import NOT_ROUTINE, PLAN_OR_NOTE
from runs.redaction.masking import Mask, mask_of
from runs.selectors.excerpts import BLANK, Outline, SparseHistory
from runs.states import StepKind
from sayso.exceptions import NotFound

_OF_WORKERS = (Type.CLAIMED, Type.PARKED, Type.RELEASED)


@dataclass(frozen=True)
class BudgetUse:
    """One limit of a budget, and how much of it is used."""

    name: str
    """A field of `Budget`."""
    used: float | None
    """None for a cost that is not known."""
    limit: float

    @property
    def left(self) -> float | None:
        return None if self.used is None else max(0, self.limit - self.used)


@dataclass(frozen=True)
class Snapshot:
    """The state of a run just before one of its steps."""

    number: int
    messages: list[Message]
    """What the model was shown for the reply that is this step, or that asked for it. Empty for a workflow."""
    is_trimmed: bool
    plan: list[dict[str, str]]
    scratchpad: dict[str, Any]
    budget: list[BudgetUse]
    approvals: list[str]
    """The ids of those that were pending at any time during the step."""
    version: str
    model: str
    instructions: str
    """The prompt, or a workflow's source."""
    earlier_agents: list[str]
    """Those whose turns the messages quote. They may have gone to another team since."""

    def shown_to(self, actor: Actor) -> "Snapshot":
        """Return it as this person may see it. An agent's code is not for those who see only some of its runs."""
        if set(self.earlier_agents) & set(actor.closed_agents):
            return replace(self, messages=[], instructions="")
        return self if actor.sees_every_run else replace(self, instructions="")


def state_at(run: Run, number: int, *, with_messages: bool = True) -> Snapshot:
    """Return the run's state just before step `number`. `number` may be one past the last step, for the state now.

    Only its messages need the conversation's earlier turns to be read.
    """
    if not 1 <= number <= run.steps + 1:
        raise NotFound(f"This run has no step {number}.")
    mask = mask_of(run)
    unmasked = _events_behind(Outline(run), number)
    records = list(map(mask.record, unmasked))
    whole = SparseHistory(records)
    step = whole.step(number)
    is_copy = bool(step and step.ending and step.ending.copied)
    if is_copy and run.forked_from and not run.forked_from.erased_at:  # A fork may have another input and prompt.
        return state_at(run.forked_from, number, with_messages=with_messages)
    own = {} if is_copy else whole.fork
    before = _before(records, number)
    history = SparseHistory(before)
    reply = whole.steps[step.proposed_in - 1] if step else None
    claim = next((each.data for each in reversed(before) if each.type is Type.CLAIMED), None)
    version = AgentVersion.objects.filter(agent=run.agent, version=claim["version"] if claim else "").first()
    messages: list[Message] = []
    earlier = earlier_runs(run) if with_messages else []
    left_out = reply.outcome.get("left_out", 0) if reply else 0
    is_model = whole.steps[0].kind is StepKind.MODEL if whole.steps else version and version.models_used
    if is_model and with_messages:
        seen = History(_before(records, reply.number, reply.ending)) if reply else history
        if reply and reply.ending:  # A note that came during the call was not in its prompt.
            seen.notes[0] = seen.notes.get(0, [])[: reply.outcome.get("notes_read", 0)]
        size = reply.outcome.get("window") if reply else None
        messages = Window(_histories(earlier, mask), seen, size, left_out).recorded_view().messages
    models = [
        reply.outcome.get("model") if reply else None,
        own.get("model"),
        *(version.models_used if version else []),
    ]
    ends = step.ending.seq if step and step.ending else run.head_seq
    opened = [each for each in records if each.type is Type.OPENED and each.seq <= ends]
    closed = {each.approval for each in before if each.type is Type.CLOSED}
    given = [
        each.data["instructions"]
        for each in unmasked
        if claim
        and "instructions" in each.data
        and each.data["instructions_version"] == claim["version"]
        and (each.step or 0) <= number
    ]
    return Snapshot(
        number=number,
        messages=messages,
        is_trimmed=bool(left_out),
        plan=history.plan,
        scratchpad=history.scratchpad,
        budget=_budget_uses(before, history, number, (claim["budget"] if claim else {}) | history.budget),
        approvals=[each.approval for each in opened if each.approval not in closed],
        version=claim["version"] if claim else "",
        model=next(filter(None, models), ""),
        instructions=own.get("instructions", mask.value(given[-1] if given else version.text if version else "")),
        earlier_agents=[turn.agent for turn in earlier if messages],
    )


def _events_behind(outline: Outline, number: int) -> list[Record]:
    """Return the events behind the state at a step.

    A model is shown every call, but a workflow's plain ones only count.
    """
    journal, events = Journal(outline.run), outline.events.order_by()
    if outline.replies:
        return journal.read()
    # The event before a recovery says how long the lost worker had been active.
    notable = NOT_ROUTINE | PLAN_OR_NOTE | Q(seq__in=[seq - 1 for seq in outline.recoveries])
    found = dict(events.filter(notable).values_list("seq", "step"))
    steps = {number - 1, number, *filter(None, found.values())}
    records = journal.select(seq__in=[seq for seq, step in found.items() if step is None])
    records += journal.select(step__in=steps, seq__lte=outline.run.head_seq)
    return sorted(records, key=attrgetter("seq"))


def _histories(turns: list[Run], mask: Mask) -> list[History]:
    """Read the masked histories of one conversation's turns in one query."""
    journals, records = {turn.id: Journal(turn) for turn in turns}, defaultdict(list)
    events = Event.objects.filter(run__in=journals).exclude(type__in=_OF_WORKERS).order_by("run", "seq")
    for run_id, *columns, payload, _ in events.values_list("run", *EVENT_COLUMNS):
        records[run_id].append(mask.record(journals[run_id].decode(columns, bytes(payload))))
    return [History(records[turn.id]) for turn in turns]


def _before(records: list[Record], number: int, ending: Record | None = None) -> list[Record]:
    """Return the events before `ending`, or else before the step's first event once the earlier steps have ended."""
    if ending:
        return [each for each in records if each.seq < ending.seq]
    earlier = max(
        (
            each.seq
            for each in records
            if each.step is not None and each.step < number and each.type is not Type.COMMENTED
        ),
        default=1,
    )
    return list(takewhile(lambda each: each.seq <= earlier or (each.step or 0) < number, records))


def _budget_uses(records: list[Record], history: History, number: int, limits: dict[str, Any]) -> list[BudgetUse]:
    run = Run(updated_at=history.created.at)
    for record in records:
        summarise(run, record, record.at)
    counted = [step for step in history.steps[: number - 1] if not (step.first and step.first.data.get("free"))]
    used = {
        "steps": sum(not (step.first and step.first.type is Type.BATCHED) for step in counted),
        "tool_calls": sum(step.kind is StepKind.TOOL or step is BLANK for step in counted),
        "tokens": run.input_tokens + run.output_tokens,
        "cost": run.cost,
        "active_seconds": run.active_ms / 1000,
        "deadline_seconds": max(0, (records[-1].at - history.created.at).total_seconds()),
    }
    return [BudgetUse(name, spent, limits[name]) for name, spent in used.items() if limits.get(name) is not None]
