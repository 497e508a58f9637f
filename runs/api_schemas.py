"""The shapes of the requests and answers in the API of runs, and how a run or a step is put into its shape."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictInt, StrictStr

from runs import starting
from runs.files import intake, serving
from runs.models import Run
from runs.schemas import Body
from runs.selectors.status import RunStatus, statuses
from runs.states import State, StepKind, Wait
from runs.steps import Step
from sayso import builtin_tools, codec


class RunIn(Body):
    agent: str
    input: Any = Field(description="Text or any JSON.")
    context: dict[str, Any] | None = Field(
        default=None, description="What you vouch for. The model neither sees nor sets it."
    )
    labels: dict[str, str] | None = None
    budget: dict[str, Any] | None = Field(
        default=None, description="Replaces the fields of the agent's budget that it names."
    )
    continues: str | None = Field(default=None, description="An earlier run of the conversation.")
    if_waiting: Literal["queue", "interrupt"] | None = Field(
        default=None, description="With `continues`: wait behind its unfinished turns (the default), or interrupt them."
    )
    files: list[intake.FileIn] | None = Field(default=None, description="Pictures, PDFs and text files.")

    def as_request(self) -> starting.RunRequest:
        return starting.RunRequest(
            self.agent,
            self.input,
            self.context,
            self.labels or {},
            self.budget or {},
            self.continues,
            self.if_waiting or "queue",
            files=intake.decoded(self.files),
        )


class ResumeIn(Body):
    budget: dict[str, Any] | None = Field(default=None, description="New totals for the fields that it names.")
    note: str | None = Field(default=None, description="The model reads it before its next reply.")
    result: Any = Field(default=None, description="Stands in for the result of a call that cannot succeed.")
    step: int | None = Field(default=None, description="Which call `result` is for, if the last turn has several.")
    afresh: bool = Field(default=False, description="Take today's call in place of one that was never attempted.")


class ForkIn(Body):
    step: int = Field(description="The first step to do afresh.")
    input: Any = Field(default=None, description="Another input. A workflow then forks from step 1.")
    instructions: str | None = Field(default=None, description="Another prompt, for a model agent.")
    model: str | None = Field(default=None, description="Another model, by a name that the workers can use.")
    result: Any = Field(default=None, description="Stands in for the call at `step`, which then does not run.")


class UndoIn(Body):
    steps: list[StrictInt | StrictStr] | None = Field(
        default=None, description='The writes to undo, with a child\'s as "3.1". By default, all that have an undo.'
    )


class BulkIn(Body):
    action: Literal["cancel", "pause", "resume"]
    ids: list[str] = Field(description="From 1 to 200.")
    afresh: bool = Field(default=False, description="With `resume`: as for a single run.")


class SignalIn(Body):
    agent: str
    key: StrictStr | StrictInt = Field(description="What runs wait for. A number is the same key as its digits.")
    data: Any = Field(default=None, description="Any JSON, which the wait returns.")


class SignalOut(BaseModel):
    id: str
    agent: str
    sent_at: datetime


class Usage(BaseModel):
    steps: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    tokens: int
    cost: float | None = Field(description="US dollars, or null if a model's price is not known.")
    active_seconds: float


class WaitingOn(BaseModel):
    kind: str = Field(description=", ".join(Wait))
    id: str | None = Field(description="The approval, the run, the held name or the breaker.")
    until: datetime | None


class RunOut(BaseModel):
    id: str
    agent: str
    state: str = Field(description=", ".join(State))
    reason: str | None = Field(
        description="Paused: a code. Cancelled by a later turn: `interrupted`. Otherwise the cause in words."
    )
    detail: str | None = Field(description="Why it is paused, failed or cancelled, in words.")
    output: Any
    files: list[serving.FileOut] = Field(description="Those that came with its request.")
    flags: list[str]
    usage: Usage
    parent: str | None
    forked_from: str | None
    undoes: str | None = Field(description="The run whose writes it undoes.")
    waiting_on: WaitingOn | None
    continues: str | None
    labels: dict[str, str]
    requester: str | None
    created_at: datetime
    updated_at: datetime


class StepOut(BaseModel):
    number: int
    kind: str = Field(description="model, tool, question, sleep, signal, child")
    child: str | None = Field(description="The run that it delegated to.")
    tool: str | None
    args: Any
    state: str
    result: Any
    attempts: int
    error: str | None = Field(description="Why it failed, was rejected or is unverified.")


class StateOut(BaseModel):
    messages: list[dict[str, Any]] = Field(description="What the model was shown: kinds said, replied and told.")
    trimmed: bool = Field(validation_alias="is_trimmed", description="Older messages were left out of `messages`.")
    plan: list[dict[str, str]]
    scratchpad: dict[str, Any]
    budget: dict[str, dict[str, float | None]] = Field(description="`used` and `limit`, by field of the budget.")
    approvals: list[str] = Field(description="Those that were pending during the step.")
    version: str
    model: str
    instructions: str


class EventOut(BaseModel):
    seq: int
    type: str
    at: datetime
    step: int | None
    tool: str | None
    actor: str | None
    approval: str | None
    data: dict[str, Any] = Field(description="For people and audits. Its keys are not part of the stable interface.")


class RunList(BaseModel):
    items: list[RunOut]
    next: str | None


class BulkRunResult(BaseModel):
    id: str
    status: int = Field(description="What a request for this run alone would have answered.")
    detail: str | None
    run: RunOut | None


class BulkRunResults(BaseModel):
    items: list[BulkRunResult]


class StepList(BaseModel):
    items: list[StepOut]
    next: str | None


class EventList(BaseModel):
    items: list[EventOut]
    next: str | None


def serialize_run(run: Run) -> dict[str, Any]:
    """Return a run in the shape of `RunOut`, with secrets masked."""
    return serialize_status(statuses([run])[0])


def serialize_status(status: RunStatus) -> dict[str, Any]:
    run, parked, detail = status.run, status.parked, codec.plain(status.detail)
    counts = {name: getattr(run, name) for name in ("steps", "tool_calls", "input_tokens", "output_tokens", "cost")}
    waiting_on = None
    if parked:
        awaited = run.awaits if parked["awaits"] else None  # The masked event says whether it may be named.
        waiting_on = {"kind": run.reason, "id": parked["approval"] or awaited or None, "until": parked["until"]}
    return {
        **{name: getattr(run, name) for name in ("id", "agent", "state", "labels", "created_at", "updated_at")},
        "reason": run.reason if run.state == State.PAUSED or run.interrupted else detail,
        "detail": detail,
        "output": codec.exact(status.output),
        "files": codec.plain(status.created.data.get("files", [])),
        "flags": run.flag_list,
        "usage": {**counts, "tokens": run.input_tokens + run.output_tokens, "active_seconds": run.active_ms / 1000},
        "parent": run.parent_id,
        "forked_from": run.forked_from_id,
        "undoes": run.undoes_id,
        "waiting_on": waiting_on,
        "continues": run.continues_id,
        "requester": status.created.actor or None,
    }


def serialize_step(step: Step) -> dict[str, Any]:
    outcome = step.outcome
    said = [part["text"] for part in outcome.get("parts", []) if part["kind"] == "text"]
    kind = "question" if step.tool == builtin_tools.ASK_PERSON else step.kind.value
    shown = {
        "number": step.number,
        "kind": "child" if step.child else "signal" if step.listening else kind,
        "child": step.child or None,
        "tool": step.tool or None,
        "args": step.args,
        "state": step.state.value,
        "result": "\n\n".join(said) or None if step.kind is StepKind.MODEL else outcome.get("result"),
        "attempts": step.attempts,
        "error": outcome.get("error") or outcome.get("reason") or outcome.get("unverified"),
    }
    return dict(codec.exact(shown))
