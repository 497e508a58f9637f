"""The routes of `/actions`, `/runs` and `/signals`."""

import logging
import math
import string
import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, TypeVar, cast
from urllib.parse import quote

from sayso_client.actions import Action, Report
from sayso_client.calls import Call
from sayso_client.changes import ConfirmedMessages
from sayso_client.errors import Refused, SaysoError, Unavailable
from sayso_client.files import File, in_request
from sayso_client.plain import lossless, plain
from sayso_client.runs import ChatToken, Run, Signal, read
from sayso_client.streams import StreamEvent, follow
from sayso_client.threads import Message, Thread
from sayso_client.transport import Server, Wire

T = TypeVar("T")
log = logging.getLogger("sayso_client")
_POLL_SECONDS = 25
_OUTAGE_WHILE_WAITING = 20
"""In multiples of the client's patience. A wait of hours should outlast an upgrade of Sayso."""


class Api:
    def __init__(self, server: Server, wire: Wire, agent: str | None) -> None:
        self._server, self._wire, self._agent = server, wire, agent
        self._confirmed = ConfirmedMessages()

    async def propose(self, call: Call, claim_key: str | None = None) -> Action:
        """With a `claim_key`, an action that a policy allows comes back granted."""
        if self._agent is None:
            raise TypeError('To guard a call, name your agent when you make the client: Client(agent="support").')
        body = call.proposal() | {"agent": self._agent}
        if preview := await call.preview(call.args):
            body["preview"] = preview
        if claim_key:
            body |= {"claim_key": claim_key, "timeout": call.traits.timeout}
        messages = cast(list[Message], body.get("messages", []))
        answer = await self._proposed(call.thread.id, body, messages)
        action = Action.read(answer)
        call.thread.run = action.run
        if isinstance(messages_id := answer.get("messages_id"), str):  # An older server gives none.
            self._confirmed.remember(call.thread.id, messages_id, messages)
        return action

    async def _proposed(self, thread: str, body: dict[str, Any], messages: list[Message]) -> Any:
        """Send a proposal with only the changes to its messages, or else with all of them."""
        if changes := self._confirmed.changes(thread, messages):
            brief = {name: value for name, value in body.items() if name != "messages"} | {"message_changes": changes}
            try:
                return await self._server.request(self._wire, "/actions", brief)
            except Refused:  # The thread may have moved to a new run, or an older process may have answered.
                self._confirmed.forget(thread)
        return await self._server.request(self._wire, "/actions", body)

    async def wait(self, action_id: str, seconds: float | None = None) -> Action:
        """The action once it no longer waits, or as it is after `seconds`."""
        action = await self._poll(
            lambda held: self._about(action_id, f"?wait={held:.3f}&until=settled", held=held),
            lambda action: not action.waiting,
            seconds,
        )
        return replace(action, granted=False)

    async def claim(self, call: Call, action: Action, claim_key: str) -> Action:
        """Ask for the right to run it. If that is not granted, the action comes back as it now is."""
        body: dict[str, Any] = {"claim_key": claim_key, "timeout": call.traits.timeout}
        if preview := await call.preview(action.args):
            body |= {"preview": preview, "basis": preview.get("basis")}
        try:
            return await self._about(action.id, "/claim", body)
        except Refused as refusal:
            if refusal.status != 409:
                raise
        return await self.wait(action.id, 0)

    async def holds_claim(self, action_id: str, claim_key: str) -> bool:
        """Whether a claim that was granted still stands."""
        if (await self._about(action_id, "")).state != "claimed":
            return False
        try:
            return (await self._about(action_id, "/claim", {"claim_key": claim_key})).granted
        except Refused as refusal:
            if refusal.status != 409:
                raise
        return False

    async def report(self, action_id: str, claim_key: str, report: Report, *, once: bool = False) -> None:
        """Never raises, since the tool has run. If Sayso does not hear of it, the outcome becomes unknown."""
        path, body = f"/actions/{quote(action_id, safe='')}/result", vars(report) | {"claim_key": claim_key}
        try:
            try:
                await self._server.request(self._wire, path, body | {"result": plain(report.result)}, once=once)
            except Refused as refusal:
                if refusal.status not in (400, 413, 422):
                    raise
                stand_in = f"<not stored: {refusal.detail}>"
                brief = {"result": stand_in} if report.ok else {"result": None, "error": stand_in}
                await self._server.request(self._wire, path, body | brief, once=once)
        except SaysoError as error:
            log.warning("Action %s ran, but its outcome could not be reported. %s", action_id, error)

    async def withdraw(self, action_id: str) -> Action:
        """Take back an action that has not started, and its approval."""
        return await self._about(action_id, "/withdraw", {})

    async def finish(self, thread: Thread, output: Any = None) -> None:
        """End the thread's run now, rather than once it has gone idle."""
        if not isinstance(thread, Thread):
            raise TypeError("`finish` takes the thread that `with client.thread(id) as thread` gives, not its id.")
        if thread.run:
            path = f"/runs/{quote(thread.run, safe='')}/finish"
            await self._server.request(self._wire, path, {"output": plain(output)})

    async def start(
        self,
        agent: str,
        input: Any = None,
        *,
        context: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
        budget: dict[str, Any] | None = None,
        continues: str | None = None,
        files: Iterable[File | str | PathLike[str]] = (),
        if_waiting: Literal["queue", "interrupt"] = "queue",
        idempotency_key: str | None = None,
    ) -> Run:
        """Start a run of a hosted agent, and return it without waiting for it."""
        given = {"input": input, "context": context, "labels": labels, "budget": budget, "continues": continues}
        body = {"agent": agent} | {name: lossless(value, name) for name, value in given.items()}
        if if_waiting != "queue":  # An older server refuses the field.
            body["if_waiting"] = if_waiting
        if sent := in_request(files):
            body["files"] = sent
        return read(Run, await self._server.request(self._wire, "/runs", body, key=_header_key(idempotency_key)))

    async def run(self, id: str, *, wait: float | None = 0) -> Run:
        """Return the run once it has ended, or as it is after `wait` seconds. `None` waits without a limit."""
        if not (isinstance(id, str) and id.strip(". ")):
            raise TypeError(f"`run` takes the id of a run, as in client.run(started.id), and not {id!r:.80}.")

        async def fetch(held: float) -> Run:
            path = f"/runs/{quote(id, safe='')}?wait={held:.3f}&until=ended"
            return read(Run, await self._server.request(self._wire, path, held=held))

        return await self._poll(fetch, lambda run: run.ended, wait)

    async def cancel(self, id: str) -> Run:
        """Cancel a run, and return it. A requester may cancel their own, unless it is paused."""
        if not (isinstance(id, str) and id.strip(". ")):
            raise TypeError(f"`cancel` takes the id of a run, as in client.cancel(started.id), and not {id!r:.80}.")
        return read(Run, await self._server.request(self._wire, f"/runs/{quote(id, safe='')}/cancel", {}))

    async def signal(self, agent: str, key: str, data: Any = None, *, idempotency_key: str | None = None) -> Signal:
        """Send a signal to the runs of a hosted agent. Sayso keeps it for those that do not wait for it yet."""
        body = {"agent": agent, "key": key, "data": lossless(data, "data")}
        return read(Signal, await self._server.request(self._wire, "/signals", body, key=_header_key(idempotency_key)))

    async def chat_token(
        self,
        agent: str,
        *,
        context: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
        continues: str | None = None,
        seconds: float = 3600,
        budget: dict[str, Any] | None = None,
    ) -> ChatToken:
        """Ask for a token with which a customer's browser can hold one conversation with a hosted agent."""
        given = {"context": context, "labels": labels, "continues": continues, "seconds": seconds, "budget": budget}
        body = {"agent": agent} | {name: lossless(value, name) for name, value in given.items()}
        return read(ChatToken, await self._server.request(self._wire, "/chat-tokens", body))

    def stream(self, id: str, *, after: str | None = None) -> AsyncGenerator[StreamEvent, None]:
        """Yield the run's words, waits and end as they come, from its start or else `after` the event with this id."""
        if not (isinstance(id, str) and id.strip(". ")):
            raise TypeError(f"`stream` takes the id of a run, as in client.stream(started.id), and not {id!r:.80}.")
        if after and not (isinstance(after, str) and after.isascii() and after.isprintable()):
            raise TypeError(f"`after` takes the id of an event, as in after=event.id, and not {after!r:.80}.")
        path, outage = f"/runs/{quote(id, safe='')}/stream", self._server.patience * _OUTAGE_WHILE_WAITING
        return follow(self._server, self._wire, path, (after or "").strip(), outage)

    async def _poll(
        self, fetch: Callable[[float], Awaitable[T]], is_over: Callable[[T], bool], seconds: float | None
    ) -> T:
        """Repeat a long poll until its answer `is_over` or `seconds` have passed, and return the last answer."""
        heard = time.monotonic()
        deadline, pause = heard + (math.inf if seconds is None else seconds), 0.02
        while True:
            asked = time.monotonic()
            held = max(0, min(deadline - asked, _POLL_SECONDS))
            try:
                answer = await fetch(held)
            except Unavailable:
                if time.monotonic() >= min(deadline, heard + self._server.patience * _OUTAGE_WHILE_WAITING):
                    raise
            else:
                heard = time.monotonic()
                if is_over(answer) or heard >= deadline:
                    return answer
            # A server that cannot hold an answer gives it at once.
            await self._wire.sleep(max(0, min(asked + pause, deadline) - time.monotonic()))
            pause = min(pause * 1.5, 1)

    async def _about(self, action_id: str, rest: str, body: Any = None, held: float = 0) -> Action:
        path = f"/actions/{quote(action_id, safe='')}{rest}"
        action = Action.read(await self._server.request(self._wire, path, body, held=held))
        if action.id != action_id:
            raise Unavailable(f"Sayso was asked about action {action_id}, and answered about another.")
        return action


def _header_key(given: str | None) -> str:
    """Return the `Idempotency-Key` of one call: the caller's, escaped to fit a header, or else a new one."""
    if given is None:
        return uuid.uuid4().hex
    if not (key := str(given).strip()):  # Sayso would take it for no key, and so act on each repeat.
        raise ValueError("`idempotency_key` is empty. Pass the id of whatever caused this call, or leave it out.")
    return quote(key, safe=string.punctuation + " ")
