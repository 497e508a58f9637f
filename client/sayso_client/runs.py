"""A hosted agent's run and a signal, as Sayso describes them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from sayso_client.errors import Unavailable

T = TypeVar("T")


@dataclass(frozen=True)
class Usage:
    """What a run has used so far."""

    steps: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    tokens: int
    cost: float | None
    """In US dollars, or `None` if a model's price is not known."""
    active_seconds: float


@dataclass(frozen=True)
class WaitingOn:
    """What a waiting run waits for, such as an `approval` or a `signal`, and until when."""

    kind: str
    id: str | None
    until: datetime | None


@dataclass(frozen=True)
class SentFile:
    """A file that came with a run's request."""

    name: str
    media_type: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Run:
    """A run as it was when Sayso answered."""

    id: str
    agent: str
    state: str
    """`queued`, `running`, `waiting`, `paused`, `completed`, `failed` or `cancelled`."""
    reason: str | None
    detail: str | None
    """Why it is paused, failed or cancelled, in words."""
    output: Any
    """JSON data, in which decimals and dates are strings. `output_as` turns them back."""
    flags: list[str]
    usage: Usage
    waiting_on: WaitingOn | None
    parent: str | None
    forked_from: str | None
    continues: str | None
    labels: dict[str, str]
    requester: str | None
    created_at: datetime
    updated_at: datetime
    files: list[SentFile] = field(default_factory=list)
    undoes: str | None = None
    """The run whose writes it undoes."""

    @property
    def ended(self) -> bool:
        """Whether it has completed, failed or been cancelled. A paused run has not ended."""
        return self.state in ("completed", "failed", "cancelled")

    @property
    def interrupted(self) -> bool:
        """Whether it was cancelled by a later turn of its conversation."""
        return self.state == "cancelled" and self.reason == "interrupted"

    def output_as(self, kind: type[T]) -> T:
        """Return the output as any type that pydantic can validate. Raise `ValueError` if there is none that fits."""
        from pydantic import TypeAdapter

        if self.state != "completed":
            raise ValueError(
                f"Run {self.id} has no output, because its state is {self.state}. {self.detail or ''}".strip()
            )
        return TypeAdapter(kind).validate_python(self.output)


@dataclass(frozen=True)
class Signal:
    """A signal that Sayso has stored, whether or not a run waits for it yet."""

    id: str
    """The same for every repeat under one idempotency key."""
    agent: str
    sent_at: datetime


@dataclass(frozen=True)
class ChatToken:
    """A token for a customer's browser, which is good for one conversation with one agent."""

    token: str = field(repr=False)
    expires_at: datetime


def read(kind: type[T], answer: Any) -> T:
    """Return Sayso's answer as one of these types. Anything else counts as no answer."""
    from pydantic import TypeAdapter  # Not at the top, since the hook's command starts anew for each call.

    try:
        return TypeAdapter(kind).validate_python(answer)
    except ValueError:
        name = kind.__name__.lower()
        raise Unavailable(f"Sayso's answer is not a {name} that this client understands. Check its address.") from None
