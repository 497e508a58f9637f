"""Lists what a run had been given, had read and had handed to tools when it proposed a call, oldest first."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any
from weakref import WeakKeyDictionary

from approvals.policies.origins.comparing import Passage, addresses_in, loosened
from runs.conversations import earlier_runs, histories_before, histories_of
from runs.files import formats
from runs.history import History
from runs.journal import Journal, Record, Type
from runs.journal.blobs import Blobs
from runs.journal.records import DecidedRecord
from runs.models import Event, Run
from runs.redaction.masking import leaves
from runs.states import StepKind
from runs.steps import Step
from sayso.files import File
from sayso.sizes import MAX_RESULT_BYTES


class Role(StrEnum):
    """What a text can say about a value that it has."""

    REQUEST = "request"
    CONTEXT = "context"
    PERSON = "person"  # An answer to a question, or what an approver typed in an edit.
    NOTE = "note"  # An operator's, or an approver's reason for refusing a call. It may well quote what it warns of.
    RESULT = "result"
    SIGNAL = "signal"  # From the requester or an operator. Anyone else's is untrusted.
    UNTRUSTED = "untrusted"
    HEARSAY = "hearsay"  # It was read, and vouches for nothing: an error, a child's answer, an outside agent's message.
    HANDED = "handed"  # The agent gave it to a tool, which may have stored it.


@dataclass(frozen=True, slots=True)
class Source:
    role: Role
    run_id: str
    record: Record
    passage: Passage
    prompt: Passage | None = None
    """What the agent put to the tool or the person that gave it."""
    has_workspace: bool = False
    """Its run had a workspace by then."""


Turns = dict[str, list[Source]]
"""The sources in a conversation's earlier turns, by run."""


@dataclass
class _Known:
    """What has been worked out for one history, so that each event's text is prepared once."""

    before_run: list[Source]
    given: list[Source]
    of_step: dict[int, tuple[int, list[Source]]] = field(default_factory=dict)
    of_message: dict[int, Source] = field(default_factory=dict)
    latest: tuple[int, list[Source]] = (0, [])
    """The calls of one reply or batch have all read the same, which is often as long as the batch."""


_KNOWN: WeakKeyDictionary[History, _Known] = WeakKeyDictionary()


def sources_before(run: Run, history: History, step: Step, turns: Turns | None = None) -> list[Source]:
    """Return the sources that can have led to a step. Nothing that is recorded after its proposal counts.

    A caller that goes through many turns of one conversation passes the same `turns`, so that each is read once.
    """
    if not (known := _KNOWN.get(history)):
        known = _KNOWN[history] = _Known(_before_run(run, {} if turns is None else turns), [*_given(run, history)])
    proposal = _proposal(history, step)
    if proposal and known.latest[0] == proposal.seq:
        return known.latest[1]
    own = _of_run(run, history, known)
    if not proposal:
        return [*known.before_run, *own]
    earlier = [each for each in known.before_run if each.record.at <= proposal.at]  # A failed turn can be resumed.
    known.latest = proposal.seq, earlier + [each for each in own if each.record.seq < proposal.seq]
    return known.latest[1]


def histories_behind(run: Run, history: History, before: int) -> Iterator[tuple[Run, History, int | None]]:
    """Yield the run, its conversation's earlier turns, and its ancestors as they stood when they delegated.

    Each comes with the number of its first step that had no bearing on this one. They are read only when asked for.
    """
    yield run, history, before
    for each, its_history in histories_before(run):
        yield each, its_history, None
    if run.parent:
        yield from histories_behind(run.parent, _when_delegating(run.parent, run), run.batch)


def typed_in(step: Step, edited: Any) -> list[str]:
    """Return the texts in edited arguments that the agent had not proposed, in any place or spelling."""
    first = [ask.data["args"] for ask in step.asks[:1] if not step.edits or ask.seq < step.edits[0].seq]
    proposed = {loosened(each) for text in _texts([step.asked, first]) for each in addresses_in(text)}
    return [each for text in _texts(edited) for each in addresses_in(text) if loosened(each) not in proposed]


def _when_delegating(parent: Run, child: Run) -> History:
    """Return the parent's history before this child's batch. Later events grow with the batch, and it read none."""
    start = Event.objects.filter(run=parent, step=child.batch).values_list("seq", flat=True).earliest("seq")
    return History(Journal(parent).select(seq__lt=start))


def _before_run(run: Run, turns: Turns) -> list[Source]:
    if run.parent:
        return [*_before_run(run.parent, turns), *_whole(run.parent, _when_delegating(run.parent, run))]
    earlier = earlier_runs(run)
    unread = [each for each in earlier if each.id not in turns]
    turns |= {each.id: _whole(each, history) for each, history in zip(unread, histories_of(unread), strict=True)}
    return [source for each in earlier for source in turns[each.id]]


def _whole(run: Run, history: History) -> list[Source]:
    return _of_run(run, history, _Known([], [*_given(run, history)]))


def _proposal(history: History, step: Step) -> Record | None:
    """Return the event in which a step was asked for. A workflow's newest step has none yet."""
    if step.proposed_in != step.number:
        return history.steps[step.proposed_in - 1].ending
    return (history.steps[step.batch - 1] if step.batch else step).first


def _of_run(run: Run, history: History, known: _Known) -> list[Source]:
    found = [*known.given]
    for step in history.steps:
        if step.kind is StepKind.TOOL:
            if known.of_step.get(step.number, (-1,))[0] != step.last_seq:
                known.of_step[step.number] = step.last_seq, [*_of_step(run, history, step)]
            found += known.of_step[step.number][1]
    # An outside agent says which role each message has, and frameworks put fetched pages and summaries in any of them.
    told: list[tuple[Role, Record, Any]] = [
        *((Role.HEARSAY, said, [each["content"] for each in said.data["messages"]]) for said in history.said),
        *((Role.NOTE, note, note.data["note"]) for notes in history.notes.values() for note in notes),
    ]
    if history.inherited_taint:  # The text itself may be in no journal that is searched, and yet in a file.
        told.append((Role.UNTRUSTED, history.inherited_taint, None))
    for role, record, value in told:
        found.append(known.of_message.setdefault(record.seq, Source(role, run.id, record, _passage(run, value))))
    return sorted(found, key=lambda each: each.record.seq)


def _given(run: Run, history: History) -> Iterator[Source]:
    created = history.created
    # A child's input is its parent's words, an outside agent's is one of its messages, and an undo's is a title.
    role = Role.REQUEST if run.is_turn else Role.HEARSAY
    yield Source(role, run.id, created, _passage(run, [history.input, history.files]))
    yield Source(Role.CONTEXT, run.id, created, _passage(run, history.context))
    # A fork's copy of earlier turns does not tell requests from Sayso's own notices, or trusted results from others.
    if copied := created.data.get("earlier"):
        calls = [part.get("args") for each in copied for part in each.get("parts", [])]
        yield Source(Role.HANDED, run.id, created, _passage(run, calls))
        read = [[each.get("text"), each.get("results"), each.get("files")] for each in copied]
        yield Source(Role.HEARSAY, run.id, created, _passage(run, read))


def _of_step(run: Run, history: History, step: Step) -> Iterator[Source]:
    if proposal := _proposal(history, step):
        yield Source(Role.HANDED, run.id, proposal, _passage(run, step.asked))
    yield from (_of_edit(run, step, edit) for edit in step.edits)
    if not (ending := step.ending):
        return
    outcome = step.outcome
    if outcome.get("cause") == "person":
        yield Source(Role.NOTE, run.id, ending, _passage(run, outcome.get("reason")))
    # A question's type can offer choices and defaults too, and a workflow may have built it from anything.
    offered = step.first.data.get("schema") if step.first and step.first.type is Type.OPENED else None
    prompt = _passage(run, [step.asked, step.args, offered if outcome.get("source") == "answer" else None])
    written = [each["args"] for each in outcome.get("writes", [])]
    yield Source(Role.HANDED, run.id, ending, _passage(run, [step.args, written]))
    told = _passage(run, [outcome.get("result"), outcome.get("error")])
    has_workspace = any(first.seq <= ending.seq for first in history.checkpoints[:1])
    yield Source(_role(step), run.id, ending, told, prompt, has_workspace)


def _of_edit(run: Run, step: Step, edit: DecidedRecord) -> Source:
    return Source(Role.PERSON, run.id, edit, Passage(typed_in(step, edit.data["edit"])), _passage(run, step.asked))


_VOUCHING = {
    "tool": Role.RESULT,
    "late": Role.RESULT,
    "reconcile": Role.RESULT,
    "signal": Role.SIGNAL,
    "answer": Role.PERSON,
}
"""By who gave a step its result. A child's is a model's words, a duplicate's answers another call's arguments, and one
that a person supplied may be an outsider's text that they only edited or pasted."""


def _role(step: Step) -> Role:
    outcome = step.outcome
    if outcome.get("untrusted") or outcome.get("untrusted_error"):
        return Role.UNTRUSTED
    return Role.HEARSAY if "unverified" in outcome else _VOUCHING.get(outcome.get("source", ""), Role.HEARSAY)


def _passage(run: Run, value: Any) -> Passage:
    return Passage(_with_files(Blobs(run.conversation), value))


def _with_files(blobs: Blobs, value: Any) -> Iterator[str]:
    yield from _texts(blobs.with_files(value))


def _texts(value: Any) -> Iterator[str]:
    """Yield each key, text and number in a value, and what its text files say. No picture or PDF is loaded."""
    if isinstance(value, File):
        yield from (value.name, value.sha256)
        if formats.plain_type(value.media_type) not in (formats.PDF, *formats.PICTURES):
            with suppress(formats.Unreadable):
                yield formats.text_of(value.data)[:MAX_RESULT_BYTES]
    elif isinstance(value, dict | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield from leaves(value)
        if isinstance(value, str) and value.startswith(("{", "[")):  # Many tools return their JSON as text.
            with suppress(ValueError, RecursionError):
                yield from [*_texts(json.loads(value, parse_float=str, parse_int=str))]
