"""The tools that the engine carries out itself: delegating, sleeping, keeping notes, asking, and hearing signals."""

import copy
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any
from uuid import UUID

from sayso.exceptions import DefinitionError, InvalidValue, ToolError
from sayso.options import check_group, check_number
from sayso.schemas import Annotation
from sayso.tools import BuiltIn, Tool

if TYPE_CHECKING:
    from sayso.agents import Runnable


@dataclass(frozen=True)
class Write:
    """A call that was no read, as the journal has it. Secrets are masked."""

    run_id: str
    tool: str
    args: dict[str, Any]
    result: Any
    status: str
    """`done`, `unverified` if its result failed a check, or `unknown` if it was in doubt at a cancellation."""


@dataclass(frozen=True)
class Outcome:
    """How a child run ended. `flags` and `writes` come from its journal, whatever its output says."""

    run_id: str | None
    """None if it could not be started."""
    state: str
    """`completed`, `failed` or `cancelled`."""
    output: Any = None
    error: str | None = None
    flags: list[str] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    """Its own, and those of its children."""


class ChildFailed(ToolError):
    """The child run failed or was cancelled. It may have written first: `outcome.writes` says."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.error)
        self.outcome = outcome


class Delegation(BuiltIn):
    """An agent as a tool. With a name alone, any worker may have it."""

    def __init__(self, to: "Runnable | str") -> None:
        self.to = None if isinstance(to, str) else to
        name = to if isinstance(to, str) else to.name
        given = dict(self.to.input_schema) if self.to else {}
        shared = {"$defs": given.pop("$defs")} if "$defs" in given else {}
        schema = {"type": "object", "properties": {"input": given}, "required": ["input"], **shared}
        about = self.to.description if self.to else ""
        super().__init__(name, f"Hand a task to the agent {name}, which sees only `input`. {about}".strip(), schema)


class Sleep(BuiltIn):
    """`ctx.sleep`. Its events name no tool, and it does not count as a tool call."""

    def __init__(self) -> None:
        super().__init__("sleep", "Wait.", {"type": "object", "properties": {"seconds": {"type": "number"}}})


@cache
def sleep_tool() -> Sleep:
    return Sleep()


# The plan, the scratchpad, and reading on in a cut result. `ctx.plan` and `ctx.note` call the first two.

PLAN = "update_plan"
NOTE = "write_note"
READ_RESULT = "sayso_read_result"
_ITEM = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "pattern": r"\S", "maxLength": 1000},
        "status": {"enum": ["todo", "doing", "done"], "default": "todo"},
    },
    "required": ["text"],
    "additionalProperties": False,
}


class Memory(BuiltIn):
    """A tool whose step only records its arguments. `outcome` is what that step ends with."""

    def __init__(self, name: str, description: str, /, **properties: dict[str, object]) -> None:
        required = [each for each, schema in properties.items() if "default" not in schema]
        shape = {"properties": properties, "required": required, "additionalProperties": False}
        super().__init__(name, description, {"type": "object", **shape})
        self.result, self.source = "Saved.", "memory"


def plan_tool() -> Memory:
    description = "Set your whole plan, and again whenever it changes. The people who approve your actions read it."
    return Memory(PLAN, description, steps={"type": "array", "items": _ITEM, "maxItems": 100})


def note_tool() -> Memory:
    description = "Keep a fact under a name. You still have your notes once old messages have been left out."
    name: dict[str, object] = {"type": "string", "pattern": r"\S", "maxLength": 100}
    return Memory(NOTE, description, name=name, text={"type": "string", "maxLength": 10_000})


@cache
def result_reader() -> Memory:
    reader = Memory(
        READ_RESULT,
        "Read more of a result that Sayso has cut. With `find`, skip ahead to where that exact text next occurs.",
        result={"type": "integer", "minimum": 1, "description": "The result's number, from its notice."},
        offset={"type": "integer", "minimum": 0, "default": 0, "description": "The character to begin at."},
        find={"type": "string", "maxLength": 1000, "default": ""},
    )
    reader.result, reader.source = "The model was shown that part of the result.", "excerpt"
    return reader


# The tool with which an agent asks a person. `ctx.ask` is a call of the same tool.

ASK_PERSON = "ask_person"
_SCHEMA = {
    "type": "object",
    "properties": {
        "question": {"type": "string", "pattern": r"\S", "maxLength": 10_000},
        "choices": {
            "description": "The answers to choose from. Leave it out for an answer in free text.",
            "type": ["array", "null"],
            "items": {"type": "string", "pattern": r"\S", "maxLength": 500},
            "maxItems": 50,
            "uniqueItems": True,
        },
    },
    "required": ["question"],
    "additionalProperties": False,
}
_DESCRIPTION = "Ask a member of staff, and wait for the answer. They see only the question, so make it complete."


class Question(BuiltIn):
    """The tool that puts a question to people."""

    def __init__(self, to: str | Sequence[str] | None, timeout: float | None, answer: Any = str) -> None:
        super().__init__(ASK_PERSON, _DESCRIPTION, _SCHEMA)
        try:
            self.answer = None if answer is str else Annotation(answer)
            """The type of its answer, unless that is plain text."""
        except TypeError as error:
            raise DefinitionError(f"No form can be made for the answer {answer!r}: {error}.") from None
        self.to = _groups("A question's `to`", to)
        self.patience = 72 * 3600 if timeout is None else timeout
        """How long it waits for its answer. A tool's own `timeout` is for one attempt."""
        check_number("A question's timeout", self.patience)

    def read(self, given: Any) -> Any:
        """Return a recorded answer as a value of the question's type, or raise `InvalidValue`."""
        if self.answer:  # Never strictly, since the journal holds a date or an enum as JSON does.
            return self.answer.validate(copy.deepcopy(given), strict=False)
        return str(given)


def ask_person(*, to: str | Sequence[str] | None = None, timeout: float | None = None) -> Tool:
    """Return a tool for an `Agent` whose question waits in the queue for any approver, or for the groups `to`."""
    return Question(to, timeout)


# The tool with which an agent waits for a signal. `ctx.wait_for` is a call of the same tool.

WAIT_FOR_SIGNAL = "wait_for_signal"
MAX_SIGNAL_KEY = 255
SIGNAL_KEPT_SECONDS = 7 * 86400


def signal_key(given: object) -> str:
    """Return a signal's key in the one spelling that senders and runs compare, or raise `InvalidValue`."""
    if isinstance(given, bool) or not isinstance(given, str | int | UUID):
        raise InvalidValue({"key": "must be text or a whole number"})
    key = unicodedata.normalize("NFC", " ".join((given if isinstance(given, str) else str(given)).split()))
    if not 0 < len(key) <= MAX_SIGNAL_KEY:
        raise InvalidValue({"key": f"must be from 1 to {MAX_SIGNAL_KEY} characters long"})
    if not key.isprintable():
        raise InvalidValue({"key": "may not hold control characters or invisible ones"})
    return key


class SignalWait(BuiltIn):
    """The tool that waits for a signal."""

    def __init__(self, timeout: float, senders: str | Sequence[str] | None, since: float) -> None:
        key = {"type": ["string", "integer"], "description": "The key that the signal is sent with, exactly."}
        schema = {"type": "object", "properties": {"key": key}, "required": ["key"], "additionalProperties": False}
        about = "Wait for the next signal from outside that has this key, and get its data. It may take days."
        super().__init__(WAIT_FOR_SIGNAL, about, schema)
        self.senders = _groups("A signal's `senders`", senders)
        check_number("The timeout for a signal", timeout, zero=True)
        check_number("A signal's `since`", since, zero=True)
        if since > SIGNAL_KEPT_SECONDS:
            raise DefinitionError(f"Signals are kept for seven days, so `since` may be at most {SIGNAL_KEPT_SECONDS}.")
        self.patience, self.since = timeout, since


def wait_for_signal(
    *, timeout: float = 72 * 3600, senders: str | Sequence[str] | None = None, since: float = 0
) -> Tool:
    """Return a tool for an `Agent` that waits for a signal from the requester, an operator or the groups `senders`."""
    return SignalWait(timeout, senders, since)


def _groups(what: str, given: str | Sequence[str] | None) -> tuple[str, ...]:
    named = given if isinstance(given, Iterable) and not isinstance(given, str) else [] if given is None else [given]
    return tuple(check_group(what, name) for name in named)
