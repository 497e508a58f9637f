"""Notices a model that goes round in circles, long before its budget would."""

from collections.abc import Mapping

from runs.history import History
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso import Tool, codec
from sayso.tools import Effect

# For each length of cycle in turns, how many rounds of it make a loop.
_ROUNDS = {1: 4, 2: 3, 3: 3, 4: 3}
_LOOK_BACK = max(length * rounds for length, rounds in _ROUNDS.items())


def loop_in(history: History, tools: Mapping[str, Tool]) -> str | None:
    """Describe the loop that the latest turns form, if they do. Calls whose results change are no loop."""
    prints: list[bytes] = []
    turns: list[list[Step]] = []
    for step in reversed(history.steps):
        if step.number <= history.resumed_after or len(turns) == _LOOK_BACK:
            break
        if step.kind is StepKind.MODEL and step.settled:
            calls = history.calls_of(step)
            seen = [[c.asked_tool, c.asked, c.state, c.outcome.get("result"), c.outcome.get("error")] for c in calls]
            prints.append(codec.fingerprint(seen))
            turns.append(calls)
    for length, rounds in _ROUNDS.items():
        cycle = [call for turn in reversed(turns[:length]) for call in turn]
        if not cycle or len(turns) < length * rounds or prints[: length * rounds] != prints[:length] * rounds:
            continue
        only_reads = all(call.effect == Effect.READ and call.state is StepState.DONE for call in cycle)
        if only_reads and any((tool := tools.get(call.asked_tool)) and tool.polls for call in cycle):
            return None
        names = ", ".join(call.label or "an unknown tool" for call in cycle)
        advice = " If it is waiting for something to change, give the tool polls=True." if only_reads else ""
        return f"The model has called {names} {rounds} times in a row, with the same arguments and results.{advice}"
    return None
