"""Connects the engine to the gate and to the broker."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

from django.apps import AppConfig
from django.utils.functional import SimpleLazyObject
from django.utils.module_loading import import_string

_GATE, _TEND, _WAKE = (
    "approvals.gate.ApprovalGate",
    "runs.actions.driver.advance_thread",
    "console.processes.broker.wake",
)
_DIGESTERS = ("runs.stats.counting.keep_figures", "evaluation.production.digest")
_imported = cache(import_string)


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        """Each part is imported at its first use. Most commands use none, and would spend half their time on it."""
        from people import tokens
        from runs import wiring
        from runs.engine import user_code
        from runs.models import PublishedAgent

        user_code.guard_database()
        tokens.known_agents = lambda: list(PublishedAgent.objects.values_list("name", flat=True))
        wiring.gate = cast(Any, SimpleLazyObject(lambda: import_string(_GATE)()))
        wiring.wake, wiring.tend = _later(_WAKE), _later(_TEND)
        wiring.digesters.extend(map(_later, _DIGESTERS))


def load_wired() -> None:
    """A server does this before it starts its threads, so that no request or step waits for an import."""
    for path in (_GATE, _TEND, _WAKE, *_DIGESTERS):
        _imported(path)


def _later(path: str) -> Callable[..., Any]:
    return lambda *args, **options: _imported(path)(*args, **options)
