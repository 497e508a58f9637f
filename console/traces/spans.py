"""Makes OpenTelemetry spans of a run's events, named by the GenAI conventions.

Those are not stable, so they are spelled out here. A span is made by the event that ends it, and its id is derived. So
any process can make it, and a replay makes none.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from runs.engine.catalog import FALLBACK_MARK
from runs.history import History
from runs.journal import Record, Type
from runs.journal.events import STOPPED
from runs.journal.records import ClosedRecord, ModelCallRecord, OpenedRecord
from runs.journal.values import Part
from runs.llm import transcript
from runs.llm.transcript import ModelMessage, UserMessage
from runs.models import Run
from runs.states import StepKind, StepState
from sayso import codec

_RUN_ENDINGS = (Type.COMPLETED, Type.FAILED, Type.CANCELLED)
_ATTEMPT_ENDINGS = (Type.SUCCEEDED, Type.RETRYING, Type.UNKNOWN, Type.CALL_FAILED)
_SETTLINGS = (Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED, Type.NOT_HAPPENED)
# Where the conventions have another name for a provider than pydantic-ai has.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-gla": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


@dataclass(frozen=True)
class Span:
    name: str
    id: int
    parent: int | None
    """None at the top of a tree of runs, where the caller's span is the parent if there is one."""
    began: datetime
    ending: Record
    attributes: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    """The kind of error, never its text."""


def derived_id(*parts: object, size: int = 8) -> int:
    return int.from_bytes(hashlib.sha256(" ".join(map(str, ("sayso", *parts))).encode()).digest()[:size])


def spans_of(run: Run, records: list[Record], *, is_workflow: bool) -> Iterator[Span]:
    """Yield the spans that these events of a run end."""
    intents: dict[int | None, Record] = {}
    openings: dict[str, OpenedRecord] = {}
    attempted: set[tuple[int | None, int]] = set()
    began, has_ended = run.created_at, False
    for record in (each for each in records if not each.copied):
        if record.type is Type.INTENDED:
            intents[record.step] = record
        elif record.type is Type.OPENED:
            openings[record.approval] = record
        elif record.type is Type.CLOSED and record.approval in openings:
            yield _approval_span(run, openings.pop(record.approval), record)
        elif record.type in (Type.REPLIED, Type.MODEL_FAILED):
            yield _model_call_span(run, record)
        elif record.type in _RUN_ENDINGS:
            yield _run_span(run, began, record, is_workflow=is_workflow, is_sequel=has_ended)
            began, has_ended = record.at, True
        elif record.type is Type.RESUMED and has_ended:
            began = record.at
        elif record.type in (*_ATTEMPT_ENDINGS, *_SETTLINGS):
            intent = intents.pop(record.step, None)
            number = (intent or record).data.get("attempt")
            if number and record.type in _ATTEMPT_ENDINGS and (record.step, number) not in attempted:
                attempted.add((record.step, number))
                yield _attempt_span(run, intent, record, number)
            elif record.type in _SETTLINGS and record.data.get("source") != "answer":
                yield _settlement_span(run, record)


def common_attributes(run: Run) -> dict[str, Any]:
    return {"sayso.run.id": run.id, "gen_ai.agent.name": run.agent, "gen_ai.conversation.id": run.conversation}


def _run_span(run: Run, began: datetime, ending: Record, *, is_workflow: bool, is_sequel: bool) -> Span:
    """Return the span of a run.

    A failed run can be resumed or cancelled. Its span has ended by then, so the rest is a span beneath it.
    """
    operation, state = "invoke_workflow" if is_workflow else "invoke_agent", ending.type.removeprefix("run.")
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.workflow.name": run.agent if is_workflow else None,
        "gen_ai.agent.version": run.version or None,
        "sayso.run.state": "interrupted" if "interrupted_by" in ending.data else state,
        "sayso.run.flags": run.flag_list or None,
        "sayso.run.steps": run.steps,
        "sayso.run.forked_from": run.forked_from_id,
        **{f"sayso.label.{name}": value for name, value in run.labels.items()},
    }
    own, parent = derived_id(run.id), derived_id(run.parent_id) if run.parent_id else None
    own, parent = (derived_id(run.id, ending.seq), own) if is_sequel else (own, parent)
    error = state if ending.type is Type.FAILED else None
    return Span(f"{operation} {run.agent}", own, parent, began, ending, attributes, error)


def _model_call_span(run: Run, record: ModelCallRecord) -> Span:
    provider, _, model = record.data["model"].removesuffix(FALLBACK_MARK).partition(":")
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": record.input_tokens,
        "gen_ai.usage.output_tokens": record.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": record.data.get("cache_read_tokens"),
        "gen_ai.usage.cache_creation.input_tokens": record.data.get("cache_write_tokens"),
        "sayso.cost": None if record.cost_micros is None else record.cost_micros / 1e6,
        "sayso.attempt": record.data.get("attempt"),
    }
    own, fault = derived_id(run.id, record.seq), record.data.get("fault")
    error = None if fault == STOPPED else fault
    return Span(f"chat {model}", own, derived_id(run.id), _start_of(record), record, attributes, error)


def _attempt_span(run: Run, intent: Record | None, ending: Record, number: int) -> Span:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": ending.tool,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": intent.data.get("key") if intent else f"{run.id}-{ending.step}",
        "sayso.attempt": number,
        "sayso.policy": intent.data.get("policy") if intent else None,
    }
    if ending.type is Type.SUCCEEDED:
        error = "unverified" if ending.data.get("unverified") else None
    else:
        error = "unknown_outcome" if ending.data.get("doubt") or ending.type is Type.UNKNOWN else "failed"
    own, began = derived_id(run.id, ending.step, number), intent.at if intent else _start_of(ending)
    return Span(f"execute_tool {ending.tool}", own, derived_id(run.id), began, ending, attributes, error)


def _approval_span(run: Run, opened: OpenedRecord, closed: ClosedRecord) -> Span:
    attributes = {
        "gen_ai.tool.name": opened.tool,
        "sayso.approval.id": opened.approval,
        "sayso.approval.kind": opened.data["kind"],
        "sayso.approval.state": closed.data["state"],
    }
    own = derived_id(run.id, closed.seq)
    return Span(f"await_approval {opened.tool}", own, derived_id(run.id), opened.at, closed, attributes)


def _settlement_span(run: Run, record: Record) -> Span:
    """Return the span of a call that ended without an attempt: refused, a duplicate, or found out about afterwards."""
    attributes = {
        "gen_ai.tool.name": record.tool,
        "sayso.call.outcome": record.type.removeprefix("call."),
        "sayso.call.source": record.data.get("source") or record.data.get("cause"),
    }
    own, error = derived_id(run.id, record.seq), "failed" if record.type is Type.CALL_FAILED else None
    return Span(f"settle_call {record.tool}".strip(), own, derived_id(run.id), record.at, record, attributes, error)


def _start_of(record: Record) -> datetime:
    return record.at - timedelta(milliseconds=record.duration_ms or 0)


class Content:
    """The prompts, arguments and results that spans carry when they are asked for, from masked events."""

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
            if isinstance(message, ModelMessage):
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
            yield "gen_ai.input.messages", [_message(UserMessage(codec.as_text(self._history.input)))]
            if "output" in ending.data:
                yield "gen_ai.output.messages", [_answer([_text(codec.as_text(ending.data["output"]))])]
        else:
            yield "gen_ai.tool.call.arguments", self._args[ending.seq]
            if "result" in ending.data:
                yield "gen_ai.tool.call.result", ending.data["result"]


def _message(message: transcript.UserMessage | transcript.ToolResults) -> dict[str, Any]:
    if isinstance(message, UserMessage):
        return {"role": "user", "parts": [_text(message.text)]}
    return {"role": "tool", "parts": [{"type": "tool_call_response", "response": each} for each in message.results]}


def _answer(parts: list[dict[str, Any]]) -> dict[str, Any]:
    calls = any(part["type"] == "tool_call" for part in parts)
    return {"role": "assistant", "parts": parts, "finish_reason": "tool_call" if calls else "stop"}


def _part(stored: Part) -> dict[str, Any]:
    if stored["kind"] == "call":
        return {"type": "tool_call", "name": stored["tool"], "arguments": stored["args"]}
    return _text(stored["text"]) | ({"type": "reasoning"} if stored["kind"] == "thinking" else {})


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "content": text}
