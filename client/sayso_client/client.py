"""The connection to Sayso."""

import os
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from typing import Any, Literal, TypeVar, cast, overload

import httpx

from sayso_client.actions import Action
from sayso_client.api import Api
from sayso_client.calls import Effect, Previewer, Traits
from sayso_client.files import File
from sayso_client.plain import plain
from sayso_client.runs import ChatToken, Run, Signal
from sayso_client.streams import StreamEvent, iterate_now
from sayso_client.threads import Message, Thread
from sayso_client.transport import AsyncWire, BlockingWire, Server, run_now

F = TypeVar("F", bound=Callable[..., Any])


class Client:
    """Serves plain and async code, on any number of threads. `client.aio` has each request as a method to await.

    `url` and `token` default to `SAYSO_URL` and `SAYSO_TOKEN`. A request is retried for `patience` seconds. `agent` is
    the name under which guarded calls are made, so a program that only starts runs and sends signals needs none.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, agent: str | None = None, patience: float = 30
    ) -> None:
        server = Server(_address(url), _token(token), patience)
        self._blocking_wire, self._async_wire = BlockingWire(), AsyncWire()
        self.blocking, self.aio = Api(server, self._blocking_wire, agent), Api(server, self._async_wire, agent)
        self.own_thread = Thread(uuid.uuid4().hex)
        self._thread: ContextVar[Thread | None] = ContextVar("sayso_thread", default=None)

    @overload
    def guard(self, function: F) -> F: ...

    @overload
    def guard(
        self,
        *,
        effect: Effect = ...,
        name: str | None = ...,
        preview: Previewer | None = ...,
        wait: float | None = ...,
        timeout: float = ...,
        key: Callable[[dict[str, Any]], str] | None = ...,
        reversible: bool = ...,
        untrusted: bool = ...,
        secret: Sequence[str] = ...,
        ignore: Collection[str] = ...,
    ) -> Callable[[F], F]: ...

    def guard(
        self,
        function: Callable[..., Any] | None = None,
        *,
        name: str | None = None,
        wait: float | None = None,
        key: Callable[[dict[str, Any]], str] | None = None,
        ignore: Collection[str] = (),
        **traits: Any,
    ) -> Any:
        """Make a function ask Sayso, wait, run with the approved arguments and report.

        After `wait` seconds without a decision the call raises `Pending`. `key` names a call within its thread.
        Arguments in `ignore`, such as a database session, are passed on and not shown. The rest are `Traits`.
        """
        from sayso_client.guarding import Guard

        checked = Traits(**traits)

        def decorate(function: F) -> F:
            if not callable(function):
                raise TypeError('`guard` takes its options by name, as in @client.guard(effect="read").')
            return cast(
                F, Guard(self, function, name=name, traits=checked, wait=wait, key=key, ignore=ignore).wrapper()
            )

        return decorate if function is None else decorate(function)

    @contextmanager
    def thread(
        self,
        id: str,
        *,
        step: str = "",
        context: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
        messages: Iterable[Message] = (),
    ) -> Iterator[Thread]:
        """Calls in the block belong to this thread.

        A block with the same `id` and `step` is a repeat: its writes meet the actions that they proposed before.
        """
        thread = Thread(str(id), str(step), plain(context) if context else None, labels, list(messages))
        token = self._thread.set(thread)
        try:
            yield thread
        finally:
            self._thread.reset(token)

    def current_thread(self, fallback: object = None) -> Thread:
        """That of the enclosing block, or else the one that a framework names, or else this client's own."""
        return self._thread.get() or (Thread(str(fallback)) if fallback else self.own_thread)

    def wait(self, action_id: str, seconds: float | None = None) -> Action:
        """The action once it no longer waits, or as it is after `seconds`."""
        return run_now(self.blocking.wait(action_id, seconds))

    def withdraw(self, action_id: str) -> Action:
        """Take back an action that has not started, and its approval."""
        return run_now(self.blocking.withdraw(action_id))

    def finish(self, thread: Thread, output: Any = None) -> None:
        """End the thread's run now, rather than once it has gone idle."""
        run_now(self.blocking.finish(thread, output))

    def start(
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
        """Start a run of a hosted agent, and return it without waiting for it.

        Calls with the same `idempotency_key` give the same run. Without one, each call starts one run.
        """
        return run_now(
            self.blocking.start(
                agent,
                input,
                context=context,
                labels=labels,
                budget=budget,
                continues=continues,
                files=files,
                if_waiting=if_waiting,
                idempotency_key=idempotency_key,
            )
        )

    def run(self, id: str, *, wait: float | None = 0) -> Run:
        """Return the run once it has ended, or as it is after `wait` seconds. `None` waits without a limit."""
        return run_now(self.blocking.run(id, wait=wait))

    def cancel(self, id: str) -> Run:
        """Cancel a run, and return it. A requester may cancel their own, unless it is paused."""
        return run_now(self.blocking.cancel(id))

    def signal(self, agent: str, key: str, data: Any = None, *, idempotency_key: str | None = None) -> Signal:
        """Send a signal to the runs of a hosted agent. Sayso keeps it for those that do not wait for it yet.

        Calls with the same `idempotency_key`, such as the id of a webhook's event, count as one signal.
        """
        return run_now(self.blocking.signal(agent, key, data, idempotency_key=idempotency_key))

    def chat_token(
        self,
        agent: str,
        *,
        context: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
        continues: str | None = None,
        seconds: float = 3600,
        budget: dict[str, Any] | None = None,
    ) -> ChatToken:
        """Ask for a token with which a customer's browser can hold one conversation with a hosted agent.

        With `continues`, it is for that run's conversation, and is refused if that has another `context`.
        """
        return run_now(
            self.blocking.chat_token(
                agent, context=context, labels=labels, continues=continues, seconds=seconds, budget=budget
            )
        )

    def stream(self, id: str, *, after: str | None = None) -> Iterator[StreamEvent]:
        """Yield the run's words, waits and end as they come, from its start or else `after` the event with this id.

        It reconnects by itself, with no word lost or doubled.
        """
        return iterate_now(self.blocking.stream(id, after=after))

    def close(self) -> None:
        self._blocking_wire.close()

    async def aclose(self) -> None:
        self.close()
        await self._async_wire.close()


def _address(url: str | None) -> str:
    address = (url or os.environ.get("SAYSO_URL", "")).strip().rstrip("/").removesuffix("/api/v1")
    try:
        parts = httpx.URL(address)
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host:
        raise ValueError(f"Set SAYSO_URL to Sayso's address, such as http://127.0.0.1:8000. It is {address!r}.")
    return address


def _token(token: str | None) -> str:
    token = (token or os.environ.get("SAYSO_TOKEN", "")).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("Set SAYSO_TOKEN to a token from `sayso token add USER --role requester`.")
    return token
