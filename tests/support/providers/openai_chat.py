"""OpenAI's Chat Completions, and the reasoning fields of the servers that imitate it."""

import re

from tests.support.providers import files
from tests.support.providers.server import Call, StandIn, Words, dumps, pieces_of, tokens_in, words_of

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def schema_problems(name, schema):
    if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "const", "not"}:
        yield f"Invalid schema for function {name!r}: it must be a plain object at the top level."


def arrays_say_what_they_hold(server, body):
    """https://github.com/spacelift-io/spacectl/issues/402"""
    pending = [body.get("tools", [])]
    while pending:
        each = pending.pop()
        if isinstance(each, dict) and each.get("type") == "array" and "items" not in each:
            yield "Invalid schema for a function: array schema missing items."
        pending += each.values() if isinstance(each, dict) else each if isinstance(each, list) else []


def _calls(body):
    return [call for message in body["messages"] for call in message.get("tool_calls", [])]


def plain_schemas(server, body):
    """https://github.com/nspady/google-calendar-mcp/issues/39"""
    for tool in body.get("tools", []):
        yield from schema_problems(tool["function"]["name"], tool["function"]["parameters"])


def valid_names(server, body):
    """In the history too: https://github.com/microsoft/semantic-kernel/issues/4447"""
    for each in [*body.get("tools", []), *_calls(body)]:
        if not NAME.fullmatch(each["function"]["name"]):
            yield f"The function name {each['function']['name']!r} does not match the pattern."


def short_ids(server, body):
    """https://github.com/vercel/ai/issues/8132"""
    yield from (f"The id {call['id']!r} is longer than 40 characters." for call in _calls(body) if len(call["id"]) > 40)


def every_call_is_answered(server, body):
    """https://github.com/aliasrobotics/cai/issues/111"""
    waiting = []
    for message in [*body["messages"], {"role": "end"}]:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif message["role"] == "tool" or waiting:
            yield "A message with tool_calls must be followed by a tool message for each id."
            return
        else:
            waiting = [call["id"] for call in message.get("tool_calls", [])]


def reasoning_content_comes_back(server, body):
    """DeepSeek in thinking mode: https://github.com/abhigyanpatwari/GitNexus/issues/43"""
    messages = body["messages"]
    turn = max(index for index, message in enumerate(messages) if message["role"] == "user")
    if "reasoning_content" in server.reasoning:
        for index, message in enumerate(messages[turn:], turn):
            if message.get("tool_calls") and "reasoning_content" not in message:
                yield f"Missing `reasoning_content` field in the assistant message at message index {index}."


def reasoning_details_come_back(server, body):
    """Gemini through OpenRouter: https://github.com/microsoft/agent-framework/issues/2947"""
    if expected := server.reasoning.get("reasoning_details"):
        for message in body["messages"]:
            if message.get("tool_calls") and message.get("reasoning_details") != expected:
                yield "Reasoning details must be preserved in each request."


class OpenAIChat(StandIn):
    default_model = "gpt-4.1"
    file_limits = files.OPENAI
    rules = (
        plain_schemas,
        arrays_say_what_they_hold,
        valid_names,
        short_ids,
        every_call_is_answered,
        reasoning_content_comes_back,
        reasoning_details_come_back,
    )

    def reset(self):
        super().reset()
        self.reasoning = {}
        """Fields to add to every reply. With any, it is a compatible server that wants them back."""

    def connect(self, name, **options):
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel(name, provider=OpenAIProvider(base_url=f"{self.url}/v1", api_key="unused"), **options)

    def render(self, reply, body):
        calls = [
            {
                "id": part.id or self.new_id("call_"),
                "type": "function",
                "function": {"name": part.name, "arguments": dumps(part.args)},
            }
            for part in reply.parts
            if isinstance(part, Call)
        ]
        text = "".join(part for part in reply.parts if isinstance(part, str)) or None
        message = {"role": "assistant", "content": text, **self.reasoning, **({"tool_calls": calls} if calls else {})}
        choice = {"index": 0, "message": message, "finish_reason": reply.finish or ("tool_calls" if calls else "stop")}
        asked, said = tokens_in(self.prompt(body)), tokens_in(message)
        usage = {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
        about = {"id": self.new_id("chatcmpl-"), "object": "chat.completion", "created": 1, "model": body["model"]}
        return about | {"choices": [choice], "usage": usage}

    def events(self, completion, body):
        """The SDK's `ChatCompletionChunk`. Usage comes in a last chunk with no choices, and only if it is asked for."""
        about = {key: completion[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        ending = dict(completion["choices"][0])
        for delta in self._deltas(ending.pop("message")):
            choice = {"index": 0, "delta": delta, "finish_reason": None}
            yield Words(delta.get("content") or "", about | {"choices": [choice]})
        yield about | {"choices": [ending | {"delta": {}}]}
        if body.get("stream_options", {}).get("include_usage") and completion.get("usage"):
            yield about | {"choices": [], "usage": completion["usage"]}
        yield b"data: [DONE]\n\n"

    def _deltas(self, message):
        yield {"role": "assistant", "content": ""}
        for name in ("reasoning", "reasoning_content", "refusal"):
            if message.get(name) is not None:
                yield from ({name: piece} for piece in pieces_of(message[name]) or [""])
        for detail in message.get("reasoning_details", []):
            unsigned = {key: value for key, value in detail.items() if key != "signature"}
            yield from (
                {"reasoning_details": [unsigned | {"text": each}]} for each in pieces_of(detail.get("text", ""))
            )
            yield {"reasoning_details": [detail | {"text": ""} if "text" in detail else detail]}
        yield from ({"content": word} for word in words_of(message["content"] or ""))
        for index, call in enumerate(message.get("tool_calls", [])):
            arguments = call["function"]["arguments"]
            first, *rest = ["", *pieces_of(arguments)] if isinstance(arguments, str) else [arguments]
            yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": first}}]}
            yield from ({"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in rest)

    def error(self, message):
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}

    def prompt(self, body):
        return [body.get("tools"), *body["messages"]]

    def results(self, body):
        return [message["content"] for message in body["messages"] if message["role"] == "tool"]

    def max_tokens(self, body):
        return body["max_completion_tokens"]
