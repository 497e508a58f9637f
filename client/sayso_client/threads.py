"""A conversation or job of an outside agent, and the keys by which its calls are known again."""

import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypedDict

from sayso_client.errors import Failed, Rejected, ToolError

_MAX_OPEN = 100_000


class Message(TypedDict):
    role: str
    content: str


class Keys:
    """Gives each call a key of its own, and the same one again to a call that was left without an outcome."""

    def __init__(self, *, repeatable: bool) -> None:
        self._repeatable, self._lock = repeatable, threading.Lock()
        self._counts: Counter[str] = Counter()
        self._open: dict[str, list[str]] = {}

    @contextmanager
    def take(self, call: str) -> Iterator[str]:
        with self._lock:
            key = self._reopen(call) or self._mint(call)
        try:
            yield key
        except (Rejected, Failed, ToolError):
            raise
        except BaseException:
            # It is pending, or may have happened. A caller's retry must meet the same action, and not run it twice.
            with self._lock:
                self._open.setdefault(call, []).append(key)
                if len(self._open) > _MAX_OPEN:
                    del self._open[next(iter(self._open))]
            raise

    def _reopen(self, call: str) -> str | None:
        first, *rest = self._open.pop(call, [""])
        if rest:
            self._open[call] = rest
        return first

    def _mint(self, call: str) -> str:
        if not self._repeatable:
            return uuid.uuid4().hex
        self._counts[call] += 1
        return f"{call}-{self._counts[call]}"


@dataclass(eq=False)
class Thread:
    """Sayso shows it as one run."""

    id: str
    step: str = ""
    context: dict[str, Any] | None = None
    labels: dict[str, str] | None = None
    messages: list[Message] = field(default_factory=list)
    run: str | None = field(default=None, init=False)
    """The run's id, once a call has been proposed."""
    keys: Keys = field(default_factory=lambda: Keys(repeatable=True), init=False, repr=False)

    def say(self, role: str, content: str) -> None:
        """Add to the conversation that goes to the approver with the next call."""
        self.messages.append({"role": role, "content": content})
