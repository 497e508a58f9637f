"""Turns the stream of a thread's last turn into AG-UI's events."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from functools import partial

from ag_ui import core

from runs.ag_ui import messages
from runs.ag_ui.threads import Thread
from runs.chat.turns import Turn, shown_output
from runs.models import Run
from runs.states import State
from runs.streaming.events import Ended, Reset, Text, Waiting
from runs.streaming.following import follow
from runs.streaming.watching import in_database
from sayso.exceptions import Misconfigured, Refusal, Tampered

WAITING = "sayso.waiting"
"""The name of the custom event that says what the turn waits for."""


class Answer:
    """The events that answer one request. It keeps nothing of the request's files, since it may be open for days."""

    def __init__(self, asked: messages.AgUiIn, thread: Thread, turns: Sequence[Turn]) -> None:
        self._thread, self._thread_id, self._run_id = thread, asked.thread_id, asked.run_id
        self._knows_outcomes = asked.protocol_version is not None
        self._run = turns[-1].status.run if turns else None
        self._earlier = messages.corrected(asked.messages, turns)
        self._had = [each.id for each in asked.messages]
        self._is_in_line = not all(turn.status.run.ended for turn in turns[:-1])
        self._replies: dict[str, list[str]] = {}
        """The deltas of each message that has been sent and not taken back."""
        self._open = ""

    async def frames(self) -> AsyncGenerator[bytes]:
        """Yield the answer as server-sent events."""
        yield _frames(*self._begin())
        if not (run := self._run):
            yield _frames(core.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id))
            return
        try:
            async with aclosing(self._follow(run)) as events:
                async for each in events:
                    yield _frames(*each)
        except (Tampered, Misconfigured):
            yield _frames(*self._fail("unavailable", "This conversation cannot be read just now."))
        except Refusal as refusal:
            yield _frames(*self._fail("refused", str(refusal)))

    async def _follow(self, run: Run) -> AsyncGenerator[Iterator[core.BaseEvent]]:
        async with aclosing(follow(run.id, check=partial(self._thread.check, run))) as events:
            async for event in events:
                if self._is_in_line and not isinstance(event, Waiting):
                    yield await self._catch_up(run)
                match await self._thread.shown(run, event):
                    case Text(step=step, delta=delta):
                        yield self._say(messages.reply_id(run.id, step), delta)
                    case Reset(step=step):
                        yield self._take_back(messages.reply_id(run.id, step))
                    case Waiting(kind=State.PAUSED):
                        yield self._fail("paused", "This conversation is paused until someone has looked at it.")
                        return
                    case Waiting(kind=kind):
                        yield self._wait(kind)
                    case Ended() as ended:
                        if not self._replies and (words := await in_database(shown_output, run)):
                            yield self._say(messages.reply_id(run.id, None), words)
                        yield self._finish(ended)

    def _begin(self) -> Iterator[core.BaseEvent]:
        yield core.RunStartedEvent(
            thread_id=self._thread_id, run_id=self._run_id, protocol_version=core.PROTOCOL_VERSION
        )
        yield from self._put_right()

    async def _catch_up(self, run: Run) -> Iterator[core.BaseEvent]:
        """Add the replies of the turns that this one has waited in line behind."""
        turns = [turn for turn in await in_database(self._thread.read) if turn.status.run.id <= run.id]
        self._earlier, self._is_in_line = messages.corrected(self._earlier, turns), False
        return self._put_right()

    def _put_right(self) -> Iterator[core.BaseEvent]:
        """A client keeps its messages in their order and adds others last, so it must first lose those after a gap."""
        wanted = [each.id for each in self._earlier]
        kept, self._had = list(filter(set(wanted).__contains__, self._had)), wanted
        gaps = [index for index, (has, should) in enumerate(zip(kept, wanted, strict=False)) if has != should]
        if gaps:
            yield core.MessagesSnapshotEvent(messages=self._earlier[: gaps[0]])
        yield self._snapshot()

    def _snapshot(self) -> core.MessagesSnapshotEvent:
        replies = [core.AssistantMessage(id=id, content="".join(deltas)) for id, deltas in self._replies.items()]
        return core.MessagesSnapshotEvent(messages=[*self._earlier, *replies])

    def _say(self, id: str, delta: str) -> Iterator[core.BaseEvent]:
        if id != self._open:
            yield from self._close()
            self._open = id
            yield core.TextMessageStartEvent(message_id=id, role="assistant")
        self._replies.setdefault(id, []).append(delta)
        yield core.TextMessageContentEvent(message_id=id, delta=delta)

    def _close(self) -> Iterator[core.BaseEvent]:
        if id := self._open:
            self._open = ""
            yield core.TextMessageEndEvent(message_id=id)

    def _take_back(self, id: str) -> Iterator[core.BaseEvent]:
        """The protocol cannot unsay a message, except by a snapshot that lacks it."""
        yield from self._close()
        self._replies.pop(id, None)
        yield self._snapshot()

    def _wait(self, kind: str) -> Iterator[core.BaseEvent]:
        """A wait is never one of the protocol's interrupts, which would ask the front end for the decision."""
        yield from self._close()
        yield core.CustomEvent(name=WAITING, value={"kind": kind})

    def _fail(self, code: str, message: str) -> Iterator[core.BaseEvent]:
        yield from self._close()
        yield core.RunErrorEvent(code=code, message=message)

    def _finish(self, ended: Ended) -> Iterator[core.BaseEvent]:
        if ended.state == State.FAILED:  # The cause is for operators, and can quote a tool or a provider.
            yield from self._fail("failed", "The agent could not finish its answer.")
            return
        yield from self._close()
        # A client from before version 1.0 of the protocol may refuse an outcome that it does not know.
        is_cancelled = ended.state == State.CANCELLED and self._knows_outcomes
        outcome = core.RunFinishedCancelledOutcome() if is_cancelled else None
        yield core.RunFinishedEvent(
            thread_id=self._thread_id, run_id=self._run_id, result=ended.output, outcome=outcome
        )


def farewell() -> bytes:
    """Return what a server that stops says last. Without it, a client would take the answer to be complete."""
    message = "The connection was closed before the answer was complete. Send the request again to get the rest."
    return _frames(core.RunErrorEvent(code="disconnected", message=message))


def _frames(*events: core.BaseEvent) -> bytes:
    return "".join(f"data: {messages.as_json(each)}\n\n" for each in events).encode()
