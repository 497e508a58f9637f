"""Tells a model's failures apart: which are worth another attempt, and what to tell the operator about the rest."""

from enum import StrEnum

from runs.loop.providers import Reply


class Fault(StrEnum):
    RATE_LIMIT = "rate_limit"
    OUTAGE = "outage"
    EMPTY = "empty"
    CUT_OFF = "cut_off"
    BAD_KEY = "bad_key"
    NO_QUOTA = "no_quota"
    TOO_LONG = "too_long"
    NOT_FOUND = "not_found"
    REFUSED = "refused"


UNAVAILABLE = (Fault.RATE_LIMIT, Fault.OUTAGE)
"""Retried, and counted by the breaker."""
BAD_REPLY = (Fault.EMPTY, Fault.CUT_OFF)
"""Retried a few times. The provider itself is working."""

EXPLANATIONS = {
    Fault.RATE_LIMIT: "The model's provider is limiting the rate of requests.",
    Fault.OUTAGE: "The model's provider is not answering properly. Check its address, and that it is running.",
    Fault.EMPTY: "The model's reply was empty.",
    Fault.CUT_OFF: "The model's reply was cut off at its length limit. The agent's max_tokens raises that.",
    Fault.BAD_KEY: "The provider refused the API key. Give the worker a valid one.",
    Fault.NO_QUOTA: "The provider says that the account has no quota or credit left.",
    Fault.TOO_LONG: (
        "The conversation is too long for the model's context. "
        "Set the agent's window below that size, or give it a model with a larger one."
    ),
    Fault.NOT_FOUND: (
        "The provider has no such model, or its address is wrong. "
        "Check the model's name and the base URL, which usually ends in /v1."
    ),
    Fault.REFUSED: "The provider refused the request.",
}


def fault_of(error: BaseException) -> Fault:
    from pydantic_ai import exceptions as library

    if "exceed_context_size_error" in str(getattr(error, "body", "")):  # llama.cpp's name, which the library lacks.
        return Fault.TOO_LONG
    kinds: list[tuple[type[BaseException], Fault]] = [
        (library.ModelQuotaExceededError, Fault.NO_QUOTA),
        (library.ModelRateLimitError, Fault.RATE_LIMIT),
        (library.ModelAuthenticationError, Fault.BAD_KEY),
        (library.ModelContextWindowExceededError, Fault.TOO_LONG),
        (library.ModelNotFoundError, Fault.NOT_FOUND),
        (library.ModelRequestRejectedError, Fault.REFUSED),
        (library.ModelEmptyResponseError, Fault.EMPTY),
        (library.OutputTokenLimitExceeded, Fault.CUT_OFF),
        (library.ContentFilterError, Fault.REFUSED),
        (library.UserError, Fault.REFUSED),
    ]
    for kind, fault in kinds:
        if isinstance(error, kind):
            return fault
    status = error.status_code if isinstance(error, library.ModelHTTPError) else 500
    known = {401: Fault.BAD_KEY, 403: Fault.BAD_KEY, 429: Fault.RATE_LIMIT, 408: Fault.OUTAGE, 409: Fault.OUTAGE}
    return known.get(status, Fault.REFUSED if 400 <= status < 500 else Fault.OUTAGE)


def flaw_in(reply: Reply) -> Fault | None:
    """A reply that was cut off is never acted on: its last call may hold half an amount."""
    if reply.finish == "length":
        return Fault.CUT_OFF
    if reply.finish == "content_filter":
        return Fault.REFUSED
    has_content = any(
        part["kind"] == "call" or (part["kind"] == "text" and part["text"].strip()) for part in reply.parts
    )
    return None if has_content else Fault.EMPTY
