"""The state of a run just before one of its steps, as people may see it."""

from dataclasses import dataclass, replace
from typing import Any

from people.refusals import NotFound
from people.roles import Actor, Role
from runs.history import History
from runs.journal import Record, Type
from runs.journal.summary import summarise
from runs.loop import transcript
from runs.loop.transcript import Message
from runs.loop.window import Window
from runs.masking import mask_of, shown_records
from runs.models import AgentVersion, Run
from runs.states import StepKind


@dataclass(frozen=True)
class Allowance:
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
    number: int
    messages: list[Message]
    """What the model was shown for the reply that is this step, or that asked for it. Empty for a workflow."""
    is_trimmed: bool
    plan: list[dict[str, str]]
    scratchpad: dict[str, Any]
    budget: list[Allowance]
    approvals: list[str]
    """The ids of those that were pending at any time during the step."""
    version: str
    model: str
    instructions: str
    """The prompt, or a workflow's source."""

    def shown_to(self, actor: Actor) -> "Snapshot":
        """An agent's code is not for those who see only some of its runs."""
        return self if actor.has(Role.VIEWER, Role.OPERATOR) else replace(self, instructions="")


def state_at(run: Run, number: int) -> Snapshot:
    """`number` may be one past the last step, for the state now."""
    records = shown_records(run)
    whole = History(records)
    if not 1 <= number <= len(whole.steps) + 1:
        raise NotFound(f"This run has no step {number}.")
    step = whole.step(number)
    is_copy = bool(step and step.ending and step.ending.copied)
    if is_copy and run.forked_from and not run.forked_from.erased_at:  # A fork may have another input and prompt.
        return state_at(run.forked_from, number)
    own = {} if is_copy else whole.fork
    before = _before(records, number)
    history = History(before)
    reply = whole.steps[step.turn - 1] if step else None
    claim = next((each.data for each in reversed(before) if each.type is Type.CLAIMED), {})
    version = AgentVersion.objects.filter(agent=run.agent, version=claim.get("version", "")).first()
    messages: list[Message] = []
    left_out = reply.outcome.get("left_out", 0) if reply else 0
    if whole.steps[0].kind is StepKind.MODEL if whole.steps else version and version.models_used:
        seen = History(_before(records, reply.number, reply.ending)) if reply else history
        if reply and reply.ending:  # A note that came during the call was not in its prompt.
            seen.notes[0] = seen.notes.get(0, [])[: reply.outcome.get("notes_read", 0)]
        earlier = transcript.earlier_messages(run, seen, lambda each: History(shown_records(each)))
        messages = Window(earlier, seen).view(None, left_out).messages
    models = [
        reply.outcome.get("model") if reply else None,
        own.get("model"),
        *(version.models_used if version else []),
    ]
    ends = step.ending.seq if step and step.ending else len(records)
    closed = {each.approval for each in before if each.type is Type.CLOSED}
    return Snapshot(
        number=number,
        messages=messages,
        is_trimmed=bool(left_out),
        plan=history.plan,
        scratchpad=history.scratchpad,
        budget=_allowances(before, history, number, claim.get("budget", {}) | history.budget),
        approvals=[
            each.approval for each in records[:ends] if each.type is Type.OPENED and each.approval not in closed
        ],
        version=claim.get("version", ""),
        model=next(filter(None, models), ""),
        instructions=own.get("instructions", mask_of(run).value(version.text) if version else ""),
    )


def _before(records: list[Record], number: int, ending: Record | None = None) -> list[Record]:
    """Up to `ending`, or else up to the step's own first event once the steps before it have ended."""
    if ending:
        return records[: ending.seq - 1]
    earlier = max(
        (
            each.seq
            for each in records
            if each.step is not None and each.step < number and each.type is not Type.COMMENTED
        ),
        default=1,
    )
    own = next((each.seq for each in records[earlier:] if (each.step or 0) >= number), len(records) + 1)
    return records[: own - 1]


def _allowances(records: list[Record], history: History, number: int, limits: dict[str, Any]) -> list[Allowance]:
    run = Run(updated_at=history.created.at)
    for record in records:
        summarise(run, record, record.at)
    counted = [step for step in history.steps[: number - 1] if not (step.first and step.first.data.get("free"))]
    used = {
        "steps": len(counted),
        "tool_calls": sum(step.kind is StepKind.TOOL for step in counted),
        "tokens": run.input_tokens + run.output_tokens,
        "cost": run.cost,
        "active_seconds": run.active_ms / 1000,
        "deadline_seconds": max(0, (records[-1].at - history.created.at).total_seconds()),
    }
    return [Allowance(name, spent, limits[name]) for name, spent in used.items() if limits.get(name) is not None]
