"""OpenAI's Responses API, with a reasoning model: every reply begins with a reasoning item."""

from tests.support.providers import files
from tests.support.providers.openai_chat import NAME, OpenAIChat, arrays_say_what_they_hold, schema_problems
from tests.support.providers.server import Call, StandIn, Words, dumps, pieces_of, tokens_in, words_of


class Commentary(str):
    """A scripted text that is no part of the final answer."""


def _of_type(body, kind):
    return [item for item in body["input"] if item.get("type") == kind]


def plain_schemas(server, body):
    """OpenAI's rule for any function: https://github.com/langchain-ai/langchainjs/issues/9804"""
    for tool in body.get("tools", []):
        yield from schema_problems(tool["name"], tool["parameters"])


def valid_names(server, body):
    """Taken over from Chat Completions: https://github.com/microsoft/semantic-kernel/issues/4447"""
    for each in [*body.get("tools", []), *_of_type(body, "function_call")]:
        if not NAME.fullmatch(each["name"]):
            yield f"The function name {each['name']!r} does not match the pattern."


def short_ids(server, body):
    """https://github.com/AnswerDotAI/fastllm/issues/45"""
    for call in _of_type(body, "function_call"):
        if len(call["call_id"]) > 64:
            yield f"The call_id {call['call_id']!r} is longer than 64 characters."


def every_call_is_answered(server, body):
    """https://github.com/continuedev/continue/pull/11785"""
    calls, outputs = ([each["call_id"] for each in _of_type(body, f"function_call{end}")] for end in ("", "_output"))
    if sorted(calls) != sorted(outputs):
        yield "Each function call needs its output, and each output its call."


def known_items(server, body):
    """https://github.com/openai/openai-agents-python/issues/2020"""
    for item in body["input"]:
        if item.get("id") and item["id"] not in server.reasoning_of:
            yield f"Item with id {item['id']!r} not found."


def reasoning_keeps_its_following_item(server, body):
    """https://github.com/openai/openai-node/issues/1567"""
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        is_stored = item.get("type") == "reasoning" and item.get("id")
        if is_stored and server.reasoning_of.get(following.get("id")) != item["id"]:
            yield f"Item {item['id']!r} of type 'reasoning' was provided without its required following item."


def items_keep_their_reasoning(server, body):
    """https://github.com/TanStack/ai/issues/1212"""
    sent = {item.get("id") for item in body["input"]}
    for item in sent & server.reasoning_of.keys():
        if server.reasoning_of[item] not in sent:
            yield f"Item {item!r} was provided without its required 'reasoning' item."


class OpenAIResponses(StandIn):
    default_model = "gpt-5.4"
    file_limits = files.OPENAI
    rules = (
        plain_schemas,
        arrays_say_what_they_hold,
        valid_names,
        short_ids,
        every_call_is_answered,
        known_items,
        reasoning_keeps_its_following_item,
        items_keep_their_reasoning,
    )
    error = OpenAIChat.error

    def reset(self):
        super().reset()
        self.reasoning_of = {}
        """For the id of each item that it has given, the id of that reply's reasoning item."""

    def connect(self, name, **options):
        from pydantic_ai.models.openai import OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OpenAIProvider(base_url=f"{self.url}/v1", api_key="unused")
        return OpenAIResponsesModel(name, provider=provider, **options)

    def render(self, reply, body):
        reasoning = {"type": "reasoning", "id": self.new_id("rs_"), "summary": [], "encrypted_content": "sealed"}
        output = [reasoning, *map(self._item, reply.parts)]
        self.reasoning_of |= {item["id"]: reasoning["id"] for item in output}
        asked, said = tokens_in(self.prompt(body)), tokens_in(output)
        return {
            "id": self.new_id("resp_"),
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "incomplete" if reply.finish else "completed",
            "incomplete_details": {"reason": reply.finish} if reply.finish else None,
            "output": output,
            "usage": {"input_tokens": asked, "output_tokens": said, "total_tokens": asked + said},
        }

    def _item(self, part):
        if isinstance(part, Call):
            ids = {"id": self.new_id("fc_"), "call_id": part.id or self.new_id("call_")}
            return {"type": "function_call", **ids, "name": part.name, "arguments": dumps(part.args)}
        return {
            "type": "message",
            "id": self.new_id("msg_"),
            "role": "assistant",
            "status": "completed",
            "phase": "commentary" if isinstance(part, Commentary) else "final_answer",
            "content": [{"type": "output_text", "text": part, "annotations": []}],
        }

    def events(self, response, body):
        """The SDK's `ResponseStreamEvent`. Only the last, which repeats the whole response, has the usage."""
        begun = response | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
        events = [{"type": f"response.{stage}", "response": begun} for stage in ("created", "in_progress")]
        for index, item in enumerate(response["output"]):
            blank = {key: empty for key, empty in {"content": [], "arguments": ""}.items() if key in item}
            events.append({"type": "response.output_item.added", "output_index": index, "item": item | blank})
            events += [event | {"item_id": item["id"], "output_index": index} for event in self._item_events(item)]
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        events.append({"type": f"response.{response['status']}", "response": response})
        for number, event in enumerate(events):
            text = event["delta"] if event["type"] == "response.output_text.delta" else ""
            yield Words(text, event | {"sequence_number": number})

    def _item_events(self, item):
        if isinstance(arguments := item.get("arguments"), str):
            yield from (
                {"type": "response.function_call_arguments.delta", "delta": each} for each in pieces_of(arguments)
            )
            yield {"type": "response.function_call_arguments.done", "name": item["name"], "arguments": arguments}
        for index, summary in enumerate(item.get("summary", [])):
            at = {"summary_index": index}
            yield {"type": "response.reasoning_summary_part.added", **at, "part": summary | {"text": ""}}
            for piece in pieces_of(summary["text"]):
                yield {"type": "response.reasoning_summary_text.delta", **at, "delta": piece}
            yield {"type": "response.reasoning_summary_part.done", **at, "part": summary}
        for index, part in enumerate(item.get("content", [])):
            at, field = {"content_index": index}, "refusal" if part["type"] == "refusal" else "text"
            yield {"type": "response.content_part.added", **at, "part": part | {field: ""}}
            for word in words_of(part[field]):
                yield {"type": f"response.{part['type']}.delta", **at, "delta": word, "logprobs": []}
            yield {"type": f"response.{part['type']}.done", **at, field: part[field], "logprobs": []}
            yield {"type": "response.content_part.done", **at, "part": part}

    def prompt(self, body):
        return [body.get("tools"), body.get("instructions"), *body["input"]]

    def results(self, body):
        return [item["output"] for item in _of_type(body, "function_call_output")]

    def max_tokens(self, body):
        return body["max_output_tokens"]
