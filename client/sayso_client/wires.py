"""The blocking and the asyncio way to reach Sayso.

The protocol is written once, as coroutines over a `Wire`. On the blocking wire they never suspend, so `run_now` can
take one to its end with no event loop.
"""

import asyncio
import time
from collections.abc import Coroutine
from functools import cache
from ssl import SSLContext
from typing import Any, Protocol, TypeVar, cast

import httpx

T = TypeVar("T")
# Each waiting call holds a connection, so a cap would make an allowed call queue behind those that wait.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class Wire(Protocol):
    async def send(self, request: httpx.Request) -> httpx.Response: ...

    async def sleep(self, seconds: float) -> None: ...


class BlockingWire:
    def __init__(self) -> None:
        self._http = httpx.Client(verify=_tls(), limits=_LIMITS)

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self._http.send(request)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        self._http.close()


class AsyncWire:
    def __init__(self) -> None:
        self._pools: dict[asyncio.AbstractEventLoop, httpx.AsyncClient] = {}

    async def send(self, request: httpx.Request) -> httpx.Response:
        loop = asyncio.get_running_loop()
        if (pool := self._pools.get(loop)) is None:  # A connection belongs to the loop that opened it.
            for ended in [each for each in list(self._pools) if each.is_closed()]:
                self._pools.pop(ended, None)
            pool = self._pools[loop] = httpx.AsyncClient(verify=_tls(), limits=_LIMITS)
        return await pool.send(request)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool.aclose()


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
