"""What an approver should notice before deciding. The ones that a person was shown are stored with their decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils.timesince import timesince

from approvals.evidence.origins import Source
from approvals.evidence.twins import Twins
from approvals.models import Kind
from approvals.queue.reading import Dossier
from runs import clock
from runs.hiding.masking import leaves
from runs.hiding.redaction import MASK
from runs.states import Flag

LATELY = timedelta(days=7)
STALE_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class Caution:
    label: str
    """Short enough for a row of the queue."""
    text: str
    approval: str | None = None
    """Another approval that it is about."""


def warnings_for(dossiers: Sequence[Dossier]) -> dict[str, list[Caution]]:
    """By approval id, as of now, in two queries. Only a pending action has any."""
    now = clock.now()
    actions = [each for each in dossiers if each.approval.pending and each.approval.kind == Kind.ACTION]
    twins = Twins({each.approval.args_hash for each in actions}, now - LATELY)
    found: dict[str, list[Caution]] = {each.approval.id: [] for each in dossiers}
    for dossier in actions:
        found[dossier.approval.id] = [*_from_twins(dossier, twins, now), *_from_the_record(dossier, now)]
    return found


def _from_twins(dossier: Dossier, twins: Twins, now: datetime) -> Iterator[Caution]:
    approval, supersedes = dossier.approval, dossier.shown["supersedes"]
    if dossier.shown["done_by_original"]:
        yield Caution(
            "Done before the fork", "The run that this one was forked from has already done this same action."
        )
    elif done := twins.done(approval):
        yield Caution("Done before", f"This same action was already done {_age(done, now)}.")
    if twins.is_in_doubt(approval):
        yield Caution("May be done", "This same action has been started, and it is not yet known how that ended.")
    if other := twins.other(approval, "waiting"):
        yield Caution("Asked twice", "Another request for this same action has not run yet. Both would.", other.id)
    if (other := twins.other(approval, "edited")) and other.closed_at and other.id != supersedes:
        yield Caution(
            "Edited before",
            f"Someone would not approve this same action as it was, {_age(other.closed_at, now)}.",
            other.id,
        )
    if (other := twins.other(approval, "rejected")) and other.closed_at:
        yield Caution("Rejected before", f"Someone rejected this same action {_age(other.closed_at, now)}.", other.id)


def _from_the_record(dossier: Dossier, now: datetime) -> Iterator[Caution]:
    shown, flags = dossier.shown, dossier.approval.run.flag_list
    if shown["changed"]:
        yield Caution("Asked again", shown["changed"], shown["supersedes"])
    if "error" in dossier.preview:
        yield Caution("Preview failed", "The preview failed, so its effect cannot be shown. Judge by the arguments.")
    for odd in shown["unusual"]:
        usual = f"{_number(odd['least'])} to {_number(odd['most'])}, typically {_number(odd['median'])}"
        text = f"The {_words(odd['name'])} is far outside this tool's last {odd['calls']} calls, which had {usual}."
        yield Caution("Unusual amount", text)
    if names := _names(shown["origins"], Source.UNTRUSTED):
        text = f"What is given for {names} was found only in text from an outsider. Such text approves nothing."
        yield Caution("From untrusted text", text)
    elif Flag.TAINTED in flags:
        yield Caution("Read untrusted text", "This run has read text from outsiders, which may have steered it.")
    # A model could hide any part of a call from its approver, by also passing that part as a secret.
    hidden = [_words(name) for name, value in shown["args"].items() if name not in shown["secret"] and _hides(value)]
    if _hides([dossier.preview.get(part) for part in ("summary", "changes", "code")]):
        hidden.append("the preview")
    if hidden:
        yield Caution(
            "Partly hidden", f"Some of {' and '.join(hidden)} is hidden from you, as a secret or by a pattern."
        )
    old = [each for each in shown["origins"] if each["source"] == Source.RESULT and now - each["at"] > STALE_AFTER]
    if old:
        age = _age(min(each["at"] for each in old), now)
        yield Caution("Stale evidence", f"What is given for {_names(old, Source.RESULT)} was looked up {age}.")
    if Flag.WRITE_FAILED in flags:
        yield Caution("A write failed", "An earlier write in this run failed, and the agent went on.")


def _names(origins: list[dict[str, object]], source: Source) -> str:
    paths = [each["path"] for each in origins if each["source"] == source]
    return " and ".join(dict.fromkeys(_words(str(path[0])) for path in paths if isinstance(path, list)))


def _hides(value: object) -> bool:
    return any(MASK in text for text in leaves(value))


def _words(name: str) -> str:
    return f"“{name.replace('_', ' ')}”"


def _number(value: float) -> str:
    return f"{value:,.2f}".removesuffix(".00")


def _age(moment: datetime, now: datetime) -> str:
    return "just now" if now - moment < timedelta(minutes=1) else f"{timesince(moment, now, depth=1)} ago"
