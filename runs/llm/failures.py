"""Classifies a model's failures: which are worth another attempt, and what to tell the operator about the rest."""

import re
from enum import StrEnum

from runs.llm.replies import Reply, answer_in


class FailureKind(StrEnum):
    """Why a call to a model failed."""

    RATE_LIMIT = "rate_limit"
    OUTAGE = "outage"
    EMPTY = "empty"
    CUT_OFF = "cut_off"
    UNFINISHED = "unfinished"
    BAD_KEY = "bad_key"
    NO_QUOTA = "no_quota"
    TOO_LONG = "too_long"
    NOT_FOUND = "not_found"
    REFUSED = "refused"
    FILES = "files"
    NO_STREAM = "no_stream"


class StreamBroke(Exception):
    """A stream ended before its reply did."""


class RanAway(Exception):
    """A stream went on far past the reply's limit."""


class CannotStream(Exception):
    """A server refused a request for a stream, or ignored that it was one."""


UNAVAILABLE = (FailureKind.RATE_LIMIT, FailureKind.OUTAGE)
"""Retried, and counted by the breaker."""
BAD_REPLY = (FailureKind.EMPTY, FailureKind.CUT_OFF, FailureKind.UNFINISHED)
"""Retried a few times. The provider itself is working."""

EXPLANATIONS = {
    FailureKind.RATE_LIMIT: "The model's provider is limiting the rate of requests.",
    FailureKind.OUTAGE: "The model's provider is not answering properly. Check its address, and that it is running.",
    FailureKind.EMPTY: "The model's reply was empty.",
    FailureKind.CUT_OFF: "The model's reply was cut off at its length limit. The agent's max_tokens raises that.",
    FailureKind.UNFINISHED: "The model did not finish its reply.",
    FailureKind.BAD_KEY: "The provider refused the API key. Give the worker a valid one.",
    FailureKind.NO_QUOTA: "The provider says that the account has no quota or credit left.",
    FailureKind.TOO_LONG: (
        "The conversation is too long for the model's context. "
        "Set the agent's window below that size, or give it a model with a larger one."
    ),
    FailureKind.NOT_FOUND: (
        "The provider has no such model, or its address is wrong. "
        "Check the model's name and the base URL, which usually ends in /v1."
    ),
    FailureKind.REFUSED: "The provider refused the request.",
    FailureKind.FILES: "The provider refused a request that had files.",
    FailureKind.NO_STREAM: "The model's server cannot stream. Give the agent stream=False.",
}

# How a reply ended, in the words of the servers that pydantic-ai has none for, or too broad a one. None is cleanly.
_FINISHES: dict[str, FailureKind | None] = {
    **dict.fromkeys(["stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_call", "tool_use"]),
    **dict.fromkeys(["length", "max_tokens", "model_length"], FailureKind.CUT_OFF),
    **dict.fromkeys(["error", "network_error", "insufficient_system_resource"], FailureKind.OUTAGE),
    "model_context_window_exceeded": FailureKind.TOO_LONG,
}
_LIBRARY_FINISHES = {
    "stop": None,
    "tool_call": None,
    "length": FailureKind.CUT_OFF,
    "content_filter": FailureKind.REFUSED,
}
# Error codes that pydantic-ai does not know, or does not look for in the body of a 200.
_CODES = {
    "exceed_context_size_error": FailureKind.TOO_LONG,
    "context_length_exceeded": FailureKind.TOO_LONG,
    "insufficient_quota": FailureKind.NO_QUOTA,
    "invalid_api_key": FailureKind.BAD_KEY,
}
_ABOUT_FILES = re.compile(r"\b(images?|image_url|pdfs?|multi-?modal|binary content)\b", re.IGNORECASE)


def classify_error(error: BaseException) -> FailureKind:
    """Classify an exception from a model's request."""
    from pydantic_ai import exceptions as library

    status = error.status_code if isinstance(error, library.ModelHTTPError) else None
    if status == 402:
        return FailureKind.NO_QUOTA
    for code, fault in _CODES.items():
        if status and code in str(getattr(error, "body", "")):
            return fault
    kinds: list[tuple[type[BaseException], FailureKind]] = [
        (CannotStream, FailureKind.NO_STREAM),
        (RanAway, FailureKind.CUT_OFF),
        (library.ModelQuotaExceededError, FailureKind.NO_QUOTA),
        (library.ModelRateLimitError, FailureKind.RATE_LIMIT),
        (library.ModelAuthenticationError, FailureKind.BAD_KEY),
        (library.ModelContextWindowExceededError, FailureKind.TOO_LONG),
        (library.ModelNotFoundError, FailureKind.NOT_FOUND),
        (library.ModelRequestRejectedError, FailureKind.REFUSED),
        (library.ModelEmptyResponseError, FailureKind.EMPTY),
        (library.OutputTokenLimitExceeded, FailureKind.CUT_OFF),
        (library.ContentFilterError, FailureKind.REFUSED),
        (library.UserError, FailureKind.REFUSED),
    ]
    for kind, fault in kinds:
        if isinstance(error, kind):
            return fault
    status = status or 500
    known = {
        401: FailureKind.BAD_KEY,
        403: FailureKind.BAD_KEY,
        429: FailureKind.RATE_LIMIT,
        408: FailureKind.OUTAGE,
        409: FailureKind.OUTAGE,
    }
    return known.get(status, FailureKind.REFUSED if 400 <= status < 500 else FailureKind.OUTAGE)


def may_be_about_files(fault: FailureKind, error: BaseException | None) -> bool:
    """Check whether a request might go through without its files.

    A model that takes no pictures is a 404 at OpenRouter and a 500 at llama.cpp, so there the words decide.
    """
    if fault in (FailureKind.REFUSED, FailureKind.TOO_LONG):
        return True
    said = str(getattr(error, "body", error))
    return fault in (FailureKind.NOT_FOUND, FailureKind.OUTAGE) and bool(_ABOUT_FILES.search(said))


def classify_reply(reply: Reply) -> FailureKind | None:
    """Return why a reply cannot be used, or None if it can.

    Only a reply that ended cleanly is acted on. Any other may hold half a sentence, or half an amount.
    """
    word = reply.provider_finish.lower()
    if reply.finish != "content_filter" and word in _FINISHES:
        fault = _FINISHES[word]
    elif reply.finish or word:
        fault = _LIBRARY_FINISHES.get(reply.finish or "", FailureKind.UNFINISHED)
    else:
        fault = None  # Some servers never say.
    has_content = any(part["kind"] == "call" for part in reply.parts) or answer_in(reply.parts).strip()
    return fault or (None if has_content else FailureKind.EMPTY)


def finish_description(reply: Reply) -> str:
    """Return what the provider said of how a reply ended."""
    return ": ".join(filter(None, [reply.provider_finish, reply.explanation]))
