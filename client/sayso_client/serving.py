"""Verifies and answers the requests of Sayso's `Tool.http`, in any web framework."""

import inspect
import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from standardwebhooks import Webhook, WebhookVerificationError

from sayso_client.errors import ToolError
from sayso_client.plain import loads

__all__ = ["Answer", "Call", "Retryable", "ToolError", "Tools"]
_CLOCK_SECONDS = 5


@dataclass(frozen=True)
class Call:
    """A request that Sayso has signed."""

    tool: str
    args: dict[str, Any]
    key: str
    """The operation's id, the same on every attempt. Store it with the effect, under a unique constraint."""
    context: dict[str, Any] = field(default_factory=dict)
    """What the run's caller vouches for. The model neither sees nor sets it."""
    run: str = ""
    attempt: int = 1
    requester: str | None = None
    purpose: str = "call"


class Answer(NamedTuple):
    body: bytes
    status: int
    headers: dict[str, str]


class Retryable(Exception):
    """The call failed, nothing happened, and Sayso may try again, `after` seconds from now at the earliest."""

    def __init__(self, *args: object, after: float | None = None) -> None:
        super().__init__(*args)
        self.after = after


Function = TypeVar("Function", bound=Callable[[Call], Any])


class Tools:
    """Functions `(call) -> JSON` behind one URL. Any exception but the two above is left to the framework's 500."""

    def __init__(self, signing_key: str, *older_keys: str) -> None:
        keys = [key.strip() for key in (signing_key, *older_keys)]
        if not all(keys):
            raise ValueError("A signing key is empty. Give the one that Tool.http has.")
        self._verifiers = [Webhook(key if key.startswith("whsec_") else key.encode()) for key in keys]
        self._functions: dict[tuple[str, str], Callable[[Call], Any]] = {}

    def call(self, tool: str) -> Callable[[Function], Function]:
        """Register the function that does a tool's work and returns its result."""
        return self._register("call", tool)

    def preview(self, tool: str) -> Callable[[Function], Function]:
        """Register a function that returns `{"summary": ..., "changes": ..., "basis": ...}` and changes nothing."""
        return self._register("preview", tool)

    def reconcile(self, tool: str) -> Callable[[Function], Function]:
        """Register a function that returns `{"happened": True, False or None, "result": ...}` for `call.key`."""
        return self._register("reconcile", tool)

    def answer(self, body: bytes, headers: Mapping[str, str]) -> Answer:
        """What to send back, given a request's raw body and its headers."""
        try:
            result = self._start(body, headers)
        except (ToolError, Retryable) as error:
            return _refusal(error)
        if inspect.iscoroutine(result):
            result.close()
            return _json({"error": "The function is async, so its view must use answer_async."}, 422)
        return _json(result)

    async def answer_async(self, body: bytes, headers: Mapping[str, str]) -> Answer:
        """The same for an async view. A plain function is called on the event loop."""
        try:
            result = self._start(body, headers)
            return _json(await result if inspect.isawaitable(result) else result)
        except (ToolError, Retryable) as error:
            return _refusal(error)

    def _start(self, body: bytes, headers: Mapping[str, str]) -> Any:
        call = self._verified(body, dict(headers.items()))
        if (function := self._functions.get((call.purpose, call.tool))) is None:
            raise _Unknown(f"This application has no {call.purpose} function for the tool {call.tool!r}.")
        return function(call)

    def _verified(self, body: bytes, headers: dict[str, str]) -> Call:
        for verifier in self._verifiers:
            try:
                verifier.verify(body, headers)
                request = loads(body)
                call = Call(**{name: request[name] for name in Call.__dataclass_fields__})
            except (WebhookVerificationError, ValueError, KeyError, TypeError):
                continue
            # It has sat in a queue, and a person may by now have said that it did not happen.
            if time.time() > request.get("expires", math.inf) + _CLOCK_SECONDS:
                raise Retryable("Not started: Sayso had given the call up before it arrived, or a clock is wrong.")
            return call
        raise _Unsigned("The request is not a call signed with this application's key in the last five minutes.")

    def _register(self, purpose: str, tool: str) -> Callable[[Function], Function]:
        if not isinstance(tool, str):
            raise TypeError(f'Name the tool, as in @tools.{purpose}("refund").')

        def register(function: Function) -> Function:
            if self._functions.setdefault((purpose, tool), function) is not function:
                raise ValueError(f"The tool {tool!r} already has a {purpose} function.")
            return function

        return register


class _Unsigned(ToolError):
    pass


class _Unknown(ToolError):
    pass


def _refusal(error: ToolError | Retryable) -> Answer:
    statuses = {_Unsigned: 401, _Unknown: 404, Retryable: 429, ToolError: 422}
    status = next(status for kind, status in statuses.items() if isinstance(error, kind))
    answer = _json({"error": str(error)}, status)
    if isinstance(error, Retryable) and error.after:
        answer.headers["Retry-After"] = str(math.ceil(error.after))
    return answer


def _json(value: Any, status: int = 200) -> Answer:
    """Decimals, dates and ids become text."""
    return Answer(json.dumps(value, default=str).encode(), status, {"Content-Type": "application/json"})
