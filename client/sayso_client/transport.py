"""Sends a request to Sayso's API, blocking or with asyncio, and repeats it while Sayso is away."""

import asyncio
import json
import random
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import cache
from ssl import SSLContext
from typing import Any, Protocol, TypeVar, cast

import httpx

from sayso_client.errors import Invalid, Refused, Unavailable
from sayso_client.plain import loads

# The blocking and the asyncio way to reach Sayso.
#
# The protocol is written once, as coroutines over a `Wire`. On the blocking wire they never suspend, so `run_now` can
# take one to its end with no event loop.

T = TypeVar("T")
# Each waiting call holds a connection, so a cap would make an allowed call queue behind those that wait.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


Streamed = tuple[httpx.Response, AsyncIterator[str]]


class Wire(Protocol):
    async def send(self, request: httpx.Request) -> httpx.Response: ...

    def stream(self, request: httpx.Request) -> AbstractAsyncContextManager[Streamed]:
        """Give the response, and its lines as they come. One that is no stream of events has been read whole."""

    async def sleep(self, seconds: float) -> None: ...


class BlockingWire:
    def __init__(self) -> None:
        self._http = httpx.Client(verify=_tls(), limits=_LIMITS)

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self._http.send(request)

    @asynccontextmanager
    async def stream(self, request: httpx.Request) -> AsyncIterator[Streamed]:
        async def lines() -> AsyncGenerator[str, None]:
            for line in response.iter_lines():
                yield line

        with closing(self._http.send(request, stream=True)) as response:
            if not is_event_stream(response):
                response.read()
            async with aclosing(lines()) as each:
                yield response, each

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        self._http.close()


class AsyncWire:
    def __init__(self) -> None:
        self._pools: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self._pool().send(request)

    @asynccontextmanager
    async def stream(self, request: httpx.Request) -> AsyncIterator[Streamed]:
        async with aclosing(await self._pool().send(request, stream=True)) as response:
            if not is_event_stream(response):
                await response.aread()
            yield response, response.aiter_lines()

    def _pool(self) -> httpx.AsyncClient:
        loop = asyncio.get_running_loop()
        if (pool := self._pools.get(loop)) is None:  # A connection belongs to the loop that opened it.
            for ended in [each for each in list(self._pools) if each.is_closed()]:
                self._pools.pop(ended, None)
            pool = self._pools[loop] = httpx.AsyncClient(verify=_tls(), limits=_LIMITS)
        return pool

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool.aclose()


def is_event_stream(response: httpx.Response) -> bool:
    return response.is_success and response.headers.get("Content-Type", "").startswith("text/event-stream")


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    coroutine.close()
    raise TypeError("A plain function's preview must be a plain function too. Make both async, or neither.")


@cache
def _tls() -> SSLContext:
    return httpx.create_ssl_context()


# One request to Sayso's API, repeated while Sayso is away. Every request that this package makes is safe to repeat.

_PASSING = (408, 429)
ANSWER_SECONDS = 10


@dataclass(frozen=True)
class Server:
    url: str
    token: str = field(repr=False)
    patience: float

    async def request(
        self, wire: Wire, path: str, body: Any = None, *, held: float = 0, once: bool = False, key: str = ""
    ) -> Any:
        """A POST of `body`, or else a GET, whose answer Sayso may hold back for `held` seconds.

        `key` is the `Idempotency-Key`, for a request whose body does not make it safe to repeat.
        """
        request = self.prepare(path, body, headers={"Idempotency-Key": key} if key else {}, held=held)
        deadline, delay = time.monotonic() + (0 if once else self.patience), 0.05
        while True:
            try:
                response = await wire.send(request)
            except httpx.HTTPError as error:
                trouble = str(error) or type(error).__name__
            else:
                if not (trouble := self.trouble_with(response)):
                    return self.read(response)
            if (left := deadline - time.monotonic()) <= 0:
                raise Unavailable(f"Sayso does not answer at {self.url} ({trouble}).")
            await wire.sleep(min(left, delay * random.uniform(1, 1.5)))
            delay = min(delay * 2, 2)

    def prepare(self, path: str, body: Any = None, *, headers: dict[str, str], held: float) -> httpx.Request:
        return httpx.Request(
            "GET" if body is None else "POST",
            f"{self.url}/api/v1{path}",
            content=None if body is None else json.dumps(body, allow_nan=False),
            headers={
                "Authorization": f"Bearer {self.token}",
                "Content-Type": "application/json",
                **_trace(),
                **headers,
            },
            extensions={"timeout": httpx.Timeout(ANSWER_SECONDS, read=ANSWER_SECONDS + held).as_dict()},
        )

    @staticmethod
    def trouble_with(response: httpx.Response) -> str:
        """Describe a response that is worth asking again for. Any other gives the empty string."""
        return f"status {response.status_code}" if response.is_server_error or response.status_code in _PASSING else ""

    def read(self, response: httpx.Response) -> Any:
        """Return a response's JSON, or raise the refusal that it holds."""
        try:
            answer = loads(response.content)
        except (ValueError, RecursionError):
            answer = None
        if response.is_success and answer is not None:
            return answer
        if response.is_client_error:
            problem = answer if isinstance(answer, dict) else {}
            places = problem["errors"] if isinstance(problem.get("errors"), dict) else {}
            kind = Invalid if any(place.partition(".")[0] == "args" for place in places) else Refused
            raise kind(response.status_code, str(problem.get("detail") or f"Check the address, {self.url}."))
        raise Unavailable(f"What answers at {self.url} is not Sayso's API (status {response.status_code}).")


def _trace() -> dict[str, str]:
    """The current span's `traceparent`, in a program that uses OpenTelemetry."""
    carrier: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier
