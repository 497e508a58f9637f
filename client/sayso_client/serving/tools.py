"""`Tools`: an application's functions behind one URL, which verifies and answers Sayso's requests."""

import asyncio
import contextvars
import inspect
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial, update_wrapper
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from standardwebhooks import Webhook, WebhookVerificationError
from typing_extensions import Unpack

from sayso_client.errors import ToolError
from sayso_client.plain import loads
from sayso_client.serving import frameworks
from sayso_client.serving.functions import AnnotatedTool
from sayso_client.serving.options import Options
from sayso_client.serving.protocol import (
    MAX_BODY_BYTES,
    MAX_BODY_BYTES_WITH_FILES,
    Answer,
    BadRequest,
    Call,
    Retryable,
    json_answer,
    refusal,
)

_CLOCK_SECONDS = 5
_RELISTED_SECONDS = 15
"""By when a worker has noticed a changed listing."""
_HOOKS = ("preview", "reconcile", "undo")
_OF_AN_UNDO = ("undoes", "result")
_threads = ThreadPoolExecutor(64, "sayso-tool")  # Slow tools must not use up the loop's own few threads.

Function = TypeVar("Function", bound=Callable[..., Any])
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class ToolFunction(Protocol[Parameters, Result_co]):
    """A function that `@tools.tool` has decorated."""

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result_co: ...

    def preview(self, function: Function, /) -> Function:
        """Register a function that describes a call to its approver, as a `Preview`. It must change nothing."""

    def reconcile(self, function: Function, /) -> Function:
        """Register a function that finds out whether a write happened: `Happened(result)`, `NotHappened()` or None."""

    def undo(self, function: Function, /) -> Function:
        """Register a function that reverses a call, given `result` and the arguments."""


class Tools:
    """An application's tools. Serve them with `django_view`, `asgi` or `wsgi`, or from any view with `answer`."""

    def __init__(self, signing_key: str, *older_keys: str) -> None:
        keys = [key.strip() for key in (signing_key, *older_keys)]
        if not all(keys):
            raise ValueError("A signing key is empty. Give the one that the agent file has.")
        self._verifiers = [Webhook(key if key.startswith("whsec_") else key.encode()) for key in keys]
        self._functions: dict[tuple[str, str], Callable[[Call], Any]] = {}
        self._annotated: dict[str, AnnotatedTool] = {}
        self._limit = MAX_BODY_BYTES
        self.django_view = frameworks.django_view(self._answer, lambda: self._limit)
        self.asgi = frameworks.AsgiApplication(self.answer_async, lambda: self._limit)
        self.wsgi = frameworks.wsgi_application(self.answer, lambda: self._limit)

    @overload
    def tool(self, function: Callable[Parameters, Result], /) -> ToolFunction[Parameters, Result]: ...
    @overload
    def tool(
        self, /, *, name: str | None = None, description: str | None = None, **options: Unpack[Options]
    ) -> Callable[[Callable[Parameters, Result]], ToolFunction[Parameters, Result]]: ...
    def tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Make a tool of a plain or async function, from its annotations and docstring. It stays a plain function."""

        def decorate(function: Callable[..., Any]) -> Any:
            if not callable(function):
                raise TypeError(f'@tools.tool takes options by name, as in (effect="read"), not {function!r}.')
            tool = AnnotatedTool(function, name, description, options)
            self._add_bound(tool, "call", function)
            self._annotated[tool.name] = tool
            decorated = function if inspect.isfunction(function) else update_wrapper(partial(function), function)
            vars(decorated).update({purpose: partial(self._add_bound, tool, purpose) for purpose in _HOOKS})
            return decorated

        return decorate if function is None else decorate(function)

    def call(self, tool: str) -> Callable[[Function], Function]:
        """Register a function `(call) -> JSON` for a `Tool.http`. It has no schema, so it is not listed."""
        return self._register("call", tool)

    def preview(self, tool: str) -> Callable[[Function], Function]:
        """Register a function that returns `{"summary": ..., "changes": ..., "basis": ...}` and changes nothing."""
        return self._register("preview", tool)

    def reconcile(self, tool: str) -> Callable[[Function], Function]:
        """Register a function that returns `{"happened": True, False or None, "result": ...}` for `call.key`."""
        return self._register("reconcile", tool)

    def undo(self, tool: str) -> Callable[[Function], Function]:
        """Register a function that reverses the call `call.undoes`, which had `call.args` and gave `call.result`."""
        return self._register("undo", tool)

    def listing(self) -> dict[str, Any]:
        """Return what `app_tools` is told about the tools, as JSON data."""
        return {
            "tools": [
                tool.entry | {"hooks": [purpose for purpose in _HOOKS if (purpose, name) in self._functions]}
                for name, tool in sorted(self._annotated.items())
            ]
        }

    def answer(self, body: bytes, headers: Mapping[str, str]) -> Answer:
        """Return what to send back, given a request's raw body and its headers.

        Any exception but `ToolError` and `Retryable` is left to the framework, which must answer 500.
        """
        return self._answer(body, headers, _run_on_new_loop)

    async def answer_async(self, body: bytes, headers: Mapping[str, str]) -> Answer:
        """The same for an async view. A plain function is called on another thread."""
        try:
            call, returned = await _in_thread(self._start, body, headers)
            if inspect.isawaitable(returned):
                returned = await returned
        except (ToolError, Retryable) as error:
            return refusal(error)
        return await _in_thread(self._finish, call, returned)

    def _answer(self, body: bytes, headers: Mapping[str, str], wait: frameworks.Wait) -> Answer:
        try:
            call, returned = self._start(body, headers)
            if inspect.isawaitable(returned):
                returned = wait(returned)
        except (ToolError, Retryable) as error:
            frameworks.roll_back_request()
            return refusal(error)
        return self._finish(call, returned)  # The function has run, so nothing from here on may be a refusal.

    def _start(self, body: bytes, headers: Mapping[str, str]) -> tuple[Call, Any]:
        """Verify a request and call its function. Return what that returned, which may have to be awaited."""
        call, request = self._verified(body, dict(headers.items()))
        # It has sat in a queue, and a person may by now have said that it did not happen.
        if time.time() > request.get("expires", math.inf) + _CLOCK_SECONDS:
            raise Retryable("Not started: Sayso had given the call up before it arrived, or a clock is wrong.")
        if call.purpose == "list":
            return call, self.listing()
        if (function := self._functions.get((call.purpose, call.tool))) is None:
            raise BadRequest(404, f"This application has no {call.purpose} function for the tool {call.tool!r}.")
        if call.purpose == "call" and (tool := self._annotated.get(call.tool)):
            # Whatever listing Sayso holds, a write never runs with only a read's authority, or is retried as one.
            effect = tool.options["effect"]
            if effect != "read" and (assumed := request.get("effect", effect)) not in (effect, "write"):
                message = f"Not started: the effect of {call.tool} is {effect!r}, and Sayso has it as {assumed!r}."
                raise Retryable(message, after=_RELISTED_SECONDS)
        return call, function(call)

    def _finish(self, call: Call, returned: Any) -> Answer:
        tool = self._annotated.get(call.tool)
        return tool.answer(call.purpose, returned) if tool else json_answer(returned)

    def _verified(self, body: bytes, headers: dict[str, str]) -> tuple[Call, dict[str, Any]]:
        if len(body) > self._limit:
            raise BadRequest(413, f"The request is larger than {self._limit >> 20} MB.")
        for verifier in self._verifiers:
            try:
                verifier.verify(body, headers)
                request = loads(body)
                sent = [name for name in Call.__dataclass_fields__ if name in request or name not in _OF_AN_UNDO]
                return Call(**{name: request[name] for name in sent}), request
            except (WebhookVerificationError, ValueError, KeyError, TypeError):
                continue
        raise BadRequest(401, "The request is not a call signed with this application's key in the last five minutes.")

    def _add_bound(self, tool: AnnotatedTool, purpose: str, function: Function) -> Function:
        if tool.takes_files or (purpose == "undo" and tool.returns_files):
            self._limit = MAX_BODY_BYTES_WITH_FILES
        self._register(purpose, tool.name)(tool.bind(purpose, function))
        return function

    def _register(self, purpose: str, tool: str) -> Callable[[Function], Function]:
        if not isinstance(tool, str):
            raise TypeError(f'Name the tool, as in @tools.{purpose}("refund").')

        def register(function: Function) -> Function:
            if self._functions.setdefault((purpose, tool), function) is not function:
                raise ValueError(f"The tool {tool!r} already has a {purpose} function.")
            return function

        return register


def _run_on_new_loop(awaitable: Awaitable[Any]) -> Any:
    """Await on a thread of its own, since this one may have a loop already."""
    run = partial(contextvars.copy_context().run, asyncio.run, frameworks.awaited(awaitable))
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


async def _in_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    run = partial(contextvars.copy_context().run, frameworks.as_request, function, *arguments)
    return cast(Result, await asyncio.get_running_loop().run_in_executor(_threads, run))
