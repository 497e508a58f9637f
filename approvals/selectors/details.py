"""Reads from the journal what each approval asked, what people decided, and whose decisions count."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.terms import Terms, VoteWithTerms, covers_for, seat_of, void_among
from people.roles import Actor, Cover
from runs.journal import Record, Type, events, read_records
from runs.journal.journal import as_opened
from runs.journal.records import ClosedRecord, DecidedRecord
from runs.journal.values import ShownFile, StoredPreview
from runs.models import Event
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import Mask, masks
from runs.states import INTERRUPTED

_FILE_SOURCES = {
    "arguments": "This call is given it",
    "request": "Sent with the request",
    "earlier": "Sent earlier in the conversation",
    "parent": "Passed on by the agent that delegated",
    "result": "From {tool}",
}
_VERDICTS: dict[str, str] = {
    Choice.HAPPENED: "It happened",
    Choice.NOT_HAPPENED: "It did not happen",
    Choice.RETRACT: "Taken back",
}


@dataclass(frozen=True)
class ApprovalDetail:
    """An approval with what its deciders are shown, and what they said."""

    approval: Approval
    shown: events.Opened
    decisions: list[DecidedRecord]
    """Every one, including those that were taken back or are void."""
    closing: ClosedRecord | None
    """The event that gave it its state, unless it is pending."""
    mask: Mask
    void: frozenset[int] = frozenset()
    """While it is pending, the numbers of the votes whose voters have been without the right to decide since."""

    @property
    def terms(self) -> Terms | None:
        return Terms(**self.shown["terms"]) if "terms" in self.shown else None

    @property
    def must_be_signed(self) -> bool:
        return "confirm" in self.shown.get("terms", {})

    @property
    def preview(self) -> StoredPreview:
        return self.shown["preview"] or {}

    @property
    def files(self) -> list[tuple[Any, str]]:
        """The files of the call and its conversation, each with where it came from in words."""
        return [(each["file"], _source_in_words(each)) for each in self.shown.get("files", [])]

    @property
    def title(self) -> str:
        """The effect in the tool's own words, or else its name."""
        if self.approval.kind == Kind.QUESTION:
            return str(self.shown["args"]["question"])
        return self.preview.get("summary") or self.approval.tool.replace("_", " ").capitalize()

    @property
    def undoing(self) -> str:
        """Whether the action can be undone, in words. Empty unless it is an action that waits."""
        if self.approval.kind != Kind.ACTION or not self.approval.pending:
            return ""
        if self.shown["effect"] == "read":
            return "Changes nothing"
        if self.shown["effect"] == "workspace":
            return "Changes only its own files"
        return "Can be undone" if self.shown["reversible"] else "Cannot be undone"

    @property
    def edit(self) -> DecidedRecord | None:
        return next((decision for decision in self.decisions if "edit" in decision.data), None)

    @property
    def grant_id(self) -> str:
        """The grant that was given with it or that released it, if any."""
        if any("grant" in decision.data for decision in self.decisions):
            return self.approval.id
        return self.closing.data.get("grant", "") if self.closing else ""

    @property
    def latest(self) -> list[DecidedRecord]:
        """Each person's last decision, in order."""
        return sorted({each.actor: each for each in self.decisions}.values(), key=lambda each: each.seq)

    @property
    def votes(self) -> list[DecidedRecord]:
        """The approvals that their voters have not taken back, void or not."""
        return [each for each in self.latest if each.data["decision"] in (Choice.APPROVE, Choice.EDIT)]

    @property
    def counted(self) -> list[DecidedRecord]:
        """The votes that count so far, or else the decisions that closed it. An edit drops the votes before it."""
        if self.closing is None:
            return [each for each in self.votes if each.seq not in self.void]
        if approvers := self.closing.data.get("approvers"):
            return [each for each in self.votes if each.actor in approvers]
        is_undecided = self.approval.state in (ApprovalState.EXPIRED, ApprovalState.WITHDRAWN)
        return [] if is_undecided or "grant" in self.closing.data else self.decisions[-1:]

    @property
    def voters(self) -> list[str]:
        return [decision.actor for decision in self.counted]

    @property
    def signatories(self) -> list[str]:
        """The voters as people are told of them, such as "abe for fay"."""
        return [events.signatory(each.actor, each.data.get("for_user")) for each in self.counted]

    @property
    def seats(self) -> dict[str, str]:
        """Who gave each vote that counts, by the name of the person whose right it rests on."""
        return {seat_of(each): each.actor for each in self.counted}

    def cover_for(self, actor: Actor) -> Cover | None:
        """Return the absence by which this person would decide, or None if they would not as a stand-in.

        It is the one by which they have voted, or else the first whose seat is free, or else the first.
        """
        covers, seats = covers_for(actor, self.approval), self.seats
        order = {actor.name: 0, None: 1}
        return min(covers, key=lambda each: order.get(seats.get(each.absent.name), 2), default=None)

    def why_seat_is_taken(self, actor: Actor) -> str | None:
        """Return who has given the one vote that this person could, if that is someone else."""
        if actor.name in self.voters or not self.approval.pending:
            return None
        holder = cover.absent.name if (cover := self.cover_for(actor)) else actor.name
        if (voter := self.seats.get(holder)) is None:
            return None
        given = f"{voter} has approved this for {holder if cover else 'you'}"
        given = f"{holder}, whom you stand in for, has approved this" if voter == holder else given
        return f"{given}. That is one vote, so it needs someone else now."

    @property
    def verdict(self) -> str:
        """Its state in a word or two, or for an unknown outcome what was answered."""
        decision = self.counted[-1].data["decision"] if self.closing and self.counted else ""
        return _VERDICTS.get(decision, self.shown_state.capitalize())

    @property
    def asks_for_changes(self) -> bool:
        """Whether it was closed by a request for changes."""
        return self.approval.state == ApprovalState.REJECTED and self.decisions[-1].data["decision"] == Choice.REVISE

    @property
    def shown_state(self) -> str:
        """Its state as people are told it, which tells a request for changes and an interruption apart."""
        if self.asks_for_changes:
            return "changes requested"
        return INTERRUPTED if self.closing and self.closing.data.get("interrupted") else self.approval.state


def _source_in_words(shown: ShownFile) -> str:
    words = _FILE_SOURCES[shown["source"]].format(tool=shown.get("tool") or "a tool")
    return f"{words}. It may come from an outsider" if shown.get("untrusted") else words


def approval_details(approvals: Iterable[Approval]) -> list[ApprovalDetail]:
    """Return the details of each approval with secrets masked, in the same few queries however many there are."""
    rows = list(approvals)
    seqs = _events_of(rows)
    records, mask = read_records((row.run, seq) for row in rows for seq in seqs[row.id]), masks(r.run for r in rows)
    of_each = ((row, [records[row.run_id, seq] for seq in seqs[row.id]]) for row in rows)
    return with_void_votes([detail_from(row, own, mask[row.run.conversation]) for row, own in of_each])


def detail_from(approval: Approval, records: list[Record], mask: Mask) -> ApprovalDetail:
    """Return an approval's detail, given its opening and then its decisions and closings. No vote is void in it."""
    opened, *later = map(mask.record, records)
    decisions = [each for each in later if each.type is Type.DECIDED]
    closing = next((each for each in reversed(later) if each.type is Type.CLOSED and not approval.pending), None)
    return ApprovalDetail(approval, as_opened(approval.run_id, opened).data, decisions, closing, mask)


def _events_of(approvals: list[Approval]) -> dict[str, list[int]]:
    """Return the numbers of each one's opening, and then of its decisions and closings."""
    seqs = {each.id: [each.seq] for each in approvals}
    runs, types = {each.run_id for each in approvals}, (Type.DECIDED, Type.CLOSED)
    since = min((each.seq for each in approvals), default=0)  # Or a long run's earlier events would all be looked at.
    events = Event.objects.filter(NOT_ROUTINE, run__in=runs, seq__gt=since, approval__in=seqs, type__in=types)
    for seq, approval_id in sorted(events.values_list("seq", "approval")):
        seqs[approval_id].append(seq)
    return seqs


def with_void_votes(found: list[ApprovalDetail]) -> list[ApprovalDetail]:
    """Return the details with each pending approval's void votes marked."""
    votes = [
        VoteWithTerms(record, terms, each.approval.run, each.approval.barred.split("|"), each.approval.created_at)
        for each in found
        if each.approval.pending and each.decisions and (terms := each.terms)
        for record in each.votes
    ]
    void = defaultdict(set)
    for record in void_among(votes):
        void[record.approval].add(record.seq)
    return [replace(each, void=frozenset(void[each.approval.id])) for each in found]
