"""Reads a model's final answer out of a reply. The verdict is stored with the reply, so a replay never re-judges it."""

import copy
import json
from typing import Any

from sayso import Agent, codec
from sayso.agents import OUTPUT_TOOL
from sayso.errors import InvalidValue


def judged(agent: Agent, parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The reply's `parts`, and either its `output`, a `correction` for the model, or neither if it calls tools."""
    answers = [part for part in parts if agent.output and part["kind"] == "call" and part["tool"] == OUTPUT_TOOL]
    parts = [_as_text(part) if any(part is answer for answer in answers) else part for part in parts]
    if any(part["kind"] == "call" for part in parts):
        early = f"Your {OUTPUT_TOOL} was not accepted, since other calls were still to run. Give it again, alone."
        return {"parts": parts, **({"correction": early} if answers else {})}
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


def answer_in(parts: list[dict[str, Any]]) -> str:
    """The text that a reply gives as its answer: without its thinking, and without what OpenAI marks as commentary."""
    texts = [part for part in parts if part["kind"] == "text" and not _is_commentary(part)]
    return "\n\n".join(part["text"] for part in [part for part in texts if "call" in part][:1] or texts)


def _is_commentary(part: dict[str, Any]) -> bool:
    return bool(part.get("provider", {}).get("provider_details", {}).get("phase") == "commentary")


def _as_text(answer: dict[str, Any]) -> dict[str, Any]:
    """The answer is stored as text, so that it needs no step. `call` has what it takes to send it back as it came."""
    args = answer["args"]
    text = json.dumps(args, ensure_ascii=False) if isinstance(args, str) else codec.as_text(args)
    return {"kind": "text", "text": text, "call": {key: answer[key] for key in ("id", "provider") if key in answer}}


def _parsed(text: str) -> Any:
    try:
        return codec.loads(text.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return text
