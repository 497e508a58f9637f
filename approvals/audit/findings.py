"""Describes what an audit search found, and on whose authority each write was started."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.urls import reverse

from approvals.models import Approval, Decision
from approvals.policies import store
from approvals.policies.options import describe_duration
from approvals.policies.sentences import sentence
from people import admin_chain
from people.admin_chain import ERASED, details
from people.models import AdminEvent
from runs.history import History
from runs.journal import Record, Type, events, read_records
from runs.journal.events import signatories, signatory
from runs.models import Event, Run
from runs.redaction.masking import masks, shown_records
from sayso.exceptions import Misconfigured, Tampered
from sayso.text import label

_ENDINGS: dict[str, tuple[str, str]] = {
    Type.SUCCEEDED: ("Done", "good"),
    Type.CALL_FAILED: ("Failed", "bad"),
    Type.RETRYING: ("Attempt failed", "warn"),
    Type.NOT_HAPPENED: ("Did not happen", "bad"),
    Type.UNKNOWN: ("Outcome unknown", "warn"),
}


@dataclass(frozen=True)
class WriteAuthority:
    """The policy and the people that allowed one attempt at a write."""

    policy: str | None
    """Empty if none matched, and None if the name was erased."""
    version: int
    approvers: Sequence[str]
    """Those whose votes counted."""
    grant: str = ""
    """The grant that stood in for their votes, if one did. `approvers` is then its giver."""
    voters: Sequence[str] = ()
    """Everyone who voted, for a run whose erasure kept no note of whose votes counted."""
    intent: Record | None = None
    """This and all that follows are missing once the run is erased."""
    args: Any = None
    shown: events.Opened | None = None
    decisions: Sequence[Record] = ()
    ending: Record | None = None
    forkers: Sequence[str] = ()
    """Those who forked the run or one that it comes from. They count as its requesters."""
    signatories: Sequence[str] = ()
    """The `approvers`, each with whom they stood in for. It outlives an erasure."""

    @property
    def edit(self) -> Record | None:
        """The decision that edited the call, if any. It drops the votes before it."""
        return next((decision for decision in self.decisions if "edit" in decision.data), None)

    @property
    def counted(self) -> list[Record]:
        """The last decision of each of `approvers`. They may have voted before, and taken that back."""
        return list({each.actor: each for each in self.decisions if each.actor in self.approvers}.values())

    @property
    def rule(self) -> str:
        """The policy in words, as it stood in that version."""
        return next((sentence(rule) for rule in store.get_version(self.version).rules if rule.name == self.policy), "")


def authority_of(intent: Event) -> WriteAuthority:
    """Return on whose authority a write was started and how that attempt ended, from its run's journal."""
    saved = AdminEvent.objects.filter(type=store.SAVED, at__lte=intent.at).order_by("-seq")
    in_force = int(saved.values_list("subject", flat=True).first() or 0)
    if intent.run.erased_at:
        if (kept := kept_authority(intent)) is None:
            votes = intent.run.events.filter(type=Type.DECIDED, approval=intent.approval).order_by("seq")
            return WriteAuthority(None, in_force, [], voters=list(votes.values_list("actor", flat=True)))
        return WriteAuthority(
            kept.get("policy", ""),
            kept.get("policy_version", in_force),
            kept.get("approvers", []),
            kept.get("grant", ""),
            signatories=signatories(kept),
        )
    records = shown_records(intent.run)
    record, own = records[intent.seq - 1], [each for each in records if each.step == intent.step]
    about = [each for each in own if intent.approval and each.approval == intent.approval]
    return WriteAuthority(
        policy=record.data.get("policy", ""),
        version=record.data.get("policy_version", in_force),
        approvers=record.data.get("approvers", []),
        grant=record.data.get("grant", "") if record.type is Type.INTENDED else "",
        signatories=signatories(record.data),
        intent=record,
        args=History(records[: intent.seq]).steps[(intent.step or 0) - 1].args,
        shown=next((each.data for each in about if each.type is Type.OPENED), None),
        decisions=[each for each in about if each.type is Type.DECIDED],
        ending=_ending(intent.seq, own),
        forkers=records[0].data.get("forkers", []),
    )


def endings(intents: Sequence[Event]) -> dict[tuple[str, int], tuple[str, str]]:
    """Return a label and a tone for how each attempt ended, by its run and `seq`. Nothing is decrypted."""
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
    """Return the last event that says how the attempt begun at `seq` ended, before any other began."""
    last = None
    for event in (each for each in of_step if each.seq > seq):
        if event.type == Type.INTENDED:
            break
        last = event if event.type in _ENDINGS else last
    return last


# Search results in words.

_DECISIONS = {
    "approve": "approved {}",
    "edit": "edited and approved {}",
    "reject": "rejected {}",
    "revise": "asked for changes to {}",
    "retract": "took back their approval of {}",
    "happened": "confirmed that {} happened",
    "not_happened": "confirmed that {} did not happen",
    "answer": "answered a question",
}
_OPERATIONS: dict[str, str] = {Type.PAUSED: "paused", Type.RESUMED: "resumed", Type.CANCELLED: "cancelled"}
_TITLES = {
    "signin.succeeded": "{} signed in",
    "signin.failed": "Failed sign-in: {}",
    "signin.ended": "Sign-in ended: {}",
    "totp.added": "Authenticator app added: {}",
    "totp.removed": "Authenticator app removed: {}",
    "totp.required": "Second factor required of: {}",
    "passkey.added": "Passkey added: {}",
    "passkey.renamed": "Passkey renamed: {}",
    "passkey.removed": "Passkey removed: {}",
    "user.away_set": "An absence of {} was set",
    "user.away_began": "The absence of {} began",
    "user.away_ended": "The absence of {} ended",
    "slack.linked": "Slack account linked: {}",
    "slack.unlinked": "Slack account unlinked: {}",
    "policy.saved": "Policies saved as version {}",
    "schedule.added": "A schedule was added to {}",
    "schedule.changed": "A schedule of {} was changed",
    "schedule.removed": "A schedule was removed from {}",
    "schedule.paused": "A schedule of {} was paused",
    "schedule.resumed": "A schedule of {} was resumed",
    "schedule.run_now": "A schedule of {} was run by hand",
    "agent.team_set": "The team of the agent {} was changed",
    "tool.loosened": "The tool {} was loosened",
    "audit.exported": "The record was exported",
}
# A version of the policies, the list of periods and an erased run's executions have pages of their own.
_ELSEWHERE = ("identities", "source", "rules", "periods", "executions")


@dataclass(frozen=True)
class SearchResult:
    """One row of the audit search's results."""

    at: datetime
    title: str
    address: str = ""
    text: str = ""
    notes: Sequence[str] = ()
    badges: Sequence[tuple[str, str]] = ()
    """Each is a word and its tone."""
    details: dict[str, Any] = field(default_factory=dict)


def describe(events: Sequence[Event | AdminEvent]) -> list[SearchResult]:
    """Put events into words. An erased or altered run is described from its unencrypted columns."""
    own = [event for event in events if isinstance(event, Event)]
    runs = Run.objects.select_related("requester").in_bulk({event.run_id for event in own})
    asked = Approval.objects.filter(id__in={event.approval for event in own}).values_list("id", "run_id", "seq")
    openings = {approval: (run_id, seq) for approval, run_id, seq in asked}
    places = [*((event.run_id, event.seq) for event in own), *openings.values()]
    records = _read_masked(
        [(runs[run_id], seq) for run_id, seq in places if run_id in runs and not runs[run_id].erased_at]
    )
    votes = Decision.objects.filter(approval__in=openings).values_list("approval_id", "seq", "choice")
    choices = {(approval, seq): choice for approval, seq, choice in votes}
    ended = endings([event for event in own if event.type == Type.INTENDED])

    def of_run(event: Event) -> SearchResult:
        if (run := runs.get(event.run_id)) is None:
            return SearchResult(event.at, f"{label(event.type)}, in the deleted run {event.run_id}")
        badges = []
        if (record := records.get((event.run_id, event.seq))) is None:
            badges.append(("Erased", "") if run.erased_at else ("Altered or unreadable", "bad"))
        title, address, notes = _describe_event(event, run, record, choices.get((event.approval, event.seq), ""))
        opened = records.get(openings.get(event.approval, ("", 0)))
        is_granted = record and record.type is Type.INTENDED and "grant" in record.data  # That was another call's.
        text = _summary(record, None if is_granted else opened)
        if event.type == Type.INTENDED:
            badges.append(ended[event.run_id, event.seq])
        return SearchResult(event.at, title, address, text, [run.agent, *notes], badges)

    return [of_run(event) if isinstance(event, Event) else _describe_admin_event(event) for event in events]


def _summary(record: Record | None, opened: Record | None) -> str:
    """Return what a call does in its preview's words, or else the reason that the event gives."""
    preview = next(filter(None, [each.data.get("preview") for each in (record, opened) if each]), None)
    own, reason = (record.data.get("summary"), record.data.get("reason")) if record else (None, None)
    return own or (preview or {}).get("summary") or reason or ""


def _describe_event(event: Event, run: Run, record: Record | None, choice: str) -> tuple[str, str, list[str]]:
    """Return the title, the URL and the notes for a run's event. A vote that cannot be read has only its `choice`."""
    trail = reverse("audit_run", args=[run.id])
    if event.type == Type.INTENDED:
        notes = [f"for {run.requested_for}"]
        if record and record.type is Type.INTENDED and "grant" in record.data:
            notes.append(f"under grant {record.data['grant']}, given by {record.data['approvers'][0]}")
        elif record and (approvers := signatories(record.data)):
            notes.append(f"approved by {' and '.join(approvers)}")
        elif record and "policy" in record.data:
            notes.append(f"allowed by {record.data['policy']}")
        if record and (waited := record.data.get("delayed")):
            notes.append(f"after a delay of {describe_duration(waited)}")
        return f"Started {event.tool}", reverse("audit_execution", args=[run.id, event.seq]), notes
    if event.type == Type.DECIDED:
        vote = record.data if record and record.type is Type.DECIDED else None
        did = _DECISIONS.get(vote["decision"] if vote else choice, "decided on {}").format(event.tool)
        notes = [f"through {vote['via']}"] if vote and vote["via"] != "console" else []
        notes += ["signed with a passkey"] if vote and "signature" in vote else []
        did += ", and gave a grant" if vote and "grant" in vote else ""
        who = signatory(event.actor, vote.get("for_user") if vote else None)
        return f"{who} {did}", reverse("approval", args=[event.approval]) if vote else trail, notes
    if event.type == Type.GRANT_REVOKED:
        return f"{event.actor} revoked a grant for {event.tool}", trail, [f"grant {event.approval}"]
    if event.type == Type.SUCCEEDED:
        return f"A run heard a signal from {event.actor or 'the command line'}", trail, []
    if event.type == Type.REFUSED and record and "stopped" in record.data:
        who, via = signatory(event.actor, record.data.get("for_user")), record.data.get("via", "console")
        return f"{who} stopped {event.tool} during its delay", trail, [] if via == "console" else [f"through {via}"]
    if event.type == Type.REFUSED:
        policy = record.data.get("policy") if record and record.data.get("cause") == "policy" else None
        notes = [f"denied by {policy}"] if policy else []
        return f"Refused {event.tool or 'a call'}", trail, notes
    did = "interrupted" if record and "interrupted_by" in record.data else _OPERATIONS[event.type]
    notes = ["with today's call"] if record and "afresh" in record.data else []
    return f"{event.actor} {did} a run" if event.actor else f"A run was {did}", trail, notes


def _read_masked(places: list[tuple[Run, int]]) -> dict[tuple[str, int], Record]:
    """Return these events, masked. An event that cannot be read is left out, and takes no other with it."""
    with suppress(Tampered, Misconfigured):
        mask, runs = masks(run for run, _ in places), {run.id: run for run, _ in places}
        return {key: mask[runs[key[0]].conversation].record(each) for key, each in read_records(places).items()}
    return {} if len(places) == 1 else {key: each for place in places for key, each in _read_masked([place]).items()}


def _describe_admin_event(event: AdminEvent) -> SearchResult:
    title = _TITLES.get(event.type, f"{label(event.type).capitalize()}: {{}}")
    title = title.replace("{}", event.subject or "nobody")
    try:
        details = {
            name: value for name, value in admin_chain.details(event).items() if value and name not in _ELSEWHERE
        }
    except Tampered:
        return SearchResult(event.at, title, badges=[("Altered", "bad")])
    via = details.pop("via", event.actor)
    is_own = event.type == "signin.failed" or (event.type.startswith("signin.") and event.actor == event.subject)
    notes = [] if is_own else [f"by {event.actor}"]
    notes += [f"{details['attempts']:,} attempts"] if details.get("attempts", 1) > 1 else []
    notes += [] if via in ("console", event.actor) else [f"through {via}"]
    page = {"policy.saved": "policy_version", ERASED: "audit_run"}.get(event.type)
    address = reverse(page, args=[event.subject]) if page and event.subject.isalnum() else ""
    return SearchResult(event.at, title, address, notes=notes, details=details)


def kept_authority(intent: Event) -> dict[str, Any] | None:
    """Return what an erased run's `call.intended` said of its authority.

    None if release 0.1.0 erased it, and kept nothing.
    """
    erasure = AdminEvent.objects.filter(type=ERASED, subject=intent.run.conversation).first()
    executions = details(erasure).get("executions", []) if erasure else []
    return next((each for each in executions if (each["run"], each["seq"]) == (intent.run_id, intent.seq)), None)
