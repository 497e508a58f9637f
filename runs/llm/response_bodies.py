"""Reads from a provider's JSON what its SDK drops: an error in a 200, why a reply ended, and a number's last digits."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

from sayso import codec

# Where OpenAI's and Anthropic's SDKs, and then Google's, keep their httpx client. None has a public name for it, and
# a user's model object comes with its client already made. With any other SDK the body stays unknown.
_HTTP_CLIENTS = (attrgetter("client._client"), attrgetter("client._api_client._async_httpx_client"))
_REPLY_KEYS = ("choices", "output", "content", "candidates")
# A stream's size is bounded, with room for each token's envelope and for events that repeat the whole prompt.
_STREAM_BYTES, _STREAM_BYTES_PER_TOKEN = 16 * 2**20, 4096


@dataclass
class Captured:
    most_bytes: int
    body: dict[str, Any] = field(default_factory=dict)
    """Of a stream, only what this module reads, gathered from its events into the shape of a whole body."""
    is_stream: bool = False


_current: ContextVar[Captured | None] = ContextVar("captured", default=None)


@contextmanager
def capturing(models: Iterable[Any], max_tokens: int) -> Iterator[Captured]:
    """Capture the body of the response to a request made inside. Raises `ModelHTTPError` if it is only an error."""
    for model in models:
        for http_client in _HTTP_CLIENTS:
            with suppress(AttributeError):
                if _capture not in (hooks := http_client(model).event_hooks["response"]):
                    hooks.append(_capture)
    token = _current.set(captured := Captured(_STREAM_BYTES + _STREAM_BYTES_PER_TOKEN * max_tokens))
    try:
        yield captured
    except Exception as error:
        # An SDK makes what it can of a body with no reply in it, which is seldom the provider's words. It does know
        # the status of its own provider's error events.
        if not (captured.is_stream and hasattr(error, "status_code")):
            _raise_if_only_an_error(captured.body)
        raise
    finally:
        _current.reset(token)
    _raise_if_only_an_error(captured.body)


async def _capture(response: Any) -> None:
    if captured := _current.get():
        kind = response.headers.get("content-type", "")
        captured.body, captured.is_stream = {}, False
        if response.status_code != 200:
            return
        if "json" in kind:
            captured.body = _parsed(await response.aread())
        else:  # SDKs read a stream whatever its type is said to be.
            response.aiter_bytes = partial(_watched, response.aiter_bytes, captured)


def _parsed(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(body := codec.loads(text), dict):
            return body
    return {}


async def _watched(
    read: Callable[..., AsyncIterator[bytes]], captured: Captured, *args: Any, **options: Any
) -> AsyncIterator[bytes]:
    """Pass a response's bytes on to its SDK, and gather from the server-sent events among them."""
    size, line = 0, bytearray()
    async for chunk in read(*args, **options):
        if (size := size + len(chunk)) > captured.most_bytes:
            raise OverflowError(f"The response passed {captured.most_bytes:,} bytes, and was stopped")
        for piece in chunk.splitlines(keepends=True):
            line += piece
            if piece.endswith((b"\n", b"\r")):
                if line.startswith(b"data:"):
                    captured.is_stream = True
                    _gather(captured.body, _parsed(bytes(line[5:])))
                line.clear()
        yield chunk


def _gather(body: dict[str, Any], event: dict[str, Any]) -> None:
    """Add to `body` whatever an event has that `error_in`, `finish_message_in` or `arguments_in` would look for."""
    if error := error_in(event):
        body.update({"error": error} if event.get("error") else {"choices": [{"error": error}]})
    if message := finish_message_in(event):
        body["candidates"] = [{"finishMessage": message}]
    match event:
        case {"choices": [{"delta": delta}, *_]}:
            event = {"choices": [{"message": delta}]}
        case {"content_block": call} | {"type": "response.output_item.done", "item": call}:
            event = {"output": [call]}
    body.setdefault("streamed_arguments", []).extend(arguments_in(event))


def _raise_if_only_an_error(body: dict[str, Any]) -> None:
    """Raise `ModelHTTPError` for a 200 whose body holds nothing but an error.

    Gateways answer 200 before they know how the call will go. The status that they mean is the error's `code`.
    """
    from pydantic_ai.exceptions import ModelHTTPError

    if (error := body.get("error")) and not has_reply(body) and "status" not in body:
        code = str(error.get("code")) if isinstance(error, dict) else ""
        status = int(code) if code.isdecimal() and len(code) == 3 and code[0] in "45" else 500
        raise ModelHTTPError(status, str(body.get("model", "unknown")), error)


def has_reply(body: dict[str, Any]) -> bool:
    return any(body.get(key) for key in _REPLY_KEYS)


def error_in(body: dict[str, Any]) -> Any:
    """Return an error that came beside a reply, as when the server behind a gateway fails half way."""
    match body:
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"object": "error"}:  # vLLM's error is the whole event.
            return body
    return body.get("error")


def finish_message_in(body: dict[str, Any]) -> Any:
    match body:
        case {"candidates": [{"finishMessage": message}, *_]} | {"promptFeedback": {"blockReasonMessage": message}}:
            return message or ""
    return ""


def arguments_in(body: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the arguments of the calls that have them as an object and not as text, in order and with every digit."""
    match body:
        case {"streamed_arguments": list(gathered)}:
            return gathered.copy()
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
