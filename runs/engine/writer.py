"""Builds a step's events and appends them to its run's journal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from django.db import transaction

from people.keys import keyring
from runs import clock
from runs.engine.retries import Breakers
from runs.gate import Backends, Notifier
from runs.history import History
from runs.journal import Change, Entry, Journal, Type, events
from runs.models import Run
from runs.redaction.masking import secret_values
from runs.states import Flag, Wait
from runs.steps import Step
from sayso import Tool
from sayso.tools import NOT_WRITES

_WRITE_FLAGS = {Type.CALL_FAILED: Flag.WRITE_FAILED, Type.REFUSED: Flag.WRITE_REJECTED}


class Writer:
    """Appends to one run's journal, and keeps its history up to date.

    A worker writes under a `Lease`. An outside agent's request writes under the lock on its run's row.
    """

    def __init__(
        self, journal: Journal, history: History, backends: Backends, breakers: Breakers | None = None
    ) -> None:
        self.journal, self.history = journal, history
        self.gate, self.notifier = backends.gate, backends.notifier
        self.breakers = breakers or Breakers()
        self._secret_names: set[str] = set()
        self._secret_values: set[str] = set()
        self._last_read: tuple[str, int, History] | None = None

    @property
    def run(self) -> Run:
        return self.journal.run

    @property
    def secret_names(self) -> set[str]:
        """The names of the secret arguments so far, whether or not they have been recorded yet."""
        return self._secret_names | self.history.secret_names

    def history_of(self, run: Run) -> History:
        """Return a run's history as of this state of its row. A batch's duplicates ask for the same one many times."""
        if (run.id, run.head_seq) == (self.run.id, self.run.head_seq):
            return self.history
        if self._last_read is None or self._last_read[:2] != (run.id, run.head_seq):
            self._last_read = run.id, run.head_seq, History.of(run)
        return self._last_read[2]

    def hide(self, tool: Tool | None, args: Any) -> None:
        """Note a call's secrets. They are recorded with the next append, so no event ever holds one unmasked."""
        if tool and tool.secret:
            self._secret_names |= set(tool.secret)
            self._secret_values |= secret_values(tool.secret, args)

    def commit(self, change: Change | Entry) -> None:
        """Append what follows from the state and the rules as they were just read. Raises `Stale` if they moved."""
        self._append(self._masked(change), self.journal.authority)

    def _masked(self, change: Change | Entry) -> Change:
        if not self._secret_names:
            return Change.of(change)
        new: events.Masked = {
            "names": sorted(self._secret_names - self.history.secret_names),
            "values": sorted(self._secret_values - self.history.secret_values),
        }
        return Change.of(Entry(Type.MASKED, new)) + change if any(new.values()) else Change.of(change)

    def with_grants_ended(self, change: Change | Entry) -> Change:
        """Return a change that also ends the conversation's grants, if it records the reading of outsiders' text."""
        change = Change.of(change)
        is_read = any(each.data.get("untrusted") or each.data.get("untrusted_error") for each in change.entries)
        return self.gate.end_grants(self.run) + change if is_read else change

    def confirm(self) -> None:
        """Wait until all that this writer has appended is committed. Only a `Lease` ever goes on before that."""

    def _append(self, change: Change | Entry, authority: bytes | None) -> None:
        for record in self.journal.append(self.with_grants_ended(change), authority=authority, first=self.confirm):
            self.history.apply(record)


@dataclass(frozen=True)
class Waiting:
    """What a parked run waits for."""

    reason: Wait
    until: datetime | None = None
    awaits: str = ""
    """The run, hold or breaker that the sweeper watches on its behalf."""
    awaits_seq: int = 0
    approval: str = ""
    foreign: bool = False
    """The awaited run is another requester's, or for another context, so its id is not shown."""

    @property
    def entry(self) -> Entry:
        data = events.Parked(
            reason=self.reason,
            until=self.until,
            awaits=self.awaits,
            awaits_seq=self.awaits_seq,
            approval=self.approval,
            foreign=self.foreign,
        )
        return Entry(Type.PARKED, data)


class MustWait(Exception):
    """The step cannot go on yet. Whoever drives it parks the run, and commits `change` with that."""

    def __init__(self, waiting: Waiting, change: Change | None = None) -> None:
        self.waiting, self.change = waiting, change or Change()


def args_hash(tool: str, args: Any) -> str:
    """Return a keyed hash that is equal for calls of one tool with the same arguments."""
    return keyring().keyed_hash("args", tool, _whole(args))


def for_step(step: Step, entry: Entry, tool: Tool | None = None, args: Any = None) -> Entry:
    """Return `entry` as an event of a tool step. `args` are the validated arguments, where the caller has them.

    A step's first event also stores its proposal, which is how a read costs one row and one commit.
    """
    added: events.StepFields = {}
    if not step.recorded:
        added["asked"] = step.asked
        if step.site:
            added["site"] = step.site
        if step.batch:
            added["batch"] = step.batch
        if step.patches:
            added["patches"] = step.patches
    if args is not None and args != step.args:
        added["args"] = args
    if tool and tool.effect != step.effect:
        added["effect"] = tool.effect
    if flags := _flags(entry.type, entry.data, tool.effect if tool else step.effect):
        added["flags"] = flags
    data: Any = {**entry.data, **added}  # The type of every tool step's event declares these fields.
    digest = entry.args_hash if args is None else args_hash(step.tool, args)
    return replace(entry, data=data, step=step.number, tool=step.label, args_hash=digest)


def closing_flags(steps: Sequence[Step]) -> list[Flag]:
    """Return the flags that a run gets as it ends.

    An invalid write counts as failed if no valid call followed, and one that was sent back for changes counts as
    rejected if its tool was not called again.
    """
    writes = [step for step in steps if step.effect not in (*NOT_WRITES, "")]
    last_calls = {step.tool: step for step in writes}
    flags = [Flag.WRITE_FAILED] if any(step.outcome.get("invalid") for step in last_calls.values()) else []
    sent_back = [step for step in writes if step.outcome.get("revise")]
    was_dropped = any(_proposed_with(last_calls[step.tool]) == _proposed_with(step) for step in sent_back)
    return [*flags, Flag.WRITE_REJECTED] if was_dropped else flags


def _proposed_with(step: Step) -> int:
    return step.batch or step.proposed_in


def _flags(type: Type, data: events.Data, effect: str) -> list[Flag]:
    flags = []
    if type in _WRITE_FLAGS and effect not in (*NOT_WRITES, "") and not data.get("invalid"):
        flags.append(_WRITE_FLAGS[type])
    if data.get("unverified"):
        flags.append(Flag.UNVERIFIED)
    if data.get("untrusted") or data.get("untrusted_error"):
        flags.append(Flag.TAINTED)
    if type is Type.FELL_BACK:
        flags.append(Flag.DEGRADED)
    return flags


def _whole(value: Any) -> Any:
    """Return a value with whole floats as integers, since 5 and 5.0 are the same request."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@transaction.atomic
def defer_tampered_run(run_id: str, notifier: Notifier) -> None:
    """Tell the owner of an altered run, and look at it again in an hour, in case its records have been restored."""
    Run.objects.filter(id=run_id).update(due_at=clock.after(3600))
    notifier.tell_owner(Run.objects.get(id=run_id), "run.tampered", run_id).write([])
