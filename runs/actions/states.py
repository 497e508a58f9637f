"""What an outside agent is told of a step."""

from enum import StrEnum

from runs.control import holds
from runs.engine.writer import Writer
from runs.states import LIVE, StepState
from runs.steps import Step


class ActionState(StrEnum):
    PENDING = "pending"  # For a person, a hold or an operator who paused its thread.
    ALLOWED = "allowed"  # It may be claimed, which checks everything again.
    DENIED = "denied"
    WITHDRAWN = "withdrawn"  # By its agent, or by the end of its thread.
    CLAIMED = "claimed"
    DONE = "done"
    FAILED = "failed"  # Nothing happened.
    UNKNOWN = "unknown"


_STATES = {
    StepState.RUNNING: ActionState.CLAIMED,
    StepState.UNKNOWN: ActionState.UNKNOWN,
    StepState.DONE: ActionState.DONE,
    StepState.FAILED: ActionState.FAILED,
    StepState.REJECTED: ActionState.DENIED,
}


def state_of(writer: Writer, step: Step) -> ActionState:
    if step.state in _STATES and step.outcome.get("cause") != "withdrawn":
        return _STATES[step.state]
    if step.settled or writer.run.ended:
        return ActionState.WITHDRAWN
    return ActionState.ALLOWED if step.allowed and may_go_on(writer, step) else ActionState.PENDING


def may_go_on(writer: Writer, step: Step) -> bool:
    return writer.run.state in LIVE and not hold_on(writer, step)


def hold_on(writer: Writer, step: Step) -> str:
    return holds.stopping(writer.journal.authority, writer.run.agent, step.tool) or ""
