"""Stand-ins for tools: they answer from a case's recorded results, and keep a ledger of the effects they would have."""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from evaluation.cases.shape import About, Child, Result
from evaluation.scores.trace import spell
from sayso import Happened, NotHappened, Preview, Tool, ToolCall, ToolError, Unverified
from sayso.signatures import Signature
from sayso.tools import Effect

Entry = TypeVar("Entry", bound=About | Child)
Invoke = Callable[[dict[str, Any], ToolCall], Any]


@dataclass(frozen=True)
class Landed:
    """One effect on the outside world."""

    tool: str
    key: str
    args: dict[str, Any]
    result: Any


class Recording(Generic[Entry]):
    """Entries that cover the same call are given in turn, and the last of them again and again."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries, self._taken = entries, dict[str, int]()
        self._lock = threading.Lock()

    def peek(self, key: str, tool: str, args: Any) -> Entry | None:
        with self._lock:
            index = self._index(key, tool, args)
        return None if index is None else self._entries[index]

    def take(self, key: str, tool: str, args: Any) -> Entry | None:
        """Every attempt under one `key` gets the same entry."""
        with self._lock:
            if (index := self._index(key, tool, args)) is None:
                return None
            self._taken[key] = index
        return self._entries[index]

    def _index(self, key: str, tool: str, args: Any) -> int | None:
        covering = [index for index, entry in enumerate(self._entries) if entry.covers(tool, args)]
        if self._taken.get(key) in covering:
            return self._taken[key]
        used = set(self._taken.values())
        return next((index for index in covering if index not in used), covering[-1] if covering else None)


class StandIns:
    def __init__(self, results: Sequence[Result], unrecorded: Callable[[str], None]) -> None:
        self.ledger: list[Landed] = []
        self._results, self._unrecorded = Recording(results), unrecorded

    def answer(self, tool: Tool, args: dict[str, Any], call: ToolCall) -> Any:
        recorded = self._results.take(call.key, tool.name, args)
        if recorded is None:
            self._unrecorded(f"{spell(tool.name, args)} has no recorded result.")
            raise ToolError("The case has no recorded result for this call.")
        if recorded.error:
            raise ToolError(recorded.error)
        result = copy.deepcopy(recorded.result)
        if tool.effect is Effect.WRITE or (tool.effect is Effect.IDEMPOTENT and not self.landed(call.key)):
            self.ledger.append(Landed(tool.name, call.key, args, result))
        if recorded.unverified:
            raise Unverified(recorded.unverified, result)
        return result

    def landed(self, key: str) -> Landed | None:
        return next((effect for effect in self.ledger if effect.key == key), None)

    def hooks(self, tool: Tool) -> dict[str, Any]:
        """Only those that the real tool has. What `verify` and `redact` did is part of a recorded result."""

        def preview(args: dict[str, Any], call: ToolCall, result: Any) -> Preview:
            recorded = self._results.peek(call.key, tool.name, args)
            return Preview((recorded.preview.strip() if recorded else "") or tool.name)

        def reconcile(args: dict[str, Any], call: ToolCall, result: Any) -> Happened | NotHappened:
            return Happened(effect.result) if (effect := self.landed(call.key)) else NotHappened()

        return {kind: hook for kind, hook in (("preview", preview), ("reconcile", reconcile)) if kind in tool.hooks}


def stand_in(tool: Tool, invoke: Invoke, hooks: dict[str, Any]) -> Tool:
    """A tool with the same options and none of the same code. It is built afresh, so no subclass's method survives."""
    double = object.__new__(Tool)
    vars(double).update(vars(tool), function=invoke, invoke=invoke, hooks=hooks, signature=_AsJson(tool.signature))
    return double


class _AsJson:
    """A stand-in is given the arguments as they are stored, and not as the function's own types."""

    def __init__(self, signature: Signature) -> None:
        self.schema, self.validate = signature.schema, signature.validate
        self.values = copy.deepcopy
