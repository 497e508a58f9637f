"""Named points around every commit and every call, at which a test can crash the engine or hold a race open."""

from collections.abc import Callable

hook: Callable[[str], None] | None = None
"""Given names like `before:call.intended`, `after:run.parked` and `after:tool`. Nothing but a test sets it."""


def point(name: str) -> None:
    if hook is not None:
        hook(name)
