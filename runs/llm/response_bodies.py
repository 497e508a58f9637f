"""Reads from a provider's JSON what its SDK drops: an error in a 200, why a reply ended, and a number's last digits."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from sayso import codec

# Where OpenAI's and Anthropic's SDKs, and then Google's, keep their httpx client. None has a public name for it, and
# a user's model object comes with its client already made. With any other SDK the body stays unknown.
_HTTP_CLIENTS = (attrgetter("client._client"), attrgetter("client._api_client._async_httpx_client"))
_REPLY_KEYS = ("choices", "output", "content", "candidates")


@dataclass
class Captured:
    body: dict[str, Any] = field(default_factory=dict)


_current: ContextVar[Captured | None] = ContextVar("captured", default=None)


@contextmanager
def capturing(models: Iterable[Any]) -> Iterator[Captured]:
    """Capture the body of the response to a request made inside. Raises `ModelHTTPError` if it is only an error."""
    for model in models:
        for http_client in _HTTP_CLIENTS:
            with suppress(AttributeError):
                if _capture not in (hooks := http_client(model).event_hooks["response"]):
                    hooks.append(_capture)
    token = _current.set(captured := Captured())
    try:
        yield captured
    except Exception:  # An SDK makes what it can of a body with no reply in it, which is seldom the provider's words.
        _raise_if_only_an_error(captured.body)
        raise
    finally:
        _current.reset(token)
    _raise_if_only_an_error(captured.body)


async def _capture(response: Any) -> None:
    if captured := _current.get():
        captured.body = {}
        if response.status_code == 200 and "json" in response.headers.get("content-type", ""):
            with suppress(ValueError, RecursionError):
                body = codec.loads(await response.aread())
                captured.body = body if isinstance(body, dict) else {}


def _raise_if_only_an_error(body: dict[str, Any]) -> None:
    """Raise `ModelHTTPError` for a 200 whose body holds nothing but an error.

    Gateways answer 200 before they know how the call will go. The status that they mean is the error's `code`.
    """
    from pydantic_ai.exceptions import ModelHTTPError

    if (error := body.get("error")) and not any(body.get(key) for key in _REPLY_KEYS) and "status" not in body:
        code = str(error.get("code")) if isinstance(error, dict) else ""
        status = int(code) if code.isdecimal() and len(code) == 3 and code[0] in "45" else 500
        raise ModelHTTPError(status, str(body.get("model", "unknown")), error)


def error_in(body: dict[str, Any]) -> Any:
    """Return an error that came beside a reply, as when the server behind a gateway fails half way."""
    match body:
        case {"choices": [{"error": error}, *_]} if error:
            return error
    return body.get("error")


def finish_message_in(body: dict[str, Any]) -> Any:
    match body:
        case {"candidates": [{"finishMessage": message}, *_]} | {"promptFeedback": {"blockReasonMessage": message}}:
            return message or ""
    return ""


def arguments_in(body: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the arguments of the calls that have them as an object and not as text, in order and with every digit."""
    match body:
        case {"content": list(calls)} | {"candidates": [{"content": {"parts": list(calls)}}, *_]}:
            pass
        case {"choices": [{"message": {"tool_calls": list(calls)}}, *_]} | {"output": list(calls)}:
            pass
        case _:
            return []
    found = []
    for call in calls:
        match call:
            case {"input": dict(args)} | {"functionCall": {"args": dict(args)}}:
                found.append(args)
            case {"function": {"arguments": dict(args)}} | {"arguments": dict(args)}:
                found.append(args)
    return found
