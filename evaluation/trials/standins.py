"""Stand-ins for an agent's tools and model, which answer from a case."""

import asyncio
import copy
import inspect
import re
import threading
from asyncio import sleep
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from evaluation.cases import shape
from evaluation.cases.patterns import fits, literal
from evaluation.cases.shape import CallPattern, RecordedChild, RecordedResult
from evaluation.cases.workspaces import apply_changes
from evaluation.sandbox.database import replaced
from evaluation.sandbox.driver import Driver
from evaluation.scores.trace import format_call
from runs.engine import loading, retries
from runs.engine.catalog import Catalog, fallback_name
from runs.engine.lease import Lease
from runs.journal.values import Part
from runs.llm.providers import Model, connect
from runs.llm.replies import Reply
from runs.llm.streaming import PartialReply
from runs.llm.transcript import Message
from runs.redaction.masking import leaves
from runs.redaction.patterns import MASK
from runs.states import StepKind, StepState
from sayso import Agent, Happened, NotHappened, Preview, Tool, ToolCall, ToolError, Unverified, files
from sayso.agents import Runnable
from sayso.exceptions import DefinitionError, InvalidValue
from sayso.schemas import Annotation, Schema
from sayso.signatures import Signature
from sayso.tools import Effect

# A case holds masks where its run held secrets. These let a mask pass a check that the real value had passed.


@contextmanager
def accepting_masks(tools: Iterable[Tool]) -> Iterator[None]:
    """Let masked values pass these tools' validation.

    Arguments are validated by the real tool, before any stand-in is asked for.
    """
    with ExitStack() as stack:
        for tool in tools:
            stack.enter_context(replaced(tool, signature=_TakesMasks(tool.signature)))
        yield


class _TakesMasks:
    def __init__(self, signature: Signature) -> None:
        self._signature, self.schema, self.values = signature, signature.schema, signature.values

    def validate(self, raw: Any) -> dict[str, Any]:
        try:
            return self._signature.validate(raw)
        except InvalidValue as invalid:
            if not all(_is_masked(raw.get(place.partition(".")[0])) for place in invalid.problems):
                raise
        return dict(Schema(self.schema).with_defaults(raw))


class RecordedReturns:
    """Checks a result against a tool's return type, but accepts a recorded one that was redacted or masked.

    A tool's return type describes its result before `redact` and masking, and a case has it after them.
    """

    def __init__(self, tool: Tool, returns: Annotation, results: Sequence[RecordedResult]) -> None:
        self._tool, self._returns, self._results = tool, returns, results

    def validate(self, value: Any) -> Any:
        try:
            return self._returns.validate(value)
        except InvalidValue:
            recorded = (each.result for each in self._results if each.tool == self._tool.name and not each.error)
            altered = (each for each in recorded if "redact" in self._tool.hooks or _is_masked(each))
            if not any(fits(literal(each), value) for each in altered):
                raise
        return value


def _is_masked(value: Any) -> bool:
    return any(MASK in text for text in leaves(value))


# Models.


class Script:
    """Gives a model's replies in the order in which they were written down.

    It finds its place from the run's journal, so that neither a crash nor a trimmed conversation can move it.
    """

    def __init__(
        self, driver: Driver, replies_for: Callable[[Lease], Sequence[shape.RecordedReply]], problems: list[str]
    ) -> None:
        self._driver, self._replies_for, self._problems = driver, replies_for, problems
        self._reached: dict[str | None, int] = {}

    def next_reply(self) -> shape.RecordedReply | None:
        [lease] = self._driver.worker.leases.values()
        done = sum(step.kind is StepKind.MODEL and step.state is StepState.DONE for step in lease.history.steps)
        replies, place = self._replies_for(lease), self._reached.get(lease.run.continues_id, 0) + done
        self._reached[lease.run.id] = place + 1
        if place < len(replies):
            return replies[place]
        self._problems.append(
            f"The model of {lease.run.agent} was asked for reply {place + 1}, and has {len(replies)}."
        )
        return None


@dataclass(frozen=True)
class ScriptedModel(Model):
    client: Script

    async def request(self, agent: Agent, messages: Sequence[Message], max_tokens: int, partial: PartialReply) -> Reply:
        if (reply := self.client.next_reply()) is None:
            return Reply([], None, "content_filter", 0, 0, 0)  # A refusal, which the engine does not retry.
        said: list[Part] = [{"kind": "text", "text": reply.say}] if reply.say else []
        calls: list[Part] = [{"kind": "call", "id": "", "tool": call.tool, "args": call.args} for call in reply.calls]
        return Reply([*said, *calls], None, "stop", *reply.tokens, reply.cost or 0)

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float:
        return 0


@dataclass(frozen=True)
class WatchedModel(Model):
    """Another model, with something to do before each request."""

    client: Model
    before: Callable[[], None]
    _failures: list[Exception] = field(default_factory=list)

    async def request(self, agent: Agent, messages: Sequence[Message], max_tokens: int, partial: PartialReply) -> Reply:
        self.before()
        if self._failures:  # The sandbox skips the engine's backoff, and a real provider needs real time to recover.
            delay = retries.delay(agent.retry, len(self._failures), retries.retry_after(self._failures[-1]))
            await sleep(min(delay, agent.timeout / 2))
        try:
            reply = await self.client.request(agent, messages, max_tokens, partial)
        except Exception as error:
            self._failures.append(error)
            raise
        self._failures.clear()
        return reply

    def price(self, input_tokens: int, output_tokens: int, **cached: int) -> float | None:
        return self.client.price(input_tokens, output_tokens, **cached)


# Stand-ins for tools: they answer from a case's recorded results, and keep a ledger of the effects they would have.

Entry = TypeVar("Entry", bound=CallPattern | RecordedChild)
Invoke = Callable[[dict[str, Any], ToolCall], Any]


@dataclass(frozen=True)
class LedgerEntry:
    """One effect on the outside world."""

    tool: str
    key: str
    args: dict[str, Any]
    result: Any


class Recording(Generic[Entry]):
    """A case's recorded entries. Those that cover the same call are given in turn, and the last of them repeatedly."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries, self._taken = entries, dict[str, int]()
        self._lock = threading.Lock()

    def peek(self, key: str, tool: str, args: Any) -> Entry | None:
        with self._lock:
            index = self._index(key, tool, args)
        return None if index is None else self._entries[index]

    def take(self, key: str, tool: str, args: Any) -> Entry | None:
        """Return the entry for a call, and mark it as used. Every attempt under one `key` gets the same entry."""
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
    def __init__(self, results: Sequence[RecordedResult], unrecorded: Callable[[str], None]) -> None:
        self.ledger: list[LedgerEntry] = []
        self._results, self._unrecorded = Recording(results), unrecorded

    def answer(self, tool: Tool, args: dict[str, Any], call: ToolCall) -> Any:
        args = files.as_facts(args)
        recorded = self._results.take(call.key, tool.name, args)
        if recorded is None:
            self._unrecorded(f"{format_call(tool.name, args)} has no recorded result.")
            raise ToolError("The case has no recorded result for this call.")
        if recorded.error:
            raise ToolError(recorded.error)
        result = files.from_wire(copy.deepcopy(recorded.result))
        if recorded.changes:
            self._change_files(tool, call, recorded.changes)
        if tool.effect is Effect.WRITE or (tool.effect is Effect.IDEMPOTENT and not self.landed(call.key)):
            self.ledger.append(LedgerEntry(tool.name, call.key, args, result))
        if recorded.unverified:
            raise Unverified(recorded.unverified, result)
        return result

    def _change_files(self, tool: Tool, call: ToolCall, changes: dict[str, Any]) -> None:
        try:
            if call.workspace.exists():  # An attempt that lands late has lost its folder.
                apply_changes(call.workspace, changes)
        except (DefinitionError, ToolError) as error:
            self._unrecorded(f"The `changes` of {tool.name} cannot be made. {error}")
            raise ToolError(str(error)) from None

    def landed(self, key: str) -> LedgerEntry | None:
        return next((effect for effect in self.ledger if effect.key == key), None)

    def hooks(self, tool: Tool) -> dict[str, Any]:
        """Return stand-ins for the `preview` and `reconcile` hooks that the real tool has.

        What `verify` and `redact` did is part of a recorded result.
        """

        def preview(args: dict[str, Any], call: ToolCall, result: Any) -> Preview:
            recorded = self._results.peek(call.key, tool.name, files.as_facts(args))
            return Preview((recorded.preview.strip() if recorded else "") or tool.name)

        def reconcile(args: dict[str, Any], call: ToolCall, result: Any) -> Happened | NotHappened:
            return Happened(effect.result) if (effect := self.landed(call.key)) else NotHappened()

        return {kind: hook for kind, hook in (("preview", preview), ("reconcile", reconcile)) if kind in tool.hooks}


def stand_in(tool: Tool, invoke: Invoke, hooks: dict[str, Any]) -> Tool:
    """Return a tool with the same options and none of the same code.

    It is built afresh, so no subclass's method survives.
    """
    double = object.__new__(Tool)
    vars(double).update(vars(tool), function=invoke, invoke=invoke, hooks=hooks, signature=_AsJson(tool.signature))
    return double


def really(tool: Tool, function: Callable[..., Any], args: dict[str, Any], *more: Any) -> Any:
    """Call a real tool's `invoke`, or one of its hooks, with the arguments that its stand-in was given."""
    result = function(tool.signature.values(args), *more)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


class _AsJson:
    """A stand-in is given the arguments as they are stored, and not as the function's own types."""

    def __init__(self, signature: Signature) -> None:
        self.schema, self.validate = signature.schema, signature.validate
        self.values = copy.deepcopy


# Today's agents, loaded for trials: with their own models, another one, or none at all.


class RecordedCatalog(Catalog):
    """A catalog that knows its models by name only, so it needs no key and no provider's SDK."""

    def models_of(self, agent: Agent) -> list[Model]:
        names = [_name(agent, model) for model in (agent.model, agent.fallback_model) if model]
        return [Model(fallback_name(name, names[0]) if index else name, None) for index, name in enumerate(names)]


class CatalogWithModel(Catalog):
    def __init__(self, agents: Iterable[Runnable], model: str) -> None:
        self._model = model
        super().__init__(agents)

    def models_of(self, agent: Agent) -> list[Model]:
        return [connect(agent, self._model)]


def load_agents(sources: Sequence[str], *, recorded: bool = False, model: str | None = None) -> Catalog:
    return loading.load(
        sources, RecordedCatalog if recorded else partial(CatalogWithModel, model=model) if model else Catalog
    )


def _name(agent: Agent, model: object) -> str:
    """Return a model's name as a worker would give it, so that the agent's version is the one that its runs have."""
    if isinstance(model, str):
        return re.sub(r"^openai-\w+:", "openai:", model.strip())
    return connect(agent, model).name
