"""Notices a model that goes round in circles, long before its budget would."""

from runs.history import History
from runs.states import StepKind
from sayso import codec

# For each length of cycle in turns, how many rounds of it make a loop.
_ROUNDS = {1: 4, 2: 3, 3: 3, 4: 3}
_LOOK_BACK = max(length * rounds for length, rounds in _ROUNDS.items())


def loop_in(history: History) -> str | None:
    """A description of the loop that the latest turns form. Polling whose result changes is none."""
    turns: list[tuple[bytes, list[str]]] = []
    for step in reversed(history.steps):
        if step.number <= history.resumed_after or len(turns) == _LOOK_BACK:
            break
        if step.kind is StepKind.MODEL and step.settled:
            calls = history.calls_of(step)
            seen = [[c.asked_tool, c.asked, c.state, c.outcome.get("result"), c.outcome.get("error")] for c in calls]
            turns.append((codec.fingerprint(seen), [call.label or "an unknown tool" for call in calls]))
    for length, rounds in _ROUNDS.items():
        cycle = turns[:length]
        names = ", ".join(name for _, called in reversed(cycle) for name in called)
        if names and len(turns) >= length * rounds and turns[: length * rounds] == cycle * rounds:
            return f"The model has called {names} {rounds} times in a row, with the same arguments and results."
    return None
