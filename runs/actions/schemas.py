"""The shapes of actions in the API."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    StrictInt,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from runs.schemas import Body
from sayso.options import NAME

MAX_CLAIM_SECONDS = 7 * 86400
MAX_MESSAGES = 10_000
_NAME = f"^{NAME.pattern}$"
_Argument = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class _Sent(Body):
    @field_validator("*", mode="before")
    @classmethod
    def _default_for_null(cls, value: Any, about: ValidationInfo) -> Any:
        """Many languages send null for what was not set."""
        field = cls.model_fields[str(about.field_name)]
        return field.get_default() if value is None and not field.is_required() else value


class PreviewIn(Body):
    summary: str
    changes: dict[str, list[Any]] | None = None
    basis: Any = None
    code: list[str] | None = None
    diff: dict[str, list[str | None]] | None = Field(default=None, description="`[before, after]` for each path.")
    links: dict[str, str] | list[str | list[str]] | None = None


class MessageIn(BaseModel):
    """A framework's own further keys, such as a tool call's id, are dropped."""

    role: str = Field(max_length=32)
    content: Any = ""


_Span = Annotated[list[StrictInt], Field(min_length=2, max_length=2)]
_SPAN = TypeAdapter[list[int]](_Span)


class ChangedMessageIn(Body):
    edit: StrictInt = Field(description="The index of the earlier message whose role and text it draws on.")
    parts: list[str | _Span] = Field(
        fail_fast=True, description="New text, or `[start, end]` of that text in Unicode code points."
    )


def _by_its_shape(item: Any) -> list[int] | ChangedMessageIn | MessageIn:
    """Validate an item as the one kind that it is meant to be. A faulty edit must not pass for an empty message."""
    if not isinstance(item, dict):
        return _SPAN.validate_python(item)
    return ChangedMessageIn.model_validate(item) if "edit" in item else MessageIn.model_validate(item)


class MessageChangesIn(Body):
    since: str = Field(min_length=1, max_length=100, description="The `messages_id` of an earlier conversation.")
    messages: list[Annotated[_Span | ChangedMessageIn | MessageIn, BeforeValidator(_by_its_shape)]] = Field(
        max_length=MAX_MESSAGES,
        fail_fast=True,
        description="In order: `[start, end]` of its messages, a changed one or a new one.",
    )


class ActionIn(_Sent):
    agent: str = Field(pattern=_NAME)
    thread: str = Field(min_length=1, max_length=500, description="Your name for the conversation or job.")
    key: str = Field(min_length=1, max_length=500, description="Your name for this call within the thread.")
    tool: str = Field(pattern=_NAME)
    args: dict[str, Any]
    effect: Literal["read", "idempotent", "write"] = "write"
    schema_: dict[str, Any] | None = Field(default=None, alias="schema")
    preview: PreviewIn | str | None = None
    context: dict[str, Any] | None = Field(default=None, description="The same throughout a thread.")
    messages: list[MessageIn] | None = Field(
        default=None, max_length=MAX_MESSAGES, description="The conversation so far."
    )
    message_changes: MessageChangesIn | None = Field(default=None, description="In place of `messages`.")
    labels: dict[str, str] | None = Field(default=None, description="Kept from the thread's first action.")
    description: str = Field(default="", max_length=10_000)
    reversible: bool = False
    untrusted: bool = Field(default=False, description="Its result is an outsider's text, and taints the thread.")
    secret: list[_Argument] = Field(default=[], max_length=100, description="Arguments to mask wherever they show.")
    claim_key: str | None = Field(default=None, min_length=1, max_length=500, description="Claim it, if allowed.")
    timeout: float = Field(default=60, gt=0, le=MAX_CLAIM_SECONDS, description="Of that claim, in seconds.")

    @model_validator(mode="after")
    def _one_conversation(self) -> Self:
        if self.messages and self.message_changes:
            raise ValueError("Send `messages` or `message_changes`, and not both.")
        return self


class ClaimIn(_Sent):
    claim_key: str = Field(min_length=1, max_length=500, description="Make it up afresh, and repeat it in a retry.")
    timeout: float = Field(default=60, gt=0, le=MAX_CLAIM_SECONDS, description="Seconds until no result is unknown.")
    basis: Any = Field(default=None, description="The facts now. If they differ from the preview's, it is asked again.")
    preview: PreviewIn | str | None = Field(default=None, description="A fresh preview, of the arguments to run.")


class ResultIn(_Sent):
    ok: bool = Field(description="False means that nothing happened, unless `unknown` is true.")
    result: Any = None
    error: Any = Field(default=None, description="Text, or any JSON, which becomes text.")
    unknown: bool = Field(default=False, description="It failed, and may have taken effect.")
    claim_key: str | None = Field(default=None, max_length=500, description="Which claim this answers.")


class FinishIn(Body):
    output: Any = None


class ActionOut(BaseModel):
    id: str
    run: str
    state: str = Field(description="pending, allowed, denied, withdrawn, claimed, done, failed, unknown")
    tool: str
    effect: str = Field(description="What it counts as: the strictest that was declared, unless an admin loosened it.")
    args: dict[str, Any] = Field(description="The ones to run.")
    edited: bool
    granted: bool = Field(description="Whether this request's claim holds. Run the tool only then.")
    reason: str | None
    revise: bool = Field(description="It is denied by a request for changes, and may be proposed again with a new key.")
    delayed_until: datetime | None = Field(description="It is cleared, and stays pending until then.")
    result: Any
    approval: str | None
    url: str
    messages_id: str | None = Field(description="Names the conversation that this request has put on record.")
