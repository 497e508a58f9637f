"""Computes the warnings that an approver should see before deciding.

The ones that a person was shown are stored with their decision.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.utils.text import Truncator
from django.utils.timesince import timesince

from approvals.evidence import similar_calls
from approvals.evidence.later_events import LaterMessages, corrections, later_messages
from approvals.evidence.similar_calls import IdenticalCalls, done_by_original
from approvals.models import Kind
from approvals.policies.origins.tracing import ValueSource, places
from approvals.selectors.access import visible_approvals
from approvals.selectors.details import ApprovalDetail
from people.keys import keyring
from people.roles import Actor
from runs import clock
from runs.diffs.pages import is_too_long
from runs.engine.writer import args_hash
from runs.journal import Journal, events
from runs.journal.values import Origin, StoredPreview
from runs.redaction.masking import leaves
from runs.redaction.patterns import MASK
from runs.states import Flag
from sayso.text import counted

LATELY = timedelta(days=7)
STALE_AFTER = timedelta(hours=1)
LONG_DIFF = "Long diff"
_QUOTED, _QUOTE_LENGTH = 3, 300


@dataclass(frozen=True)
class ApprovalWarning:
    label: str
    """Short enough for a row of the queue."""
    text: str
    approval: str | None = None
    """Another approval that it is about, if the viewer may see that one."""
    about: str = ""
    """What tells it from an earlier warning with the same label, such as the latest call that it counts."""
    messages: LaterMessages | None = None

    @property
    def is_abridged(self) -> bool:
        """Whether its text leaves out some of the messages that it is about."""
        latest = self.messages.latest if self.messages else []
        return len(latest) > _QUOTED or any(len(each.text) > _QUOTE_LENGTH for each in latest)

    @property
    def id(self) -> str:
        """It stays the same while only time passes, although the text may then give another age."""
        return keyring().keyed_hash("warning", self.label, self.about)[:12]


def warnings_for(
    details: Sequence[ApprovalDetail], viewer: Actor | None = None, *, identical: bool = True, messages: bool = True
) -> dict[str, list[ApprovalWarning]]:
    """Return the warnings that hold now, by approval id. A closed one has any only if its answer has proved wrong.

    They link to other approvals only for a `viewer` who may see those. A caller who knows that there are no
    `identical` calls, or no later `messages`, saves the search for them.
    """
    now, pending = clock.now(), [each for each in details if each.approval.pending]
    actions = [each for each in pending if each.approval.kind == Kind.ACTION]
    same = IdenticalCalls({each.approval.args_hash for each in actions if identical}, now - LATELY)
    later = later_messages(pending) if pending and messages else {}
    found = {each.approval.id: list(_from_messages(later.get(each.approval.id))) for each in details}
    for each in actions:
        found[each.approval.id] += [
            *_from_identical_calls(each, each.approval.args_hash, same, now),
            *_from_own_run(each, now),
        ]
    for approval_id, corrected in corrections(details).items():
        found[approval_id] = [ApprovalWarning(corrected.headline, f"{corrected.headline}. {corrected.detail}")]
    return _linked_for(viewer, found)


def warnings_for_edit(
    detail: ApprovalDetail, args: dict[str, Any], preview: StoredPreview | None, viewer: Actor | None = None
) -> list[ApprovalWarning]:
    """Return the warnings that hold for a pending call with other arguments. `args` and `preview` are not masked."""
    approval, now = detail.approval, clock.now()
    digest = args_hash(approval.tool, args)
    edited, identical = (
        _as_edited(detail, args, preview, digest),
        IdenticalCalls({digest, approval.args_hash}, now - LATELY),
    )
    found = [
        *_from_messages(later_messages([detail])[approval.id]),
        *_from_identical_calls(edited, digest, identical, now),
    ]
    # A refund that has been paid meanwhile is still paid twice if the edit only takes a dollar off.
    found += [
        replace(each, text=f"As it was before your edit: {each.text}")
        for each in _from_identical_calls(detail, approval.args_hash, identical, now)
        if each.label not in [warning.label for warning in found]
    ]
    return _linked_for(viewer, {approval.id: [*found, *_from_own_run(edited, now)]})[approval.id]


def _as_edited(
    detail: ApprovalDetail, args: dict[str, Any], preview: StoredPreview | None, digest: str
) -> ApprovalDetail:
    """Return the detail as it would be had the agent proposed the edited arguments."""
    shown, masked = detail.shown, detail.mask.value(args)
    before = {tuple(path): value for path, value in places(shown["args"])}
    least_trusted_last = sorted(shown["origins"], key=lambda origin: origin["source"] == ValueSource.UNTRUSTED)
    sources = {before.get(tuple(origin["path"])): origin for origin in least_trusted_last}
    originals = Journal(detail.approval.run).created().data.get("originals", [])
    edited: events.Opened = {
        **shown,
        "args": masked,
        "preview": detail.mask.preview(preview) if preview else None,
        # A value keeps its origin wherever it now stands. What the editor typed is their own.
        "origins": [sources[value] | {"path": path} for path, value in places(masked) if value in sources],
        "unusual": similar_calls.unusual_amounts(
            detail.approval.run, detail.approval.tool, similar_calls.amounts_in(args, shown["schema"], shown["secret"])
        ),
        "done_by_original": done_by_original(originals, digest),
    }
    return replace(detail, shown=edited)


def _linked_for(viewer: Actor | None, found: dict[str, list[ApprovalWarning]]) -> dict[str, list[ApprovalWarning]]:
    """Return the warnings without their links to approvals that the viewer may not see."""
    linked = {each.approval for warnings in found.values() for each in warnings if each.approval}
    seen = set(
        visible_approvals(viewer).filter(id__in=linked).values_list("id", flat=True) if viewer and linked else ()
    )
    return {
        approval_id: [each if each.approval in seen else replace(each, approval=None) for each in warnings]
        for approval_id, warnings in found.items()
    }


def _from_messages(later: LaterMessages | None) -> Iterator[ApprovalWarning]:
    if later and later.latest:
        starts = [Truncator(" ".join(each.text.split())).chars(_QUOTE_LENGTH) for each in later.latest[-_QUOTED:]]
        which = "Its latest messages are " if len(later.latest) > _QUOTED else ""
        quotes = ", ".join(f"“{each}”" for each in starts)
        text = f"The conversation has gone on, and the agent asked without knowing of it. {which}{quotes}"
        yield ApprovalWarning(
            "Later message", text, about=f"{later.latest[-1].run.id} {later.latest[-1].seq}", messages=later
        )


def _from_identical_calls(
    detail: ApprovalDetail, digest: str, identical: IdenticalCalls, now: datetime
) -> Iterator[ApprovalWarning]:
    approval, done = detail.approval, identical.done(digest, detail.approval)
    latest = f"{done[0].run} {done[0].step}" if done else ""
    if detail.shown["done_by_original"]:
        text = "The run that this one was forked from has already done this same action."
        yield ApprovalWarning("Done before the fork", text, about=latest)
    elif done:
        times = f"{len(done):,} times, most recently " if len(done) > 1 else ""
        yield ApprovalWarning(
            "Done before", f"This same action was already done {times}{_age(done[0].at, now)}.", about=latest
        )
    if started := identical.in_doubt(digest, approval):
        text = "This same action has been started, and it is not yet known how that ended."
        yield ApprovalWarning("May be done", text, about=f"{started.run} {started.step}")
    if other := identical.other(digest, approval, "waiting"):
        text = "Another request for this same action has not run yet. Both would."
        yield ApprovalWarning("Asked twice", text, other.id, other.id)
    if (
        (other := identical.other(digest, approval, "edited"))
        and other.closed_at
        and other.id != detail.shown["supersedes"]
    ):
        text = f"Someone would not approve this same action as it was, {_age(other.closed_at, now)}."
        yield ApprovalWarning("Edited before", text, other.id, other.id)
    # The page quotes what was said of the try that this one follows, so that needs no warning as well.
    other = identical.other(digest, approval, "rejected")
    if other and other.closed_at and not (other.id == detail.shown.get("follows") and other.sent_back):
        did = "asked for changes to" if other.sent_back else "rejected"
        text = f"Someone {did} this same action {_age(other.closed_at, now)}."
        yield ApprovalWarning("Rejected before", text, other.id, other.id)


def _from_own_run(detail: ApprovalDetail, now: datetime) -> Iterator[ApprovalWarning]:
    shown, flags = detail.shown, detail.approval.run.flag_list
    if shown["changed"]:
        yield ApprovalWarning("Asked again", shown["changed"], shown["supersedes"])
    if "error" in detail.preview:
        yield ApprovalWarning(
            "Preview failed", "The preview failed, so its effect cannot be shown. Judge by the arguments."
        )
    if left_out := detail.preview.get("diff_left_out"):
        text = f"The diff is too large to keep, so it lacks the text of {counted(left_out, 'file')}."
        yield ApprovalWarning(LONG_DIFF, f"{text} Approving covers all of it.")
    elif is_too_long(detail.preview):
        text = "The diff is too long for one page, so only its start is shown. Approving covers all of it."
        yield ApprovalWarning(LONG_DIFF, text)
    for odd in shown["unusual"]:
        usual = f"{_number(odd['least'])} to {_number(odd['most'])}, typically {_number(odd['median'])}"
        text = (
            f"The {_quoted_name(odd['name'])} is far outside this tool's last {odd['calls']} calls, which had {usual}."
        )
        yield ApprovalWarning("Unusual amount", text, about=odd["name"])
    if names := _names(shown["origins"], ValueSource.UNTRUSTED):
        text = f"What is given for {names} was found only in text from an outsider. Such text approves nothing."
        yield ApprovalWarning("From untrusted text", text)
    elif Flag.TAINTED in flags:
        yield ApprovalWarning(
            "Read untrusted text", "This run has read text from outsiders, which may have steered it."
        )
    # A model could hide any part of a call from its approver, by also passing that part as a secret.
    hidden = [
        _quoted_name(name)
        for name, value in shown["args"].items()
        if name not in shown["secret"] and _is_partly_masked(value)
    ]
    if _is_partly_masked([detail.preview.get(part) for part in ("summary", "changes", "code", "diff", "diff_notes")]):
        hidden.append("the preview")
    if hidden:
        yield ApprovalWarning(
            "Partly hidden", f"Some of {' and '.join(hidden)} is hidden from you, as a secret or by a pattern."
        )
    old = [each for each in shown["origins"] if each["source"] == ValueSource.RESULT and now - each["at"] > STALE_AFTER]
    if old:
        age = _age(min(each["at"] for each in old), now)
        yield ApprovalWarning(
            "Stale evidence", f"What is given for {_names(old, ValueSource.RESULT)} was looked up {age}."
        )
    if Flag.WRITE_FAILED in flags:
        yield ApprovalWarning("A write failed", "An earlier write in this run failed, and the agent went on.")


def _names(origins: list[Origin], source: ValueSource) -> str:
    paths = [each["path"] for each in origins if each["source"] == source]
    return " and ".join(dict.fromkeys(_quoted_name(str(path[0])) for path in paths))


def _is_partly_masked(value: object) -> bool:
    return any(MASK in text for text in leaves(value))


def _quoted_name(name: str) -> str:
    return f"“{name.replace('_', ' ')}”"


def _number(value: float) -> str:
    return f"{value:,.2f}".removesuffix(".00")


def _age(moment: datetime, now: datetime) -> str:
    return "just now" if now - moment < timedelta(minutes=1) else f"{timesince(moment, now, depth=1)} ago"
