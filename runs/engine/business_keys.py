"""Business keys: within a tool's `dedupe_window`, a second call with the same key gets the first one's result."""

import copy
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from people.keys import keyring
from runs import clock
from runs.engine.attempts import describe
from runs.engine.entries import entry
from runs.engine.lease import Waiting
from runs.engine.pacing import MustWait
from runs.history import History
from runs.journal import Change, Record, Stale, Type
from runs.masking import Mask
from runs.models import BusinessKey, Run
from runs.states import StepState, Wait
from runs.steps import Step
from sayso import Tool
from sayso.errors import InvalidValue


@dataclass(frozen=True)
class Claim:
    digest: str
    holder: BusinessKey | None
    """The row as it was read. Taking the key succeeds only while it is still so."""
    first: Step | None = None
    """Another call that has used the key or still may."""
    mask: Mask = field(default_factory=Mask)
    """The secrets of that call's run, which do not pass to another."""


def digest(tool: Tool, args: dict[str, Any]) -> str:
    if tool.key is None:
        return ""
    try:
        key = tool.key(copy.deepcopy(args))
    except Exception as error:  # It is the tool author's code.
        raise InvalidValue({"": f"its business key cannot be made from these arguments ({describe(error)})"}) from None
    if key is None or key == "":
        raise InvalidValue({"": "its business key is empty for these arguments"})
    return keyring().keyed_hash("business", tool.name, key)


def look_up(run: Run, step: Step, tool: Tool, digest: str) -> Claim:
    holder = BusinessKey.objects.select_related("run").filter(digest=digest).first()
    if holder is None or (holder.run_id, holder.step) == (run.id, step.number):
        return Claim(digest, holder)
    theirs = History.of(holder.run)
    first = theirs.step(holder.step)
    if first is None or digest not in (first.business, *first.kept_keys):  # An edit has given it another key.
        return Claim(digest, holder)
    if first.settled:
        ran = first.state is StepState.DONE and first.outcome["source"] != "operator"
        if not (ran and first.ending and clock.now() <= first.ending.at + timedelta(seconds=tool.dedupe_window)):
            return Claim(digest, holder)
    return Claim(digest, holder, first, Mask() if holder.run_id == run.id else Mask.of([theirs.secrets], ()))


def follow(step: Step, tool: Tool, args: dict[str, Any], claim: Claim) -> Change:
    """Wait for the first call with this key, then take its result."""
    assert claim.holder
    assert claim.first
    run = claim.holder.run
    if not claim.first.settled:
        # It lets go of any key from before an edit. Two calls that swapped keys would wait for each other otherwise.
        letting_go = Change.of(entry(step, Type.PROPOSED, business="")) if step.business else None
        raise MustWait(Waiting(Wait.DUPLICATE, awaits=run.id, awaits_seq=run.head_seq), letting_go)
    taken = {
        name: claim.mask.value(value)
        for name, value in claim.first.outcome.items()
        if name in ("result", "unverified", "untrusted")
    }
    first = {"run": run.id, "step": claim.first.number, "args": claim.mask.value(claim.first.args)}
    return Change.of(entry(step, Type.SUCCEEDED, tool, args, **taken, source="duplicate", first=first))


def taking(run: Run, step: Step, claim: Claim | None) -> Change:
    """Makes the step the key's holder. Raises `Stale` on commit if another got there first."""
    if claim is None:
        return Change()

    def take(_: list[Record]) -> None:
        was = claim.holder or BusinessKey(digest=claim.digest, run_id=run.id, step=step.number)
        if claim.holder is None:
            BusinessKey.objects.bulk_create([was], ignore_conflicts=True)
        row = BusinessKey.objects.filter(digest=claim.digest, run_id=was.run_id, step=was.step)
        if not row.update(run_id=run.id, step=step.number):
            raise Stale
        # A failed holder can be resumed, so the key changes hands only if it has done nothing since it was read.
        if was.run_id != run.id and not Run.objects.filter(id=was.run_id, head_seq=was.run.head_seq).exists():
            raise Stale

    return Change.writing(take)
