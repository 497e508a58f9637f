"""The shapes of runs, steps and events in the API."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from runs.states import State, Wait


class Body(BaseModel):
    """A request's body. A key that Sayso does not know is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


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


class ResumeIn(Body):
    budget: dict[str, Any] | None = Field(default=None, description="New totals for the fields that it names.")
    note: str | None = Field(default=None, description="The model reads it before its next reply.")
    result: Any = Field(default=None, description="Stands in for the result of a call that cannot succeed.")
    step: int | None = Field(default=None, description="Which call `result` is for, if the last turn has several.")


class ForkIn(Body):
    step: int = Field(description="The first step to do afresh.")
    input: Any = Field(default=None, description="Another input. A workflow then forks from step 1.")
    instructions: str | None = Field(default=None, description="Another prompt, for a model agent.")
    model: str | None = Field(default=None, description="Another model, by a name that the workers can use.")
    result: Any = Field(default=None, description="Stands in for the call at `step`, which then does not run.")


class BulkIn(Body):
    action: Literal["cancel", "pause", "resume"]
    ids: list[str] = Field(description="From 1 to 200.")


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
    reason: str | None = Field(description="Paused: a code. Failed or cancelled: the cause in words.")
    detail: str | None = Field(description="Why it is paused, failed or cancelled, in words.")
    output: Any
    flags: list[str]
    usage: Usage
    parent: str | None
    forked_from: str | None
    waiting_on: WaitingOn | None
    continues: str | None
    labels: dict[str, str]
    requester: str | None
    created_at: datetime
    updated_at: datetime


class StepOut(BaseModel):
    number: int
    kind: str = Field(description="model, tool, question, sleep, child")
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
