"""The states of runs and steps. `docs/architecture.md` draws the transitions."""

from enum import StrEnum

MAX_DEPTH = 8
"""How deep child runs may be nested."""


class State(StrEnum):
    QUEUED = "queued"  # It has work to do and no worker yet.
    RUNNING = "running"  # One worker holds its lease.
    WAITING = "waiting"  # For something in `Wait`. It is a row and nothing else.
    PAUSED = "paused"  # An operator must act, for a reason in `Pause`.
    COMPLETED = "completed"
    FAILED = "failed"  # An operator can resume it from its last checkpoint.
    CANCELLED = "cancelled"


LIVE = (State.QUEUED, State.RUNNING, State.WAITING)
ENDED = (State.COMPLETED, State.FAILED, State.CANCELLED)
INTERRUPTED = "interrupted"
"""The `Run.reason` of a run that was cancelled by a later turn of its conversation."""
OUTCOMES = (*(state.value for state in ENDED), INTERRUPTED)
"""The ways to end that the statistics tell apart."""


class Wait(StrEnum):
    APPROVAL = "approval"  # A person's decision on an action or an unknown outcome.
    TIMER = "timer"  # A sleep or a backoff.
    DELAY = "delay"  # The end of the time in which a cleared call can be stopped.
    SIGNAL = "signal"  # A message from outside, or its timeout.
    TURN = "turn"  # The end of the run that it continues.
    DUPLICATE = "duplicate"  # Another call with the same business key.
    ATTEMPT = "attempt"  # The end of an earlier attempt at a write, which still runs on a worker.
    BREAKER = "breaker"
    HOLD = "hold"
    CHILD = "child"  # The end of the runs that it delegated to.
    SLOT = "slot"  # Room among the children of one `map`.
    OUTSIDE = "outside"  # The next request of an agent that runs elsewhere.


class Pause(StrEnum):
    OPERATOR = "operator"
    BUDGET = "budget"
    LOOP = "loop"
    CODE_CHANGED = "code_changed"
    CRASH_LOOP = "crash_loop"


class Flag(StrEnum):
    """What the journal knows about a run, whatever its model says."""

    WRITE_FAILED = "write_failed"
    WRITE_REJECTED = "write_rejected"
    UNVERIFIED = "unverified"
    EDITED = "edited"
    DEGRADED = "degraded"
    TAINTED = "tainted"


class StepKind(StrEnum):
    MODEL = "model"
    TOOL = "tool"
    SLEEP = "sleep"


class StepState(StrEnum):
    PENDING = "pending"  # Its next attempt is due: it is new, just approved, or between retries.
    WAITING = "waiting"  # For an approval or a signal, or for a sleep to end.
    RUNNING = "running"  # Its intent is on record and its result is not.
    UNKNOWN = "unknown"  # Nobody knows yet whether it happened.
    DONE = "done"
    FAILED = "failed"  # Nothing happened.
    REJECTED = "rejected"  # It was refused, and did not run.
    CANCELLED = "cancelled"  # The run was cancelled before it ran.


SETTLED = (StepState.DONE, StepState.FAILED, StepState.REJECTED, StepState.CANCELLED)
