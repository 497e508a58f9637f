"""Tools: the things that an agent can do, with what their authors promise about them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, TypedDict, TypeVar, Unpack, overload

from sayso.calls import ToolCall
from sayso.context import inside_workflow
from sayso.exceptions import DefinitionError, suggest
from sayso.options import Breaker, Retry, check_name, check_number, check_type, refuse_unknown
from sayso.schemas import Annotation
from sayso.signatures import Binding, FunctionSignature, SchemaSignature, Signature, parameters, resolved

Hook = TypeVar("Hook", bound=Callable[..., Any])


class Effect(StrEnum):
    """What a tool's author promises, which decides what follows a crash, a timeout or an unexpected exception."""

    READ = "read"  # It changes nothing, so it is retried.
    WORKSPACE = "workspace"  # It changes nothing outside `call.workspace`, so it is retried from the last snapshot.
    IDEMPOTENT = "idempotent"  # The other side drops repeats of `call.key`, so it is retried within `dedupe_window`.
    WRITE = "write"  # No promise. It is not repeated until `reconcile` or a person says that it did not happen.


NOT_WRITES = (Effect.READ, Effect.WORKSPACE)
"""The effects that leave the world as it is. Such a call needs no intent, and its outcome is never unknown."""
MAX_PARALLEL = 64


class Options(TypedDict, total=False):
    effect: str
    timeout: float
    retry: Retry
    breaker: Breaker | None
    fallback: "Tool | None"
    key: Callable[[dict[str, Any]], str] | None
    dedupe_window: float
    reversible: bool
    untrusted: bool
    max_age: float | None
    polls: bool
    max_parallel: int
    secret: Sequence[str]
    agent: str | None


class Tool:
    """A tool made from a JSON Schema and a `function(args, call)`. `@tool` makes one from annotations."""

    undone_by: "Tool | None" = None
    """The tool that reverses its calls, once it has an `undo` hook."""

    def __init__(
        self,
        *,
        name: str,
        schema: dict[str, Any],
        function: Callable[..., Any],
        description: str = "",
        **options: Unpack[Options],
    ) -> None:
        self.name = check_name("a tool", name)
        self.description = description
        self.function = function
        self.hooks: dict[str, Callable[[dict[str, Any], ToolCall, Any], Any]] = {}
        self.returns: Annotation | None = None
        caller = next(frame for frame in _frames() if not frame.f_globals.get("__name__", "").startswith("sayso."))
        self.place = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        with defining(f"Tool {name!r}"):
            check_type("description", description, str, "text")
            if not callable(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise DefinitionError("it needs a plain or async function that returns its result.")
            self.signature, self.invoke = self._bind(schema)
            self._configure(options)

    @staticmethod
    def http(
        *,
        name: str,
        schema: dict[str, Any],
        url: str,
        signing_key: str,
        description: str = "",
        preview_url: str | None = None,
        reconcile_url: str | None = None,
        undo_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[Options],
    ) -> "Tool":
        """Make a tool that runs in your own application, which gets a signed POST of `{args, key, context}`."""
        from sayso.remote.http import Endpoints, HttpTool

        endpoints = Endpoints(url, preview_url, reconcile_url, signing_key, headers, undo_url)
        return HttpTool(name, description, schema, endpoints, options)

    def _bind(self, schema: dict[str, Any]) -> tuple[Signature, Callable[[dict[str, Any], ToolCall], Any]]:
        positional = [p for p in parameters(self.function) if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
        if not positional or any(p.default is p.empty and p.kind is not p.VAR_POSITIONAL for p in positional[2:]):
            raise DefinitionError("its function must take (args, call), or (args) alone.")
        if len(positional) == 1 and positional[0].kind is not inspect.Parameter.VAR_POSITIONAL:
            return SchemaSignature(schema), lambda args, call: self.function(args)
        return SchemaSignature(schema), self.function

    def _configure(self, options: Options) -> None:
        refuse_unknown("it", options.keys() - Options.__annotations__.keys(), Options.__annotations__)
        effect = options.get("effect", Effect.WRITE)
        if effect not in list(Effect):
            raise DefinitionError(f"{effect!r} is not an effect. {suggest(effect, [e.value for e in Effect])}")
        self.effect = Effect(effect)
        self.timeout = options.get("timeout", 60)
        self.retry = options.get("retry", Retry())
        self.breaker = options.get("breaker", Breaker())
        self.fallback = options.get("fallback")
        self.key = options.get("key")
        self.dedupe_window = options.get("dedupe_window", 86400)
        self.reversible = options.get("reversible", False)
        self.untrusted = options.get("untrusted", False)
        self.max_age = options.get("max_age")
        self.polls = options.get("polls", False)
        self.max_parallel = options.get("max_parallel", 8)
        self.agent = check_name("an agent", owner) if (owner := options.get("agent")) is not None else None
        secret = options.get("secret") or ()
        check_type("secret", secret, Sequence, "a list of the tool's argument names")
        self.secret = (secret,) if isinstance(secret, str) else tuple(secret)
        self._check_options()

    def _check_options(self) -> None:
        for name in self.secret:
            if (known := self.schema.get("properties")) is not None and name not in known:
                raise DefinitionError(f"secret names {name!r}, which is not an argument. {suggest(name, known)}")
        check_number("timeout", self.timeout)
        check_number("dedupe_window", self.dedupe_window)
        check_type("retry", self.retry, Retry, "like Retry(attempts=3)")
        check_type("reversible", self.reversible, bool, "True or False")
        check_type("untrusted", self.untrusted, bool, "True or False")
        check_type("polls", self.polls, bool, "True or False")
        check_number("max_parallel", self.max_parallel, whole=True)
        if self.max_parallel > MAX_PARALLEL:
            raise DefinitionError(f"max_parallel may be at most {MAX_PARALLEL}, since each call takes a thread.")
        if self.polls and self.effect is not Effect.READ:
            raise DefinitionError('polls says that a read may give the same answer many times. It needs effect="read".')
        if self.key is not None and self.effect is Effect.WORKSPACE:
            raise DefinitionError(
                'key would skip a call that another conversation made. effect="workspace" takes none.'
            )
        if self.max_age is not None:
            check_number("max_age", self.max_age)
            if self.effect is not Effect.READ:
                raise DefinitionError('max_age says how long a read\'s result stays true. It needs effect="read".')
        if self.breaker is not None or self.fallback is not None:
            check_type("breaker", self.breaker, Breaker, "like Breaker(failures=5, cooldown=60)")
        if self.fallback is not None:
            check_type("fallback", self.fallback, Tool, "another tool")
        if self.key is not None and (not callable(self.key) or inspect.iscoroutinefunction(self.key)):
            raise DefinitionError('key must be a plain function, like lambda args: args["order_id"].')

    @property
    def schema(self) -> dict[str, Any]:
        return self.signature.schema

    def preview(self, function: Hook) -> Hook:
        """Register a function that describes a call to its approver, as a `Preview`. It must change nothing."""
        return self._hook("preview", function)

    def reconcile(self, function: Hook) -> Hook:
        """Register a function that finds out whether a write happened: `Happened(result)`, `NotHappened()` or None."""
        return self._hook("reconcile", function)

    def verify(self, function: Hook) -> Hook:
        """Register a postcondition, which is given `result` and the arguments."""
        return self._hook("verify", function)

    def redact(self, function: Hook) -> Hook:
        """Register a function `result -> result`, applied before a result is stored or given to the agent."""
        return self._hook("redact", function)

    def undo(self, function: Hook) -> Hook:
        """Register a function that reverses a call, given `result` and the arguments. The tool becomes `reversible`."""
        from sayso.undo import Undo

        with defining(f"The undo hook of tool {self.name!r}"):
            if self.undone_by:
                raise DefinitionError("it is defined twice. Remove one.")
            if not callable(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise DefinitionError("it needs a plain or async function.")
            needs_result = any(each.name == "result" and each.default is each.empty for each in parameters(function))
            reverse, description = Binding(function, self.signature, given_result=True), inspect.getdoc(function) or ""
            self.undone_by = Undo(self, function, reverse, description, needs_result=needs_result)
        self.reversible = True
        return function

    def _hook(self, kind: str, function: Hook) -> Hook:
        with defining(f"The {kind} hook of tool {self.name!r}"):
            if kind in self.hooks:
                raise DefinitionError("it is defined twice. Remove one.")
            if kind != "redact":
                self.hooks[kind] = Binding(function, self.signature, given_result=kind == "verify")
            elif len([each for each in parameters(function) if each.default is each.empty]) == 1:
                self.hooks[kind] = lambda values, call, result: function(result)
            else:
                self.hooks[kind] = Binding(function, self.signature, given_result=True)
        return function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the plain function, as a unit test or another tool would."""
        if inside_workflow.get():
            raise DefinitionError(
                f"A workflow called {self.name}(...) directly, which would skip the policies and repeat on every "
                f"resume. Write ctx.call({self.name}, ...)."
            )
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


class BuiltIn(Tool):
    """A step that the engine takes itself. It has no code to run, and no policy applies to it."""

    def __init__(self, name: str, description: str, schema: dict[str, Any]) -> None:
        super().__init__(name=name, description=description, schema=schema, function=self._never, effect="read")

    def _never(self, args: dict[str, Any]) -> None:
        raise DefinitionError(f"Only a run can use {self.name}: through ctx, or as a tool of an Agent.")


class _AnnotatedTool(Tool):
    def _bind(self, schema: dict[str, Any]) -> tuple[Signature, Callable[[dict[str, Any], ToolCall], Any]]:
        returns = resolved(self.function).return_annotation
        if returns not in (inspect.Signature.empty, Any, object):
            try:
                self.returns = Annotation(returns)
            except TypeError as error:
                raise DefinitionError(f"its return type has no JSON schema ({error}). Return plain data.") from None
        signature = FunctionSignature(self.function)
        return signature, Binding(self.function, signature)


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **options: Unpack[Options]
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[Options],
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a plain or async function. Its schema comes from the annotations, its text from the docstring."""

    def decorate(function: Callable[..., Any]) -> Tool:
        if not callable(function):
            raise DefinitionError(f'@tool takes options by name, as in @tool(effect="read"), not {function!r}.')
        return _AnnotatedTool(
            name=name or getattr(function, "__name__", ""),
            description=description or inspect.getdoc(function) or "",
            schema={},
            function=function,
            **options,
        )

    return decorate if function is None else decorate(function)


def refuse_remote_workspace(effect: str) -> None:
    """Raise `DefinitionError` if a tool that runs in another process promises to keep to the workspace."""
    if effect == Effect.WORKSPACE:
        raise DefinitionError("it runs outside the worker, where there is no workspace, so its effect cannot be that.")


def _frames() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


@contextmanager
def defining(what: str) -> Iterator[None]:
    """Put `what` before the message of any `DefinitionError` that is raised inside."""
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{what}: {error}") from None
