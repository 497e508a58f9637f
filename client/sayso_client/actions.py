"""An action as Sayso describes it, and the report of how one went."""

from dataclasses import dataclass, fields
from typing import Any

from sayso_client.errors import Unavailable

_UNSETTLED = ("pending", "claimed", "unknown")
_STATES = (*_UNSETTLED, "allowed", "denied", "withdrawn", "done", "failed")


@dataclass(frozen=True)
class Action:
    """One call of a tool, from its proposal to its outcome."""

    id: str
    """The same on every attempt, so it serves as an idempotency key."""
    run: str
    state: str
    args: dict[str, Any]
    """The arguments to run: after an edit, the edited ones."""
    edited: bool = False
    granted: bool = False
    """Whether this answer gave the claim to the one who asked."""
    reason: str | None = None
    result: Any = None
    approval: str | None = None
    url: str | None = None
    revise: bool = False
    """Whether it was denied by a request for changes, which `reason` holds."""
    delayed_until: str | None = None
    """For a pending call that is cleared, when its policy's delay ends."""

    @property
    def waiting(self) -> bool:
        """Whether it waits for a person, or for an attempt that is under way."""
        return self.state in _UNSETTLED

    @property
    def refused(self) -> bool:
        return self.state in ("denied", "withdrawn")

    @classmethod
    def read(cls, answer: Any) -> "Action":
        """Anything but a well-formed action in a known state counts as no answer."""
        if not (
            isinstance(answer, dict)
            and all(isinstance(answer.get(name), str) and answer[name] for name in ("id", "run"))
            and all(isinstance(answer.get(name, False), bool) for name in ("edited", "granted", "revise"))
            and isinstance(answer.get("args"), dict)
            and answer.get("state") in (("claimed",) if answer.get("granted") else _STATES)
        ):
            raise Unavailable("Sayso's answer is not an action that this client understands. Check its address.")
        return cls(**{field.name: answer[field.name] for field in fields(cls) if field.name in answer})


@dataclass(frozen=True)
class Report:
    ok: bool
    result: Any = None
    error: str | None = None
    unknown: bool = False
    """With `ok` false: the call may have taken effect."""
