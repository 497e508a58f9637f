"""What people have written in a conversation since the turn that asked for an approval.

A later turn waits until this one has ended, so the agent has not read it. It may well say "stop".
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from django.db.models import Q

from approvals.queue.reading import Dossier
from runs.journal import Journal, Type
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from sayso import codec

MOST = 20
LONGEST = 20_000


@dataclass(frozen=True)
class Message:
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
    latest: Sequence[Message] = ()
    """Up to `MOST`, the oldest first."""
    has_more: bool = False


def later_messages(dossiers: Sequence[Dossier]) -> dict[str, LaterMessages]:
    """Return them by approval id. It takes one query, and then one for each message."""
    hosted = [each.approval.run for each in dossiers if not each.approval.run.outside]
    turns = Run.objects.filter(conversation__in={run.conversation for run in hosted}, continues__isnull=False)
    by_conversation = defaultdict(list)
    for turn in turns.filter(id__gt=min((run.root_id for run in hosted), default="")).order_by("-id"):
        by_conversation[turn.conversation].append(turn)
    sent, found = _sent_along(dossiers), {}
    for each in dossiers:
        approval, run = each.approval, each.approval.run
        later = [turn for turn in by_conversation[run.conversation] if turn.id > run.root_id]
        seqs = [seq for seq in sent[run.id] if seq > approval.seq]
        newest = list(islice(_of_thread(each, seqs) if run.outside else _of_turns(each, later), MOST + 1))
        found[approval.id] = LaterMessages(newest[:MOST][::-1], has_more=len(newest) > MOST)
    return found


def _sent_along(dossiers: Sequence[Dossier]) -> dict[str, list[int]]:
    """Return, for each outside agent's thread, the events with messages that followed an approval, the newest first."""
    after = [Q(run=each.approval.run_id, seq__gt=each.approval.seq) for each in dossiers if each.approval.run.outside]
    events = Event.objects.filter(NOT_ROUTINE, Q(*after, _connector=Q.OR), type=Type.SAID).order_by("-seq")
    found = defaultdict(list)
    for run_id, seq in events.values_list("run", "seq") if after else []:
        found[run_id].append(seq)
    return found


def _of_turns(dossier: Dossier, turns: list[Run]) -> Iterator[Message]:
    for turn in turns:
        [created] = Journal(turn).select(seq=1)
        yield Message(_shown(dossier, created.data["input"]), created.actor, created.at, turn, 1, "input")


def _of_thread(dossier: Dossier, seqs: list[int]) -> Iterator[Message]:
    run = dossier.approval.run
    journal = Journal(run)
    for seq in seqs:
        [said] = journal.select(seq=seq)
        for message in reversed(said.data["messages"]):
            if message["role"] == "user" and said.data["heard_person"]:
                yield Message(_shown(dossier, message["content"]), "", said.at, run, seq, "messages")


def _shown(dossier: Dossier, value: object) -> str:
    text = codec.as_text(dossier.mask.value(value))
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"
