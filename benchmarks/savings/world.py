"""All that is outside the agent in one task: the recorded model, the airline and its ledger, and the faults."""

import random
from collections import Counter
from dataclasses import dataclass

from sayso import Retryable
from tests.support.recordings import is_write

MODEL_SECONDS, TOOL_SECONDS, TIMEOUT_SECONDS, RETRY_AFTER_SECONDS, DEADLINE_SECONDS = 1.5, 0.3, 5, 2, 600


class Crashed(Exception):
    """The agent's process died during a call."""


@dataclass(frozen=True)
class Reply:
    text: str
    call: tuple[str, dict] | None
    result: str | None


@dataclass(frozen=True)
class Played:
    seconds: float
    """Infinite if it was not finished."""
    model_calls: int
    tool_calls: int
    needed_calls: int
    """How many of both kinds it takes without faults."""
    repeated_writes: int


class World:
    """A call's fault depends only on the seed, its place and how often it was tried, so every agent meets the same."""

    def __init__(self, recording, rate, seed, spend):
        """`spend(seconds)` moves the agent's clock."""
        self.recording, self._rate, self._seed, self._spend = recording, rate, seed, spend
        calls = zip(recording.calls, recording.results, strict=True)
        self.replies = [
            Reply(message["content"], *(next(calls) if message.get("tool_calls") else (None, None)))
            for message in recording.messages
            if message["role"] == "assistant"
        ]
        self.crashed = False
        self._tries, self._ledger, self._results, self._place = Counter(), Counter(), {}, 0

    def reply(self, place):
        """What the model said at that place in the conversation."""
        self._place = place
        dice = self._dice("model")
        self._spend(MODEL_SECONDS)
        if dice.random() < self._rate:
            self._crash()
        return self.replies[place]

    def act(self, args, key):
        """The call that the model last asked for. Half of those that time out or crash have reached the airline."""
        reply, dice = self.replies[self._place], self._dice("tool")
        assert args == reply.call[1]
        fault = dice.choices(["limit", "timeout", "crash", None], [*[self._rate] * 3, 1 - 3 * self._rate])[0]
        self._spend(TIMEOUT_SECONDS if fault == "timeout" else TOOL_SECONDS)
        if fault == "limit":
            raise Retryable("Too many requests.", after=RETRY_AFTER_SECONDS)
        if fault is None or dice.random() < 0.5:
            self._ledger[self._place] += 1
            self._results[key] = reply.result
        if fault == "timeout":
            raise TimeoutError("The airline did not answer.")
        if fault == "crash":
            self._crash()
        return reply.result

    def look_up(self, key):
        """The result of the write with that reference, or None if none has landed. It never fails."""
        self._tries["look-up", self._place] += 1
        self._spend(TOOL_SECONDS)
        return self._results.get(key)

    def verdict(self, seconds):
        """`seconds` is None if the agent gave up."""
        finished = seconds is not None and seconds <= DEADLINE_SECONDS
        calls = {place: reply for place, reply in enumerate(self.replies) if reply.call}
        assert not finished or self._ledger.keys() == calls.keys(), "A finished task left out a call."
        # A write that the airline refused changed nothing, however often it was sent.
        writes = [p for p, reply in calls.items() if is_write(reply.call[0]) and not reply.result.startswith("Error")]
        model_calls = sum(count for (kind, _), count in self._tries.items() if kind == "model")
        return Played(
            seconds=seconds if finished else float("inf"),
            model_calls=model_calls,
            tool_calls=self._tries.total() - model_calls,
            needed_calls=len(self.replies) + len(calls),
            repeated_writes=sum(max(self._ledger[place] - 1, 0) for place in writes),
        )

    def _dice(self, kind):
        self._tries[kind, self._place] += 1
        return random.Random(
            repr((self._seed, self.recording.opening, kind, self._place, self._tries[kind, self._place]))
        )

    def _crash(self):
        self.crashed = True
        raise Crashed
