"""Reads a model's final answer out of a reply. The verdict is stored with the reply, so a replay never re-judges it."""

import json
from typing import Any

from sayso import Agent
from sayso.agents import OUTPUT_TOOL
from sayso.errors import InvalidValue


def judged(agent: Agent, parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The reply's `parts`, and either its `output`, a `correction` for the model, or neither if it calls tools."""
    answers = [part for part in parts if agent.output and part["kind"] == "call" and part["tool"] == OUTPUT_TOOL]
    # The answer is no tool call: it is kept as text, so that it needs no result and no step.
    parts = [_as_text(part) if any(part is answer for answer in answers) else part for part in parts]
    if any(part["kind"] == "call" for part in parts):
        early = f"Your {OUTPUT_TOOL} was not accepted, since other calls were still to run. Give it again, alone."
        return {"parts": parts, **({"correction": early} if answers else {})}
    text = "\n\n".join(part["text"] for part in parts if part["kind"] == "text")
    if agent.output is None:
        return {"parts": parts, "output": text}
    try:
        value = answers[0]["args"] if answers else _parsed(text)
        if agent.output.schema.get("type") != "object" and isinstance(value, dict) and value.keys() == {"response"}:
            value = value["response"]
        return {"parts": parts, "output": agent.output.to_json(agent.output.validate(value))}
    except InvalidValue as invalid:
        return {
            "parts": parts,
            "correction": f"That answer is not valid: {invalid}. Call {OUTPUT_TOOL} with one that is.",
        }


def _as_text(answer: dict[str, Any]) -> dict[str, Any]:
    return {"kind": "text", "text": json.dumps(answer["args"], ensure_ascii=False)}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return text
