"""Reads a model's response into the reply that the journal stores, and finds the final answer in it."""

import copy
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from runs.journal import events
from runs.journal.values import AnswerCall, Part
from runs.llm import response_bodies
from runs.llm.requests import ToolDefinitions
from sayso import Agent, codec
from sayso.agents import OUTPUT_TOOL
from sayso.exceptions import InvalidValue

# What a provider needs to get back with a part, such as the signature of a thought.
_KEPT = ("id", "signature", "provider_name", "provider_details")
BETWEEN_PARTS = "\n\n"


@dataclass(frozen=True)
class Reply:
    """A model's response in Sayso's own form."""

    parts: list[Part]
    provider: str | None
    finish: str | None
    """How it ended, in pydantic-ai's word. None if that has no word for it, or if the provider did not say."""
    input_tokens: int
    """With those that were read from the cache or written to it."""
    output_tokens: int
    cost: float | None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    provider_finish: str = ""
    """How it ended, in the provider's word."""
    explanation: str = ""
    """What the provider said of that, such as the words of a refusal."""
    details: dict[str, Any] = field(default_factory=dict)
    """What pydantic-ai needs to know of this response when it is sent back."""


def read(response: Any, body: dict[str, Any], tools: ToolDefinitions, cost: float | None) -> Reply:
    """Convert pydantic-ai's response into a `Reply`.

    `body` is the JSON that the response was made from, or empty if that is not known.
    """
    usage, details = response.usage, response.provider_details or {}
    exact = response_bodies.arguments_in(body)
    parts = [stored for part in response.parts if (stored := _stored(part, tools, exact))]
    error = response_bodies.error_in(body)
    explanation = error or details.get("refusal") or response_bodies.finish_message_in(body)
    if not explanation and response.finish_reason == "content_filter":
        explanation = " ".join(part["text"] for part in parts if part["kind"] == "text")
    finish = details.get("finish_reason") or details.get("block_reason") or ""
    return Reply(
        parts,
        response.provider_name,
        "error" if error else response.finish_reason if response.state == "complete" else None,
        usage.input_tokens,
        usage.output_tokens,
        cost,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        provider_finish="error" if error else str(finish) if response.state == "complete" else finish or response.state,
        explanation=codec.as_text(explanation)[:10_000],
        details=_details_to_keep(details),
    )


def _details_to_keep(details: dict[str, Any]) -> dict[str, Any]:
    """Return the provider's details that later requests need.

    Once Claude has dropped thinking from before a change of the prompt, later requests must let it do so again.
    """
    reasons = {(each.get("type"), each.get("reason")): None for each in details.get("input_transformations", [])}
    return {"input_transformations": [{"type": kind, "reason": reason} for kind, reason in reasons]} if reasons else {}


def _joined(text: str) -> str:
    """Join the halves of each character that a stream has split. A half that stands alone is kept as it came."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _stored(part: Any, tools: ToolDefinitions, exact: list[Any]) -> Part | None:
    """Return a part as the journal keeps it."""
    kept = {name: value for name in _KEPT if (value := getattr(part, name, None))}
    if part.part_kind in ("text", "thinking"):
        return _with_provider({"kind": part.part_kind, "text": _joined(part.content)}, kept)
    if part.part_kind != "tool-call":
        return None
    args = part.args
    with suppress(ValueError, RecursionError):  # Kept as text, the step fails as invalid and the model is told so.
        args = codec.loads(_joined(args).strip() or "null") if isinstance(args, str) else args
    if args in exact:  # The SDK parsed them, and rounded their numbers.
        args = exact.pop(exact.index(args))
    name, args = tools.received(part.tool_name, {} if args is None else args)
    return _with_provider({"kind": "call", "id": part.tool_call_id, "tool": name, "args": args}, kept)


def _with_provider(part: Part, provider: dict[str, Any]) -> Part:
    return {**part, "provider": provider} if provider else part


# The final answer. The verdict on it is stored with the reply, so a replay never judges it again.


def extract_output(agent: Agent, parts: list[Part]) -> events.JudgedReply:
    """Return the reply's `parts` with its `output`, or a `correction` for the model, or neither if it calls tools."""
    answers = [part for part in parts if agent.output and part["kind"] == "call" and part["tool"] == OUTPUT_TOOL]
    parts = [_as_text(part) if any(part is answer for answer in answers) else part for part in parts]
    if any(part["kind"] == "call" for part in parts):
        early = f"Your {OUTPUT_TOOL} was not accepted, since other calls were still to run. Give it again, alone."
        return {"parts": parts, "correction": early} if answers else {"parts": parts}
    if agent.output is None:
        return {"parts": parts, "output": answer_in(parts)}
    try:
        value = answers[0]["args"] if answers else _parsed(answer_in(parts))
        if agent.output.schema.get("type") != "object" and isinstance(value, dict) and value.keys() == {"response"}:
            value = value["response"]
        return {"parts": parts, "output": agent.output.to_json(agent.output.validate(copy.deepcopy(value)))}
    except InvalidValue as invalid:
        return {
            "parts": parts,
            "correction": f"That answer is not valid: {invalid}. Call {OUTPUT_TOOL} with one that is.",
        }


def answer_in(parts: list[Part]) -> str:
    """Return the text of a reply's answer, without its thinking or what OpenAI marks as commentary."""
    texts = [part for part in parts if part["kind"] == "text" and not _is_commentary(part)]
    return BETWEEN_PARTS.join(part["text"] for part in [part for part in texts if "call" in part][:1] or texts)


def words_in(parts: list[Part]) -> str:
    """Return what a reply says to its reader, which is what its deltas add up to.

    That leaves out thinking, commentary and the arguments of calls, even of the call that gives a structured answer.
    """
    texts = [part for part in parts if part["kind"] == "text" and "call" not in part and not _is_commentary(part)]
    return BETWEEN_PARTS.join(part["text"] for part in texts if part["text"])


def is_spoken(part: Any) -> bool:
    """Return whether `words_in` will count one of pydantic-ai's parts, once it is stored."""
    return part.part_kind == "text" and (part.provider_details or {}).get("phase") != "commentary"


def _is_commentary(part: Part) -> bool:
    return bool(part.get("provider", {}).get("provider_details", {}).get("phase") == "commentary")


def _as_text(answer: Part) -> Part:
    """Return a final answer as a text part, so that it needs no step.

    `call` has what it takes to send it back as it came.
    """
    args = answer["args"]
    text = json.dumps(args, ensure_ascii=False) if isinstance(args, str) else codec.as_text(args)
    call: AnswerCall = {"id": answer["id"]}
    if "provider" in answer:
        call["provider"] = answer["provider"]
    return {"kind": "text", "text": text, "call": call}


def _parsed(text: str) -> Any:
    try:
        return codec.loads(text.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return text
