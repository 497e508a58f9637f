"""Anthropic's Messages API, with signed thinking and a prompt cache."""

import hashlib
import re
from itertools import accumulate

from tests.support.providers import files
from tests.support.providers.server import Call, StandIn, Words, dumps, pieces_of, tokens_in, words_of

BINDING_MODEL = "claude-sonnet-5-5"
"""It always thinks, and binds each thought to the prompt before it."""
_SHORTEST_CACHED = 4096


def _blocks(body, kind=None):
    return [block for message in body["messages"] for block in message["content"] if kind in (None, block["type"])]


def _system(body):
    system = body.get("system") or []
    return [{"type": "text", "text": system}] if isinstance(system, str) else system


def _thinking(body):
    return body.get("thinking", {"type": "adaptive" if body["model"] == BINDING_MODEL else "disabled"})


def _digest(value):
    return hashlib.sha256(dumps(value).encode()).hexdigest()


def _replies_of_this_turn(body):
    """A turn begins with a user's own words, and goes on through tool calls and their results."""
    replies = []
    for message in body["messages"]:
        if message["role"] == "assistant":
            replies.append(message)
        elif any(block["type"] != "tool_result" for block in message["content"]):
            replies = []
    return replies


def plain_schemas(server, body):
    """https://github.com/anthropics/claude-code/issues/5973"""
    for tool in body.get("tools", []):
        if tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"}:
            yield "input_schema does not support oneOf, allOf, or anyOf at the top level"


def valid_property_names(server, body):
    """https://github.com/beautyfree/appstore-connect-mcp/issues/2"""
    for tool in body.get("tools", []):
        if not all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in tool["input_schema"].get("properties", {})):
            yield "Property keys should match the pattern"


def no_blank_text(server, body):
    """https://github.com/home-assistant/core/issues/175637"""
    results = [block["content"] for block in _blocks(body, "tool_result") if isinstance(block.get("content"), list)]
    for block in [*_system(body), *_blocks(body), *(block for content in results for block in content)]:
        if block["type"] == "text" and not block["text"].strip():
            yield "text content blocks must contain non-whitespace text"


def valid_ids(server, body):
    """https://github.com/maximhq/bifrost/issues/5097"""
    for block in _blocks(body, "tool_use"):
        if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
            yield f"tool_use.id {block['id']!r} should match the pattern"


def every_call_is_answered(server, body):
    """https://github.com/Chainlit/chainlit/issues/2662"""
    calls = []
    for message in [*body["messages"], {"content": []}]:
        if sorted(calls) != sorted(block.get("tool_use_id", "") for block in message["content"][: len(calls)]):
            yield "`tool_use` ids were found without `tool_result` blocks immediately after"
        calls = [block["id"] for block in message["content"] if block["type"] == "tool_use"]


def room_for_thinking(server, body):
    """The SDK's `ThinkingConfigEnabledParam`."""
    if _thinking(body)["type"] == "enabled" and not 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"]:
        yield "`thinking.budget_tokens` must be at least 1024 and less than `max_tokens`"


def no_forced_tool_while_thinking(server, body):
    """https://github.com/mastra-ai/mastra/issues/7507"""
    if _thinking(body)["type"] == "enabled" and body.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "Thinking may not be enabled when tool_choice forces tool use."


def a_turn_begins_with_thinking(server, body):
    """https://github.com/VicBilibily/GCMP/issues/28"""
    replies = _replies_of_this_turn(body)
    if _thinking(body)["type"] == "enabled" and replies and replies[0]["content"][0]["type"] != "thinking":
        yield "When thinking is enabled, a final assistant message must start with a thinking block"


def genuine_thinking(server, body):
    """https://github.com/anthropics/anthropic-sdk-python/issues/1598"""
    for block in _blocks(body, "thinking"):
        if server.thoughts.get(block["signature"]) != block["thinking"]:
            yield "Invalid `signature` in `thinking` block"


def thinking_keeps_its_prefix(server, body):
    """The SDK's `BetaThinkingDroppedInputTransformation`, and pydantic-ai's `AnthropicStaleThinkingBlockWarning`."""
    if server.stale_thoughts(body) and "block_binding" not in _thinking(body):
        yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def few_cache_points(server, body):
    """pydantic-ai's `anthropic_cache` setting gives the limit."""
    if sum("cache_control" in each for each in [body, *body.get("tools", []), *_system(body), *_blocks(body)]) > 4:
        yield "At most 4 blocks may have cache_control"


class Anthropic(StandIn):
    default_model = "claude-haiku-4-5"
    file_limits = files.ANTHROPIC
    rules = (
        plain_schemas,
        valid_property_names,
        no_blank_text,
        valid_ids,
        every_call_is_answered,
        room_for_thinking,
        no_forced_tool_while_thinking,
        a_turn_begins_with_thinking,
        genuine_thinking,
        thinking_keeps_its_prefix,
        few_cache_points,
    )

    def reset(self):
        super().reset()
        self.thoughts, self.bindings, self.cached, self.usages = {}, {}, set(), []

    def connect(self, name, **options):
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(base_url=self.url, api_key="unused"), **options)

    def render(self, reply, body):
        content, thinking = [self._block(part) for part in reply.parts], _thinking(body)["type"]
        if thinking == "adaptive" or (thinking == "enabled" and not _replies_of_this_turn(body)):
            signature = self.new_id("signature")
            self.thoughts[signature] = "Let me think."
            if body["model"] == BINDING_MODEL:
                self.bindings[signature] = _digest(self.prompt(body))
            content.insert(0, {"type": "thinking", "thinking": self.thoughts[signature], "signature": signature})
        self.usages.append(self._input_usage(body) | {"output_tokens": tokens_in(content)})
        dropped = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "messages"}
        has_calls = any(isinstance(part, Call) for part in reply.parts)
        return {
            "id": self.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reply.finish or ("tool_use" if has_calls else "end_turn"),
            "usage": self.usages[-1],
            "input_transformations": [dropped] * self.stale_thoughts(body),
        }

    def _block(self, part):
        if isinstance(part, Call):
            return {"type": "tool_use", "id": part.id or self.new_id("toolu_"), "name": part.name, "input": part.args}
        return {"type": "text", "text": part}

    def _input_usage(self, body):
        """The prompt up to each cache point is stored, and the longest stored start of it is read."""
        blocks, prompt = [*body.get("tools", []), *_system(body), *_blocks(body)], self.prompt(body)
        sizes = list(accumulate(map(tokens_in, prompt)))
        keys = list(accumulate(map(_digest, prompt), lambda before, block: _digest(before + block)))
        points = [index for index, block in enumerate(blocks) if "cache_control" in block]
        points += [len(blocks) - 1] if "cache_control" in body else []
        points = [index for index in points if sizes[index] >= _SHORTEST_CACHED]
        covered = sizes[max(points)] if points else 0
        read = max(
            (size for key, size in zip(keys, sizes, strict=True) if key in self.cached and size <= covered), default=0
        )
        self.cached |= {keys[index] for index in points}
        return {
            "input_tokens": sizes[-1] - covered,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": covered - read,
        }

    def stale_thoughts(self, body):
        """How many of the request's thoughts were made after another prompt than the one that they now follow."""
        prompt = self.prompt(body)
        return sum(
            block.get("signature") in self.bindings and self.bindings[block["signature"]] != _digest(prompt[:index])
            for index, block in enumerate(prompt)
        )

    def events(self, message, body):
        """The SDK's `RawMessageStreamEvent`. The input is counted at the start, and the output at the end."""
        usage = message["usage"]
        empty = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield {"type": "message_start", "message": message | empty}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            blank = {key: type(block[key])() for key in ("text", "thinking", "signature", "input") if key in block}
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            for delta in self._deltas(block):
                yield Words(delta.get("text", ""), {"type": "content_block_delta", "index": index, "delta": delta})
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}}
        yield {"type": "message_stop"}

    def _deltas(self, block):
        if block["type"] == "text":
            yield from ({"type": "text_delta", "text": word} for word in words_of(block["text"]))
        elif block["type"] == "thinking":
            yield from ({"type": "thinking_delta", "thinking": piece} for piece in pieces_of(block["thinking"]))
            yield {"type": "signature_delta", "signature": block["signature"]}
        elif block["type"] == "tool_use":
            pieces = ["", *pieces_of(dumps(block["input"]) if block["input"] else "")]
            yield from ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def prompt(self, body):
        blocks = [*body.get("tools", []), *_system(body), *_blocks(body)]
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]

    def results(self, body):
        contents = [block.get("content", "") for block in _blocks(body, "tool_result")]
        return [
            each if isinstance(each, str) else "".join(block.get("text", "") for block in each) for each in contents
        ]

    def max_tokens(self, body):
        return body["max_tokens"]
