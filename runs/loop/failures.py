"""Tells a model's failures apart: which are worth another attempt, and what to tell the operator about the rest."""

from enum import StrEnum

from runs.loop.replies import Reply, answer_in


class Fault(StrEnum):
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


UNAVAILABLE = (Fault.RATE_LIMIT, Fault.OUTAGE)
"""Retried, and counted by the breaker."""
BAD_REPLY = (Fault.EMPTY, Fault.CUT_OFF, Fault.UNFINISHED)
"""Retried a few times. The provider itself is working."""

EXPLANATIONS = {
    Fault.RATE_LIMIT: "The model's provider is limiting the rate of requests.",
    Fault.OUTAGE: "The model's provider is not answering properly. Check its address, and that it is running.",
    Fault.EMPTY: "The model's reply was empty.",
    Fault.CUT_OFF: "The model's reply was cut off at its length limit. The agent's max_tokens raises that.",
    Fault.UNFINISHED: "The model did not finish its reply.",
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

# How a reply ended, in the words of the servers that pydantic-ai has none for, or too broad a one. None is cleanly.
_FINISHES: dict[str, Fault | None] = {
    **dict.fromkeys(["stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_call", "tool_use"]),
    **dict.fromkeys(["length", "max_tokens", "model_length"], Fault.CUT_OFF),
    **dict.fromkeys(["error", "network_error", "insufficient_system_resource"], Fault.OUTAGE),
    "model_context_window_exceeded": Fault.TOO_LONG,
}
_LIBRARY_FINISHES = {"stop": None, "tool_call": None, "length": Fault.CUT_OFF, "content_filter": Fault.REFUSED}
# Error codes that pydantic-ai does not know, or does not look for in the body of a 200.
_CODES = {
    "exceed_context_size_error": Fault.TOO_LONG,
    "context_length_exceeded": Fault.TOO_LONG,
    "insufficient_quota": Fault.NO_QUOTA,
    "invalid_api_key": Fault.BAD_KEY,
}


def fault_of(error: BaseException) -> Fault:
    from pydantic_ai import exceptions as library

    status = error.status_code if isinstance(error, library.ModelHTTPError) else None
    if status == 402:
        return Fault.NO_QUOTA
    for code, fault in _CODES.items():
        if status and code in str(getattr(error, "body", "")):
            return fault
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
    status = status or 500
    known = {401: Fault.BAD_KEY, 403: Fault.BAD_KEY, 429: Fault.RATE_LIMIT, 408: Fault.OUTAGE, 409: Fault.OUTAGE}
    return known.get(status, Fault.REFUSED if 400 <= status < 500 else Fault.OUTAGE)


def flaw_in(reply: Reply) -> Fault | None:
    """Only a reply that ended cleanly is acted on. Any other may hold half a sentence, or half an amount."""
    word = reply.provider_finish.lower()
    if reply.finish != "content_filter" and word in _FINISHES:
        fault = _FINISHES[word]
    elif reply.finish or word:
        fault = _LIBRARY_FINISHES.get(reply.finish or "", Fault.UNFINISHED)
    else:
        fault = None  # Some servers never say.
    has_content = any(part["kind"] == "call" for part in reply.parts) or answer_in(reply.parts).strip()
    return fault or (None if has_content else Fault.EMPTY)


def providers_account(reply: Reply) -> str:
    """What the provider said of how a reply ended."""
    return ": ".join(filter(None, [reply.provider_finish, reply.explanation]))
