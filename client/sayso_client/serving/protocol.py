"""What Sayso sends to an application, and what goes back. A 4xx status tells Sayso that nothing happened."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sayso_client.errors import ToolError
from sayso_client.files import File, in_result

MAX_BODY_BYTES = 8 * 2**20
MAX_BODY_BYTES_WITH_FILES = 64 * 2**20
"""For an application that has a tool which takes a `File`."""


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
    undoes: str = ""
    """In an undo: the `key` of the call that it reverses."""
    result: Any = None
    """In an undo: what that call returned, as JSON data."""


@dataclass(frozen=True)
class Happened:
    """The write took effect, and this is what it would have returned."""

    result: Any = None


@dataclass(frozen=True)
class NotHappened:
    """The write did not take effect."""


class Retryable(Exception):
    """The call failed, nothing happened, and Sayso may try again, `after` seconds from now at the earliest."""

    def __init__(self, *args: object, after: float | None = None) -> None:
        super().__init__(*args)
        self.after = after


class BadRequest(ToolError):
    """The request was turned away before any function was called."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Answer(NamedTuple):
    body: bytes
    status: int
    headers: dict[str, str]


def json_answer(value: Any, status: int = 200) -> Answer:
    """Decimals, dates and ids become text."""
    return Answer(
        json.dumps(value, default=lambda part: in_result(part) if isinstance(part, File) else str(part)).encode(),
        status,
        {"Content-Type": "application/json"},
    )


def refusal(error: ToolError | Retryable) -> Answer:
    if isinstance(error, ToolError):
        return json_answer({"error": str(error)}, error.status if isinstance(error, BadRequest) else 422)
    answer = json_answer({"error": str(error)}, 429)
    if error.after:
        answer.headers["Retry-After"] = str(math.ceil(error.after))
    return answer


def unverified(result: Any, problem: str) -> Answer:
    """Say that a write ran, and that something is wrong with its result."""
    answer = json_answer(result)
    answer.headers["Sayso-Unverified"] = " ".join(problem.split()).encode("ascii", "replace").decode()[:500]
    return answer
