"""The prompts, arguments and results that spans carry when they are asked for, from masked events."""

from collections.abc import Iterator
from typing import Any

from console.traces.spans import Span
from runs.history import History
from runs.journal import Record, Type
from runs.loop import transcript
from runs.loop.transcript import Replied, Said
from runs.states import StepKind, StepState
from sayso import codec


class Content:
    def __init__(self, masked: list[Record]) -> None:
        self._history = history = History(masked)
        self._replies = [each for each in history.steps if each.kind is StepKind.MODEL and each.state is StepState.DONE]
        self._args: dict[int, Any] = {}
        latest: dict[int | None, Any] = {step.number: step.asked for step in history.steps}
        for record in masked:  # An edit or a fallback changes them between attempts.
            latest[record.step] = record.data.get("edit", record.data.get("args", latest.get(record.step)))
            self._args[record.seq] = latest[record.step]
        self._heard: list[list[dict[str, Any]]] = [[]]
        for message in transcript.messages(history):
            if isinstance(message, Replied):
                self._heard.append([])
            else:
                self._heard[-1].append(_message(message))

    def of(self, span: Span) -> dict[str, str]:
        return {name: codec.as_text(value) for name, value in self._values(span)}

    def _values(self, span: Span) -> Iterator[tuple[str, Any]]:
        ending, operation = span.ending, span.attributes.get("gen_ai.operation.name")
        if operation == "chat":
            # Only what is new since the last reply, or the spans of a run would grow with its square.
            yield "gen_ai.input.messages", self._heard[sum(each.number < (ending.step or 0) for each in self._replies)]
            if ending.type is Type.REPLIED:
                yield "gen_ai.output.messages", [_answer([_part(each) for each in ending.data["parts"]])]
        elif ending.type in (Type.COMPLETED, Type.FAILED, Type.CANCELLED):
            yield "gen_ai.input.messages", [_message(Said(codec.as_text(self._history.input)))]
            if "output" in ending.data:
                yield "gen_ai.output.messages", [_answer([_text(codec.as_text(ending.data["output"]))])]
        else:
            yield "gen_ai.tool.call.arguments", self._args[ending.seq]
            if "result" in ending.data:
                yield "gen_ai.tool.call.result", ending.data["result"]


def _message(message: transcript.Said | transcript.Told) -> dict[str, Any]:
    if isinstance(message, Said):
        return {"role": "user", "parts": [_text(message.text)]}
    return {"role": "tool", "parts": [{"type": "tool_call_response", "response": each} for each in message.results]}


def _answer(parts: list[dict[str, Any]]) -> dict[str, Any]:
    calls = any(part["type"] == "tool_call" for part in parts)
    return {"role": "assistant", "parts": parts, "finish_reason": "tool_call" if calls else "stop"}


def _part(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["kind"] == "call":
        return {"type": "tool_call", "name": stored["tool"], "arguments": stored["args"]}
    return _text(stored["text"]) | ({"type": "reasoning"} if stored["kind"] == "thinking" else {})


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "content": text}
