"""The exceptions of tools, workflows and definitions, and those that refuse a request."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from sayso.text import first_of


class ToolError(Exception):
    """The call failed, nothing happened, and trying again would not help."""


class Retryable(Exception):
    """The call failed, nothing happened, and it may be tried again, `after` seconds from now at the earliest."""

    def __init__(self, *args: object, after: float | None = None) -> None:
        super().__init__(*args)
        self.after = after


class Unverified(ToolError):
    """The call did run, but its `result` failed the tool's `verify` hook or its return annotation."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Unanswered(Exception):
    """The call was sent and its answer is lost. Like one that timed out, it may land yet."""


class Rejected(Exception):
    """The call did not run: a person (named in `by`), a policy or a deadline refused it.

    With `revise`, the person asked for the changes in `reason`, and expects to be asked again.
    """

    def __init__(self, reason: str, by: str | None = None, revise: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.by = by
        self.revise = revise


class TimedOut(Exception):
    """No signal that the run hears came within the timeout of `ctx.wait_for`."""


class DefinitionError(Exception):
    """A tool or an agent is defined in a way that cannot work. The message says how to mend it."""


class InvalidValue(Exception):
    """A value does not fit its schema. `problems` maps each place, such as `flights.0.date`, to what is wrong there."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(f"{place}: {text}" if place else text for place, text in problems.items()))
        self.problems = problems


def suggest(word: object, known: Iterable[str]) -> str:
    """Return a sentence to follow "unknown X" that offers the nearest known word, or else all of them."""
    choices = sorted(known)
    if near := get_close_matches(str(word)[:100].strip().lower(), choices, n=1):
        return f"Did you mean {near[0]!r}?"
    if not choices:
        return "There are none yet."
    return f"Choose from: {first_of(choices, 20)}."


# The ways in which a request is turned down. Pages, the API and commands each present these in their own form.


class Refusal(Exception):
    """A request that changed nothing. The message is for the person who made it."""

    status = 400
    title = "That did not work"


class Forbidden(Refusal):
    status = 403
    title = "Not allowed"


class NotFound(Refusal):
    status = 404
    title = "Not found"


class Conflict(Refusal):
    status = 409
    title = "No longer possible"


class Invalid(Refusal):
    status = 422
    title = "Invalid input"

    def __init__(self, message: str, problems: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.problems = problems or {}

    @classmethod
    def at(cls, problems: dict[str, str]) -> "Invalid":
        """Build the exception from what is wrong at each place, such as `args.amount`."""
        return cls("; ".join(f"{place}: {text}" for place, text in problems.items()).removesuffix(".") + ".", problems)


class Tampered(Refusal):
    """Stored records do not match their hashes, so nothing is built on them."""

    status = 409
    title = "The record was altered"


class Throttled(Refusal):
    status = 429
    title = "Too many attempts"


class Misconfigured(Refusal):
    """The installation itself is set up in a way that cannot work."""

    status = 503
    title = "Sayso is not set up correctly"
