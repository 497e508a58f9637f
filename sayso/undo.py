"""The undo of a tool, which is itself a tool. That is what gives it a write's policies, intent and unknown outcome."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sayso.calls import Preview, ToolCall
from sayso.exceptions import DefinitionError, InvalidValue
from sayso.options import NAME, UNDO_SUFFIX
from sayso.tools import Effect, Tool

FOR_EVER = 100 * 365 * 86400
"""The `dedupe_window` of an undo. A write is reversed once, however long ago that was."""

Reverse = Callable[[dict[str, Any], ToolCall, Any], Any]
"""Takes the arguments of the call to reverse, the undo's own `ToolCall`, and the call's result."""


class Undo(Tool):
    """The tool `refund.undo`, which reverses a call of `refund`. It has the same arguments, and no agent is offered it.

    `function` is the user's own, which `reverse` calls. Only the copy that `for_call` returns can be run.
    """

    def __init__(
        self, tool: Tool, function: Callable[..., Any], reverse: Reverse, description: str, *, needs_result: bool
    ) -> None:
        if tool.effect not in (Effect.WRITE, Effect.IDEMPOTENT):
            raise DefinitionError(f"only a write can be undone, and the tool's effect is {tool.effect.value!r}.")
        if not NAME.fullmatch(tool.name + "_" * len(UNDO_SUFFIX)):
            raise DefinitionError(f"the tool's name leaves no room for {UNDO_SUFFIX!r}. Shorten it to 59 characters.")
        # Not the tool's effect, key or fallback: those are promises about the tool's own code.
        self._configure_from(tool)
        self.name, self.description = tool.name + UNDO_SUFFIX, description
        self.function, self._reverse, self._of, self.needs_result = function, reverse, tool, needs_result

    def _configure_from(self, tool: Tool) -> None:
        self.signature, self.place, self.hooks, self.returns = tool.signature, tool.place, {}, None
        self._configure(
            {
                "timeout": tool.timeout,
                "retry": tool.retry,
                "breaker": tool.breaker,
                "untrusted": tool.untrusted,
                "secret": tool.secret,
                "agent": tool.agent,
            }
        )
        self.dedupe_window = FOR_EVER

    def for_call(self, key: str, result: Any, summary: str) -> "Undo":
        """Return the tool that reverses the call with this operation key, which is also its business key."""
        bound = copy.copy(self)
        bound.key = lambda args: key
        bound.invoke = lambda values, call: self._reverse(values, replace(call, undoes=key), self._typed(result))
        bound.hooks = {"preview": lambda values, call, _: Preview(f"Undo: {summary}")}
        if "redact" in self._of.hooks:  # That hook knows only the tool's own results, and this one may be as sensitive.
            bound.hooks["redact"] = lambda values, call, _: None
        return bound

    def _typed(self, result: Any) -> Any:
        """Return a stored result as the tool's own type, such as a dataclass, where it still fits that."""
        with suppress(InvalidValue):
            if self._of.returns:
                return self._of.returns.validate(copy.deepcopy(result))
        return copy.deepcopy(result)
