"""Business keys: within a tool's `dedupe_window`, a second call with the same key does not run.

It gets the first one's result only if it has the same arguments, or the same requester and context, and never
from another team.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from people.keys import keyring
from people.sql import Statement
from runs import clock
from runs.engine.user_code import describe
from runs.engine.writer import MustWait, Waiting, Writer, args_hash, for_step
from runs.history import History
from runs.journal import Change, Entry, Record, Stale, Type, events
from runs.journal.records import EndingRecord, RecordOf
from runs.journal.values import FirstCall
from runs.models import BusinessKey, Run, SharedResult
from runs.redaction.masking import Mask, leaves, mask_of
from runs.states import StepKind, StepState, Wait
from runs.steps import Step
from runs.teams import RunTeams
from sayso import Tool, codec
from sayso.context import call_users_code
from sayso.exceptions import InvalidValue
from sayso.options import UNDO_SUFFIX

ERASED = "done, result erased"
"""What a duplicate gets in place of the result, once the first call's run is erased."""
WITHHELD = "already done"
"""What a duplicate gets in place of a result that is not its to see."""
_HELD = Statement("SELECT digest FROM runs_businesskey WHERE digest IN :digests")


class _Shared(TypedDict, closed=True):
    """What a duplicate takes of the first call's outcome."""

    result: Any
    unverified: NotRequired[str]
    untrusted: NotRequired[bool]
    first: NotRequired[FirstCall]


_LONGEST_WINDOW = 100 * 365 * 86400

Done = dict[tuple[str, int], datetime]
"""When each call that had a key was done, by that key's digest and the call's step."""


@dataclass(frozen=True)
class KeyUse:
    """What is known of a business key at the moment when a call wants it."""

    digest: str
    window: timedelta
    holder: BusinessKey | None
    """The row as it was read. Taking the key succeeds only while it is still so."""
    first: Step | None = None
    """Another call that has used the key or still may."""
    mask: Mask = field(default_factory=Mask)
    """The secrets of that call's conversation, which do not pass to another run."""
    caller: dict[str, Any] | None = None
    """That call's requester and context, unless its run is erased."""


def digest(tool: Tool, args: dict[str, Any]) -> str:
    """Return the keyed hash of a call's business key. Empty if its tool has none."""
    if tool.key is None:
        return ""
    try:
        key = call_users_code(tool.key, copy.deepcopy(args))
    except Exception as error:  # It is the tool author's code.
        raise InvalidValue({"": f"its business key cannot be made from these arguments ({describe(error)})"}) from None
    if key is None or key == "":
        raise InvalidValue({"": "its business key is empty for these arguments"})
    return keyring().keyed_hash("business", tool.name, key)


def look_up(writer: Writer, step: Step, tool: Tool, digest: str) -> KeyUse:
    """Find out whether another call has used a key within its window, or still may."""
    run, holder = writer.run, BusinessKey.objects.select_related("run").filter(digest=digest).first()
    free = KeyUse(digest, timedelta(seconds=min(tool.dedupe_window, _LONGEST_WINDOW)), holder)
    if holder is None or (holder.run_id, holder.step) == (run.id, step.number):
        return free
    if holder.run.erased_at:
        first, mask, caller = _remembered(holder), Mask(), None
    else:
        history = writer.history_of(holder.run)
        first, caller = _step_of(holder, history), _caller(history)
        mask = Mask() if holder.run_id == run.id else mask_of(holder.run)
    if first is None or (first.settled and not ((done := done_at(first)) and clock.now() <= done + free.window)):
        return free
    if first.settled and _is_undone(first, writer.history_of):
        return free
    return replace(free, first=first, mask=mask, caller=caller)


def undo_digest(tool: str, operation: str) -> str:
    """Return the digest of the business key that the undo of a tool's call has."""
    return keyring().keyed_hash("business", tool + UNDO_SUFFIX, operation)


def step_holding(holder: BusinessKey, history_of: Callable[[Run], History]) -> Step | None:
    """Return the step that holds a key, or a stand-in for it if its run is erased."""
    return _remembered(holder) if holder.run.erased_at else _step_of(holder, history_of(holder.run))


def undone_among(operations: Iterable[tuple[str, str]]) -> set[str]:
    """Return the operation keys of those of these calls, given by tool and key, that have been undone."""
    keys, history_of = {undo_digest(tool, key): key for tool, key in operations}, cache(History.of)
    held = [digest for (digest,) in _HELD.rows(digests=list(keys))] if keys else []
    holders = BusinessKey.objects.filter(digest__in=held).select_related("run") if held else ()
    return {keys[each.digest] for each in holders if (undo := step_holding(each, history_of)) and done_at(undo)}


def _is_undone(step: Step, history_of: Callable[[Run], History]) -> bool:
    """Check whether a write has been undone, which frees its business key."""
    if step.intent is None:
        return False
    keys = BusinessKey.objects.select_related("run")
    holder = keys.filter(digest=undo_digest(step.tool, step.intent.data["key"])).first()
    return bool(holder and (undo := step_holding(holder, history_of)) and done_at(undo))


def done_in(history: History) -> Done:
    """Return when each of a run's calls that had a key was done. One that has been undone holds none."""
    history_of, keyed = cache(History.of), [step for step in history.steps if step.business or step.kept_keys]
    ran = [(step, done) for step in keyed if (done := done_at(step)) and not _is_undone(step, history_of)]
    return {(key, step.number): done for step, done in ran for key in (step.business, *step.kept_keys) if key}


def keep_after_erasure(run: Run, done: Done) -> None:
    """Copy to its keys what an erased run's journal said of them. The keys of calls that never ran are freed."""
    for key in BusinessKey.objects.filter(run=run):
        row = BusinessKey.objects.filter(digest=key.digest, run=run)
        if at := done.get((key.digest, key.step)):
            row.update(done_at=at)
        else:
            row.delete()


def _step_of(holder: BusinessKey, history: History) -> Step | None:
    """Return the step that holds a key, or None if an edit has given that step another."""
    step = history.step(holder.step)
    return step if step and holder.digest in (step.business, *step.kept_keys) else None


def done_at(step: Step) -> datetime | None:
    """Return when a step's call was made, or None if it was not."""
    ran = step.state is StepState.DONE and step.outcome.get("source") != "operator"
    return step.ending.at if ran and step.ending else None


def _remembered(holder: BusinessKey) -> Step | None:
    """Return a stand-in for the step that used a key, after its run was erased."""
    if holder.done_at is None:
        return None
    ending: EndingRecord = RecordOf[Literal[Type.SUCCEEDED], events.Succeeded](
        Type.SUCCEEDED, {"result": ERASED, "source": "tool"}, seq=0, at=holder.done_at
    )
    return Step(holder.step, StepKind.TOOL, holder.step, StepState.DONE, ending=ending)


def settle_duplicate(writer: Writer, step: Step, tool: Tool, args: dict[str, Any], use: KeyUse) -> Change:
    """Wait for the first call with this key, then take as much of its outcome as this call may know."""
    assert use.holder
    assert use.first
    run, first = use.holder.run, use.first
    may_tell = RunTeams().may_tell(run, writer.run)
    is_own = may_tell and use.caller is not None and codec.same(use.caller, _caller(writer.history))
    if not first.settled:
        # It lets go of any key from before an edit. Two calls that swapped keys would wait for each other otherwise.
        letting_go = Change.of(for_step(step, Entry(Type.PROPOSED, {"business": ""}))) if step.business else None
        raise MustWait(Waiting(Wait.DUPLICATE, awaits=run.id, awaits_seq=run.head_seq, foreign=not is_own), letting_go)
    if run.erased_at or not may_tell or not (is_own or args_hash(tool.name, first.args) == args_hash(tool.name, args)):
        told = events.Succeeded(
            result=ERASED if run.erased_at and may_tell else WITHHELD, withheld=True, source="duplicate"
        )
        return Change.of(for_step(step, Entry(Type.SUCCEEDED, told), tool, args))
    taken: _Shared = {"result": use.mask.value(first.outcome.get("result"))}
    if "unverified" in first.outcome:
        taken["unverified"] = use.mask.value(first.outcome["unverified"])
    if "untrusted" in first.outcome:
        taken["untrusted"] = first.outcome["untrusted"]
    if is_own:
        taken["first"] = {"run": run.id, "step": first.number, "args": use.mask.value(first.args), "own": True}
    change = Change.of(for_step(step, Entry(Type.SUCCEEDED, {**taken, "source": "duplicate"}), tool, args))
    is_copy = run.conversation != writer.run.conversation and (is_own or any(leaves(taken)))
    return change + Change.writing(partial(_record_copy, use.holder, writer.run)) if is_copy else change


def _caller(history: History) -> dict[str, Any]:
    return {"requester": history.requester, "context": history.context}


def _record_copy(holder: BusinessKey, recipient: Run, _: list[Record]) -> None:
    # An erasure of the first run updates this row too. So either it sees the copy, or no copy is made.
    if not BusinessKey.objects.filter(digest=holder.digest, run=holder.run, done_at=None).update(done_at=None):
        raise Stale
    SharedResult.objects.get_or_create(source_id=holder.run_id, recipient_id=recipient.id)


def reserve(run: Run, step: Step, use: KeyUse | None) -> Change:
    """Return the change that gives a step the key. It raises `Stale` on commit if another got there first."""
    if use is None:
        return Change()

    def take(_: list[Record]) -> None:
        was = use.holder or BusinessKey(digest=use.digest, run_id=run.id, step=step.number, window=use.window)
        if use.holder is None:
            BusinessKey.objects.bulk_create([was], ignore_conflicts=True)
        row = BusinessKey.objects.filter(digest=use.digest, run_id=was.run_id, step=was.step)
        if not row.update(run_id=run.id, step=step.number, window=use.window, done_at=None):
            raise Stale
        # A failed holder can be resumed, so the key changes hands only if it has done nothing since it was read.
        if was.run_id != run.id and not Run.objects.filter(id=was.run_id, head_seq=was.run.head_seq).exists():
            raise Stale

    return Change.writing(take)
