"""One request to Sayso's API, repeated while Sayso is away. Every request that this package makes is safe to repeat."""

import json
import random
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import httpx

from sayso_client.errors import Invalid, Refused, Unavailable
from sayso_client.plain import loads
from sayso_client.wires import Wire

_PASSING = (408, 429)
ANSWER_SECONDS = 10


@dataclass(frozen=True)
class Server:
    url: str
    token: str = field(repr=False)
    patience: float

    async def request(self, wire: Wire, path: str, body: Any = None, *, held: float = 0, once: bool = False) -> Any:
        """A POST of `body`, or else a GET, whose answer Sayso may hold back for `held` seconds."""
        request = httpx.Request(
            "GET" if body is None else "POST",
            f"{self.url}/api/v1{path}",
            content=None if body is None else json.dumps(body, allow_nan=False),
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json", **_trace()},
            extensions={"timeout": httpx.Timeout(ANSWER_SECONDS, read=ANSWER_SECONDS + held).as_dict()},
        )
        deadline, delay = time.monotonic() + (0 if once else self.patience), 0.05
        while True:
            try:
                response = await wire.send(request)
            except httpx.HTTPError as error:
                trouble = str(error) or type(error).__name__
            else:
                if response.status_code < 500 and response.status_code not in _PASSING:
                    return self._read(response)
                trouble = f"status {response.status_code}"
            if (left := deadline - time.monotonic()) <= 0:
                raise Unavailable(f"Sayso does not answer at {self.url} ({trouble}).")
            await wire.sleep(min(left, delay * random.uniform(1, 1.5)))
            delay = min(delay * 2, 2)

    def _read(self, response: httpx.Response) -> Any:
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
