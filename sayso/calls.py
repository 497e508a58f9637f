"""What a tool is told about the call it serves, and what `reconcile` answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """Sayso fills in any parameter of a tool or a hook that is annotated with this class."""

    key: str
    """The operation's id, the same on every attempt. Hand it to the other side as an idempotency key or reference."""
    attempt: int = 1
    run_id: str = ""
    requester: str | None = None
    """The name of whoever started the run, or None if it was started from the command line."""
    context: dict[str, Any] = field(default_factory=dict)
    """What the run's caller vouches for. The model neither sees nor sets it."""
    traceparent: str = ""
    """The W3C trace context of this attempt, to send along as a header. Empty where there is no trace."""
    _is_cancelled: Callable[[], bool] = field(default=lambda: False, repr=False)
    _report: Callable[[str], None] = field(default=lambda text: None, repr=False)

    @property
    def cancelled(self) -> bool:
        """True once the attempt has timed out, the run was cancelled or the worker lost it. Long tools should look."""
        return self._is_cancelled()

    def progress(self, text: str) -> None:
        """Say how far a long call has come. The run's timeline shows it."""
        self._report(str(text))


@dataclass(frozen=True)
class Happened:
    """The write took effect, and this is what it would have returned."""

    result: Any = None


@dataclass(frozen=True)
class NotHappened:
    """The write did not take effect."""
