"""What a run's page says of the signal that the run waits for, and the form with which an operator sends it."""

from dataclasses import dataclass
from datetime import datetime

from django.http import QueryDict

from people.roles import Actor
from runs import clock, signals
from runs.control import signalling
from runs.control.typed_values import typed_data
from runs.journal.values import IgnoredSignal
from runs.models import Run
from runs.redaction.masking import Mask
from runs.views.base import whole_number


@dataclass(frozen=True)
class AwaitedSignal:
    """A run's present wait, with its key masked."""

    seq: int
    key: str
    until: datetime
    senders: list[str]
    unknown_groups: list[str]
    ignored: list[IgnoredSignal]

    @property
    def is_open(self) -> bool:
        """Whether a signal that is sent now is in time. A paused run's wait may be over without its knowing."""
        return clock.now() < self.until

    @property
    def may_have_ignored_more(self) -> bool:
        return len(self.ignored) == signals.IGNORED_SHOWN


def awaited(run: Run, mask: Mask) -> AwaitedSignal | None:
    """Return what a parked or paused run waits for, if that is a signal."""
    if (began := signals.present_wait(run)) is None:
        return None
    shown = mask.record(began).data
    unknown, ignored = (
        signals.unknown_groups(shown["senders"]),
        signals.ignored_by(signals.listener_of(run, began.data)),
    )
    return AwaitedSignal(began.seq, shown["key"], shown["until"], shown["senders"], unknown, ignored)


def send(actor: Actor, run_id: str, posted: QueryDict) -> str:
    """Send the signal of the wait that the form was drawn for, and return a sentence that says so."""
    seq = whole_number("wait", posted.get("wait", ""))
    signalling.send_awaited(actor, run_id, seq, typed_data(posted.get("data", "")))
    return "You sent the signal."
