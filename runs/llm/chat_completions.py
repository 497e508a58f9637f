"""Makes pydantic-ai's Chat Completions model work with the servers that imitate OpenAI's only roughly.

Import it only for such a model: it needs OpenAI's SDK.
"""

import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import Any

from openai.types.chat.chat_completion_chunk import ChoiceDelta, ChoiceDeltaToolCallFunction
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, ThinkingPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

_DETAILS = "reasoning_details"
_CONTENT = "reasoning_content"


def tolerate_compatible_servers(model: OpenAIChatModel) -> None:
    """Add `Tolerant` to a model's class. The object may be the user's, with a provider and a profile of its own."""
    if not isinstance(model, Tolerant):
        model.__class__ = _mixed(Tolerant, type(model))


@cache
def _mixed(mixin: type, original: type) -> Any:
    return type(original.__name__, (mixin, original), {})


class Tolerant(OpenAIChatModel):
    """A mixin that accepts the quirks of OpenAI-compatible servers.

    It and `TolerantStream` override some private hooks, so pyproject.toml bounds pydantic-ai's version.
    """

    _demands_reasoning = False

    async def request(self, *args: Any, **options: Any) -> ModelResponse:
        """Make a request, and repeat it with `reasoning_content` if the server demands that.

        DeepSeek and Kimi want `reasoning_content` with every call, even one that another model made.

        Other servers refuse that field, and nothing tells the two apart but the refusal itself.
        """
        was_known = self._demands_reasoning
        try:
            return await super().request(*args, **options)
        except ModelHTTPError as error:
            if was_known or not _misses_reasoning(error):
                raise
        self._demands_reasoning = True
        return await super().request(*args, **options)

    @asynccontextmanager
    async def request_stream(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """Open a stream, and do so again with `reasoning_content` if the server demands that."""
        was_known = self._demands_reasoning
        async with AsyncExitStack() as stack:
            try:
                stream = await stack.enter_async_context(super().request_stream(*args, **options))
            except ModelHTTPError as error:
                if was_known or not _misses_reasoning(error):
                    raise
                self._demands_reasoning = True
                stream = await stack.enter_async_context(super().request_stream(*args, **options))
            yield stream

    @property
    def streamed_response_cls(self) -> Any:
        return _mixed(TolerantStream, super().streamed_response_cls)

    def validate_completion(self, response: Any) -> Any:
        for choice in response.choices or []:
            choice.finish_reason = choice.finish_reason or "stop"
            for call in getattr(getattr(choice, "message", None), "tool_calls", None) or []:
                call.id = "" if call.id is None else str(call.id)
                if (function := getattr(call, "function", None)) and not isinstance(function.arguments, str):
                    function.arguments = json.dumps(function.arguments)
        return super().validate_completion(response)

    def _process_thinking(self, message: Any) -> list[ThinkingPart] | None:
        parts = super()._process_thinking(message) or []
        return [*parts, *_unread_thinking(message.model_extra or {}, bool(parts), self.system)] or None

    def _map_model_response(self, message: ModelResponse) -> Any:
        details = [part for part in message.parts if isinstance(part, ThinkingPart) and part.id == _DETAILS]
        rest = [part for part in message.parts if part not in details]
        mapped: Any = super()._map_model_response(replace(message, parts=rest) if details else message)
        if mapped:
            for part in details:
                mapped.update(part.provider_details)
            if self._demands_reasoning and mapped.get("tool_calls"):
                mapped.setdefault(_CONTENT, "")
        return mapped


def _misses_reasoning(error: ModelHTTPError) -> bool:
    said = str(error.body).lower()
    return error.status_code == 400 and _CONTENT in said and ("missing" in said or "passed back" in said)


def _unread_thinking(extra: dict[str, Any], has_thinking: bool, provider: str) -> list[ThinkingPart]:
    """Return the thinking among a message's `extra` fields that pydantic-ai drops, and that the server wants back."""
    parts = []
    if not has_thinking and extra.get(_CONTENT) == "":
        parts.append(ThinkingPart("", id=_CONTENT, provider_name=provider))
    if details := extra.get(_DETAILS):  # A class that reads this field itself leaves it out of the extras.
        parts.append(ThinkingPart("", id=_DETAILS, provider_name=provider, provider_details={_DETAILS: details}))
    return parts


class TolerantStream(OpenAIStreamedResponse):
    """A mixin that accepts the same quirks in a stream, and gives the response that the whole message would have."""

    _extra: dict[str, Any] | None = None

    async def validate_chunks(self) -> AsyncIterator[Any]:
        # A server that sends usage with every chunk sends the total so far, which must not be added up.
        self._model_profile = {**self._model_profile, "openai_chat_streaming_repeats_usage_totals": True}
        self._extra, calls = {}, _Calls()
        async for chunk in super().validate_chunks():
            for choice in chunk.choices or []:
                choice.delta = choice.delta or ChoiceDelta()  # Without one, its finish reason would be ignored.
                for call in choice.delta.tool_calls or []:
                    calls.repair(call)
                _gather_thinking(self._extra, choice.delta.model_extra or {})
            yield chunk

    def _advance_part_boundary(self, source: Any) -> None:
        """Do nothing. A message has one text, even if thinking or a call comes between two of its chunks."""

    def get(self) -> ModelResponse:
        response = super().get()
        has_thinking = any(isinstance(part, ThinkingPart) and part.id != "content" for part in response.parts)
        parts = [*response.parts, *_unread_thinking(self._extra or {}, has_thinking, self.provider_name)]
        response.parts = sorted(parts, key=_place_in_message)
        return response


def _place_in_message(part: Any) -> int:
    """Return 0 for a field of thinking, 1 for the content with any thinking that is tagged in it, and 2 for a call."""
    return 2 if part.part_kind == "tool-call" else int(part.part_kind != "thinking" or part.id == "content")


@dataclass
class _Call:
    """What has come of one call in a stream."""

    number: int
    id: str | None = None
    name: str | None = None
    last_character: str = ""

    def is_followed_by(self, chunk: Any) -> bool:
        """Return whether a chunk with this call's index begins another call."""
        if not (self.name and chunk.function.name):
            return False
        if chunk.id and self.id:
            return bool(chunk.id != self.id)
        begins_afresh = self.last_character == "}" and (chunk.function.arguments or "{").startswith("{")
        return begins_afresh or chunk.function.name != self.name


class _Calls:
    """Tells a stream's calls apart. Some servers number them all 0 or not at all, or repeat the name in each chunk."""

    def __init__(self) -> None:
        self._numbers = count()
        self._by_index: dict[int | None, _Call] = {}

    def repair(self, chunk: Any) -> None:
        function = chunk.function = chunk.function or ChoiceDeltaToolCallFunction()
        chunk.id = None if chunk.id in (None, "") else str(chunk.id)
        if not isinstance(function.arguments, str | None):
            function.arguments = json.dumps(function.arguments)
        call = self._by_index.get(chunk.index)
        if call is None or call.is_followed_by(chunk):
            call = self._by_index[chunk.index] = _Call(next(self._numbers))
        if function.name == call.name:
            function.name = None
        call.id, call.name = call.id or chunk.id, call.name or function.name
        call.last_character = (function.arguments or "").rstrip()[-1:] or call.last_character
        chunk.index, chunk.id = call.number, call.id


def _gather_thinking(extra: dict[str, Any], delta: dict[str, Any]) -> None:
    """Add a chunk's thinking to the message's `extra` fields. The text of one detail comes in many pieces."""
    if delta.get(_CONTENT) == "":
        extra[_CONTENT] = ""
    for piece in delta.get(_DETAILS) or []:
        details = extra.setdefault(_DETAILS, [])
        last = details[-1] if details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
        if field and all(last.get(key) == piece.get(key) for key in ("type", "index")):
            text = (last.get(field) or "") + (piece.get(field) or "")
            last.update({key: value for key, value in piece.items() if value}, **{field: text})
        else:
            details.append(dict(piece))
