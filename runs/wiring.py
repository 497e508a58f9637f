"""What runs need from the layers above them. `console` connects it all at start-up."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runs.digests import Digest
    from runs.gate import Gate
    from runs.models import Run

gate: "Gate"

wake: Callable[[str, str, bool], None]
"""`wake(run_id, agent, urgent)` says "look at this run". It never raises: the sweeper makes up for a lost message."""

tend: Callable[[str], None]
"""Does what has come due in the thread of an outside agent, which no worker takes."""

traceparent: Callable[["Run", int, int], str] = lambda run, step, attempt: run.traceparent  # noqa: E731
"""The trace context that an attempt passes on: the caller's own, unless spans are exported."""

digesters: list[Callable[[list["Digest"]], None]] = []
"""Each is given every event once, some time later and in a transaction. See `runs.digests`."""
