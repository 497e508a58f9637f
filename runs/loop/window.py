"""Trims a long conversation for the model. The journal keeps all of it.

Once the messages pass the agent's `window`, the oldest are left out until three quarters of it are filled, so that the
prompt's start, which providers cache, changes seldom. A reply goes together with its results. The conversation's first
request, this run's request, operators' notes and the latest turn always stay. A notice takes the place of the rest.
"""

from dataclasses import dataclass

from runs.history import History
from runs.loop import transcript
from runs.loop.transcript import Message, Said, Told
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso import codec

_BYTES_PER_TOKEN = 4
_WRITES_LISTED = 20
_LISTED_CHARACTERS = 500


def tokens_in(value: object) -> int:
    return len(codec.encode(value)) // _BYTES_PER_TOKEN


def _listed(write: dict[str, object]) -> dict[str, object]:
    """A write in the notice, which must not bring back what was left out to save room."""
    text = codec.as_text(write["args"])
    args = write["args"] if len(text) <= _LISTED_CHARACTERS else f"{text[:_LISTED_CHARACTERS]}…"
    return {"tool": write["tool"], "args": args}


@dataclass(frozen=True)
class View:
    messages: list[Message]
    left_out: int
    """Where in the whole conversation the messages that follow the notice begin; 0 if nothing is left out."""
    tokens: int


class Window:
    """Follows a run as it grows, so that a step costs the same however many came before it."""

    def __init__(self, earlier: list[Message], history: History) -> None:
        self._history, self._request = history, len(earlier)
        self._messages: list[Message] = []
        self._totals = [0]
        self._writes: list[dict[str, object]] = []
        self._next = 1
        self._add([*earlier, Said(codec.as_text(history.input))])

    def view(self, window: int | None, left_out: int) -> View:
        """With no `window`, exactly what was shown when `left_out` was recorded. It may only grow."""
        latest = self._catch_up(left_out)
        size = tokens_in(latest)
        if window and self._tokens_from(left_out) + size > window:
            while left_out < len(self._messages) and (
                self._tokens_from(left_out) + size > window * 0.75 or isinstance(self._messages[left_out], Told)
            ):
                left_out += 1
        requests = [self._messages[index] for index in sorted({0, self._request}) if index < left_out]
        if left_out == len(requests):
            return View([*self._messages, *latest], 0, self._tokens_from(0) + size)
        kept = [*requests, Said(self._notice(left_out - len(requests)))]
        size += tokens_in(kept) + self._tokens_from(left_out)
        return View([*kept, *self._messages[left_out:], *latest], left_out, size)

    def _catch_up(self, left_out: int) -> list[Message]:
        """Takes in the turns that are over for good, and gives the latest, in which an operator may supply a result."""
        history, latest = self._history, list[Message]()
        while (reply := history.step(self._next)) and reply.kind is StepKind.MODEL and reply.state is StepState.DONE:
            calls = history.calls_of(reply)
            following = history.step(reply.number + len(calls) + 1)
            if not (following and following.state is StepState.DONE):
                latest = list(transcript.turn(history, reply))
                break
            self._take_in(reply, left_out)
            for call in calls:
                own = [{"tool": call.tool, "args": call.args}] if call.intent and call.state is StepState.DONE else []
                self._writes += call.outcome.get("writes", own)
            self._next = following.number
        return [*latest, *transcript.notes(history, 0)]

    def _take_in(self, reply: Step, left_out: int) -> None:
        """What was left out never comes back, so a resumed run only counts those messages."""
        outline = list(transcript.turn(self._history, reply, with_results=False))
        if len(self._messages) + len(outline) <= left_out:
            self._messages += outline
            self._totals += self._totals[-1:] * len(outline)
        else:
            self._add(list(transcript.turn(self._history, reply)))

    def _add(self, messages: list[Message]) -> None:
        for message in messages:
            self._messages.append(message)
            self._totals.append(self._totals[-1] + tokens_in(message))

    def _tokens_from(self, index: int) -> int:
        return self._totals[-1] - self._totals[min(index, len(self._messages))]

    def _notice(self, count: int) -> str:
        history = self._history
        kept = {
            "writes_done_in_this_run": len(self._writes),
            "latest_writes": [_listed(write) for write in self._writes[-_WRITES_LISTED:]],
            "your_plan": history.plan,
            "your_notes": history.scratchpad,
            "operators_notes": [
                note.text for step in history.notes if step for note in transcript.notes(history, step)
            ],
        }
        facts = codec.as_text({name: value for name, value in kept.items() if value})
        return f"Sayso has left out {count:,} earlier messages to save room. Do not repeat what they did. Kept: {facts}"
