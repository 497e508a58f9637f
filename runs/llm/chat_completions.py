"""Makes pydantic-ai's Chat Completions model work with the servers that imitate OpenAI's only roughly.

Import it only for such a model: it needs OpenAI's SDK.
"""

import json
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, ThinkingPart
from pydantic_ai.models.openai import OpenAIChatModel

_DETAILS = "reasoning_details"
_CONTENT = "reasoning_content"


def tolerate_compatible_servers(model: OpenAIChatModel) -> None:
    """Add `Tolerant` to a model's class. The object may be the user's, with a provider and a profile of its own."""
    if not isinstance(model, Tolerant):
        model.__class__ = _tolerant(type(model))


@cache
def _tolerant(original: type[OpenAIChatModel]) -> type[OpenAIChatModel]:
    return type(original.__name__, (Tolerant, original), {})


class Tolerant(OpenAIChatModel):
    """A mixin that accepts the quirks of OpenAI-compatible servers.

    Two of the hooks that it overrides have private names, so pyproject.toml bounds pydantic-ai's version.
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
            said = str(error.body).lower()
            is_missing = _CONTENT in said and ("missing" in said or "passed back" in said)
            if was_known or error.status_code != 400 or not is_missing:
                raise
        self._demands_reasoning = True
        return await super().request(*args, **options)

    def validate_completion(self, response: Any) -> Any:
        for choice in response.choices or []:
            choice.finish_reason = choice.finish_reason or "stop"
            for call in getattr(getattr(choice, "message", None), "tool_calls", None) or []:
                call.id = "" if call.id is None else str(call.id)
                if (function := getattr(call, "function", None)) and not isinstance(function.arguments, str):
                    function.arguments = json.dumps(function.arguments)
        return super().validate_completion(response)

    def _process_thinking(self, message: Any) -> list[ThinkingPart] | None:
        parts, extra = super()._process_thinking(message) or [], message.model_extra or {}
        if not parts and extra.get(_CONTENT) == "":
            parts.append(ThinkingPart("", id=_CONTENT, provider_name=self.system))
        if details := extra.get(_DETAILS):  # A class that reads this field itself leaves it out of the extras.
            parts.append(ThinkingPart("", id=_DETAILS, provider_name=self.system, provider_details={_DETAILS: details}))
        return parts or None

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
