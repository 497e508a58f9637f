"""What has happened since an approval was asked for: late reports of an attempt, and later messages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from django.db.models import Q

from approvals.models import Kind
from approvals.selectors.details import ApprovalDetail
from runs.engine.attempts import Ending
from runs.journal import Journal, Record, Type
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from runs.selectors.excerpts import Excerpt, Outline
from runs.steps import Step
from runs.teams import RunTeams
from sayso import codec
from sayso.tools import Effect


class Correction(NamedTuple):
    """A notice that an attempt's late report has proved someone's answer about its outcome wrong."""

    headline: str
    detail: str
    tone: str


def corrections(details: Sequence[ApprovalDetail]) -> dict[str, Correction]:
    """Return the corrections to settled unknown outcomes, by approval id.

    Only a step that had a late report is read.
    """
    settled = [each for each in details if each.approval.kind == Kind.OUTCOME and not each.approval.pending]
    if not settled:
        return {}
    late = Event.objects.filter(NOT_ROUTINE, type=Type.LATE, run__in=[each.approval.run_id for each in settled])
    places, found = set(late.values_list("run", "step")), {}
    for detail in (each for each in settled if (each.approval.run_id, each.approval.step) in places):
        approval = detail.approval
        history = Excerpt(Outline(approval.run), detail.mask, [approval.step])
        records = [each for each in history.records if each.step == approval.step]
        if corrected := correction(history.steps[approval.step - 1], records):
            found[approval.id] = corrected
    return found


def correction(step: Step, records: Sequence[Record]) -> Correction | None:
    """Return what is now known to be untrue in what was concluded about a write. `records` are the step's events."""
    attempt, landed, failed = 0, set[int](), set[int]()
    denied, affirmed = dict[int, str](), dict[int, str]()
    for record in records:
        who = record.actor or "The tool's own check"
        if record.type is Type.INTENDED:
            attempt = record.data["attempt"]
        elif record.type is Type.NOT_HAPPENED:
            denied[attempt] = who
        elif record.type is Type.LATE and not record.data.get("doubt"):
            (landed if record.data["ending"] == Ending.RETURNED else failed).add(record.data["attempt"])
        elif record.type is Type.SUCCEEDED and record.data["source"] == "tool":
            landed.add(attempt)
        elif record.type is Type.SUCCEEDED and record.data["source"] in ("person", "reconcile"):
            affirmed.setdefault(attempt, who)
    if wrong := sorted(landed & denied.keys()):
        detail = f"{denied[wrong[0]]} said that attempt {wrong[0]} had not happened, but it later reported that it had."
        return _repeated(step, landed | (affirmed.keys() - failed), wrong[0], detail)
    if not landed and (wrong := sorted(failed & affirmed.keys())):
        detail = f"{affirmed[wrong[0]]} said that it had happened, but the attempt later reported that it had failed."
        return Correction("It did not happen after all", f"{detail} The agent was told that it had.", "bad")
    return None


def _repeated(step: Step, landed: set[int], first: int, detail: str) -> Correction:
    check = f"Check the system that {step.tool} changes."
    if step.effect == Effect.WRITE and len(landed) > 1:
        times = "twice" if len(landed) == 2 else f"{len(landed)} times"
        return Correction(f"It happened {times}", f"{detail} By then it had been run again. {check}", "bad")
    if step.effect == Effect.WRITE and step.attempts > first and step.attempts not in step.answered:
        return Correction("It may have happened twice", f"{detail} By then it had been started again. {check}", "bad")
    return Correction("It did happen after all, once", detail, "warn")


# Later messages. A later turn waits until this one has ended, so the agent has not read it. It may well say "stop".

MOST = 20
LONGEST = 20_000
HAS_LATER_TURN = """EXISTS (
    SELECT 1 FROM runs_run turn WHERE turn.conversation = :conversation AND turn.id > :root
    AND turn.continues_id IS NOT NULL
)"""
"""SQL that is false only if `later_messages` would find nothing for a hosted run with this conversation and root."""
_WITHHELD = "(This message was written to another team, and only they can read it. Ask them before you approve.)"


@dataclass(frozen=True)
class LaterMessage:
    """Something that a person wrote in the conversation after the turn that asked for an approval."""

    text: str
    """Masked. Past `LONGEST` characters it ends in an ellipsis."""
    by: str
    at: datetime
    run: Run
    seq: int
    field: str
    """With `run` and `seq`, where the journal has the whole of it."""


@dataclass(frozen=True)
class LaterMessages:
    latest: Sequence[LaterMessage] = ()
    """Up to `MOST`, the oldest first."""
    has_more: bool = False


def later_messages(details: Sequence[ApprovalDetail]) -> dict[str, LaterMessages]:
    """Return the messages written since each approval was opened, by approval id.

    It takes one query, and then one for each message.
    """
    hosted = [each.approval.run for each in details if not each.approval.run.outside]
    turns = Run.objects.filter(conversation__in={run.conversation for run in hosted}, continues__isnull=False)
    by_conversation = defaultdict(list)
    for turn in turns.filter(id__gt=min((run.root_id for run in hosted), default="")).order_by("-id"):
        by_conversation[turn.conversation].append(turn)
    sent, teams, found = _thread_message_seqs(details), RunTeams(), {}
    for each in details:
        approval, run = each.approval, each.approval.run
        later = [turn for turn in by_conversation[run.conversation] if turn.id > run.root_id]
        seqs = [seq for seq in sent[run.id] if seq > approval.seq]
        messages = _thread_messages(each, seqs) if run.outside else _turn_messages(each, later, teams)
        newest = list(islice(messages, MOST + 1))
        found[approval.id] = LaterMessages(newest[:MOST][::-1], has_more=len(newest) > MOST)
    return found


def _thread_message_seqs(details: Sequence[ApprovalDetail]) -> dict[str, list[int]]:
    """Return, for each outside agent's thread, the events with messages that followed an approval, the newest first."""
    after = [Q(run=each.approval.run_id, seq__gt=each.approval.seq) for each in details if each.approval.run.outside]
    found = defaultdict(list)
    if after:
        events = Event.objects.filter(NOT_ROUTINE, Q(*after, _connector=Q.OR), type=Type.SAID).order_by("-seq")
        for run_id, seq in events.values_list("run", "seq"):
            found[run_id].append(seq)
    return found


def _turn_messages(detail: ApprovalDetail, turns: list[Run], teams: RunTeams) -> Iterator[LaterMessage]:
    for turn in turns:
        if not teams.may_tell(turn, detail.approval.run):
            yield LaterMessage(_WITHHELD, "", turn.created_at, turn, 1, "input")
            continue
        created = Journal(turn).created()
        yield LaterMessage(_masked_text(detail, created.data["input"]), created.actor, created.at, turn, 1, "input")


def _thread_messages(detail: ApprovalDetail, seqs: list[int]) -> Iterator[LaterMessage]:
    run = detail.approval.run
    journal = Journal(run)
    for seq in seqs:
        [said] = journal.select(seq=seq)
        if said.type is not Type.SAID or not said.data["heard_person"]:
            continue
        for message in reversed(said.data["messages"]):
            if message["role"] == "user":
                yield LaterMessage(_masked_text(detail, message["content"]), "", said.at, run, seq, "messages")


def _masked_text(detail: ApprovalDetail, value: object) -> str:
    text = codec.as_text(detail.mask.value(value))
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"
