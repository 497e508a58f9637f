"""On whose authority a write was started, and how that attempt ended. All of it is read from the run's journal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from approvals.policies import store
from approvals.policies.sentences import sentence
from console.data.erasing import kept_authority
from people.models import AdminEvent
from runs.hiding.masking import shown_records
from runs.history import History
from runs.journal import Record, Type
from runs.models import Event

_ENDINGS: dict[str, tuple[str, str]] = {
    Type.SUCCEEDED: ("Done", "good"),
    Type.CALL_FAILED: ("Failed", "bad"),
    Type.RETRYING: ("Attempt failed", "warn"),
    Type.NOT_HAPPENED: ("Did not happen", "bad"),
    Type.UNKNOWN: ("Outcome unknown", "warn"),
}


@dataclass(frozen=True)
class Authority:
    policy: str | None
    """Empty if none matched, and None if the name was erased."""
    version: int
    approvers: Sequence[str]
    """Those whose votes counted."""
    voters: Sequence[str] = ()
    """Everyone who voted, for a run whose erasure kept no note of whose votes counted."""
    intent: Record | None = None
    """This and all that follows are missing once the run is erased."""
    args: Any = None
    shown: dict[str, Any] | None = None
    decisions: Sequence[Record] = ()
    ending: Record | None = None
    forkers: Sequence[str] = ()
    """Those who forked the run or one that it comes from. They count as its requesters."""

    @property
    def edit(self) -> Record | None:
        """It drops the votes before it."""
        return next((decision for decision in self.decisions if "edit" in decision.data), None)

    @property
    def counted(self) -> list[Record]:
        """The last decision of each of `approvers`. They may have voted before, and taken that back."""
        return list({each.actor: each for each in self.decisions if each.actor in self.approvers}.values())

    @property
    def rule(self) -> str:
        """The policy in words, as it stood in that version."""
        return next((sentence(rule) for rule in store.at(self.version).rules if rule.name == self.policy), "")


def authority_of(intent: Event) -> Authority:
    saved = AdminEvent.objects.filter(type=store.SAVED, at__lte=intent.at).order_by("-seq")
    in_force = int(saved.values_list("subject", flat=True).first() or 0)
    if intent.run.erased_at:
        if (kept := kept_authority(intent)) is None:
            votes = intent.run.events.filter(type=Type.DECIDED, approval=intent.approval).order_by("seq")
            return Authority(None, in_force, [], voters=list(votes.values_list("actor", flat=True)))
        return Authority(kept.get("policy", ""), kept.get("policy_version", in_force), kept.get("approvers", []))
    records = shown_records(intent.run)
    record, own = records[intent.seq - 1], [each for each in records if each.step == intent.step]
    about = [each for each in own if intent.approval and each.approval == intent.approval]
    return Authority(
        policy=record.data.get("policy", ""),
        version=record.data.get("policy_version", in_force),
        approvers=record.data.get("approvers", []),
        intent=record,
        args=History(records[: intent.seq]).steps[(intent.step or 0) - 1].args,
        shown=next((each.data for each in about if each.type is Type.OPENED), None),
        decisions=[each for each in about if each.type is Type.DECIDED],
        ending=_ending(intent.seq, own),
        forkers=records[0].data.get("forkers", []),
    )


def endings(intents: Sequence[Event]) -> dict[tuple[str, int], tuple[str, str]]:
    """A word and a tone for each, by its run and number. The clear columns say enough."""
    runs, steps = {each.run_id for each in intents}, {each.step for each in intents}
    first, of_step = min((each.seq for each in intents), default=0), defaultdict(list)
    later = Event.objects.filter(run__in=runs, step__in=steps, seq__gt=first, type__in=[*_ENDINGS, Type.INTENDED])
    for event in later.order_by("seq").values_list("run_id", "step", "seq", "type", named=True):
        of_step[event.run_id, event.step].append(event)
    found = {}
    for intent in intents:
        last = _ending(intent.seq, of_step[intent.run_id, intent.step])
        found[intent.run_id, intent.seq] = _ENDINGS[last.type] if last else ("Under way", "warn")
    return found


def _ending(seq: int, of_step: Sequence[Any]) -> Any:
    """The last word on the attempt that began at `seq`, before any other began."""
    last = None
    for event in (each for each in of_step if each.seq > seq):
        if event.type == Type.INTENDED:
            break
        last = event if event.type in _ENDINGS else last
    return last
