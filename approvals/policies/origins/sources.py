"""Lists what a run had been given, had read and had handed to tools when it proposed a call, oldest first."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

from approvals.policies.origins.comparing import Passage, addresses_in, loosened
from approvals.policies.origins.index import Role, Source, SourceList, Sources
from approvals.policies.origins.old_turns import StoredBlock, earlier_sources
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
from sayso.tools import Effect

Turns = dict[str, list[Source]]
"""The sources in a conversation's earlier turns, by run."""
_BYTES_A_SOURCE = 800
_BYTES_A_CHARACTER = 4
"""A passage keeps several forms of its text."""


def sources_before(run: Run, history: History, step: Step, turns: Turns | None = None) -> Sources:
    """Return the sources that can have led to a step. Nothing that is recorded after its proposal counts.

    A caller that goes through many turns of one conversation passes the same `turns`, so that each is read once.
    """
    known = history.derive(_Known, lambda: _Known(run))
    proposal = _proposal(history, step)
    if proposal and known.latest and known.latest[0] == proposal.seq:
        return known.latest[1]
    if known.before_run is None:
        old, later = _before_run(run, turns)
        known.before_run = old, SourceList(later)
    (old, earlier), own = known.before_run, known.catch_up(history)
    if not proposal:
        return Sources([*old, *earlier.blocks(len(earlier.sources)), *own.blocks(len(own.sources))])
    if any(block.has_any_after(proposal.at) for block in old):  # A failed turn can be resumed.
        old, earlier = [], SourceList([*(each for block in old for each in block.sources), *earlier.sources])
    if any(each.record.at > proposal.at for each in earlier.sources):
        earlier = SourceList(each for each in earlier.sources if each.record.at <= proposal.at)
    count = bisect_left(own.sources, proposal.seq, key=_seq)
    known.latest = proposal.seq, Sources([*old, *earlier.blocks(len(earlier.sources)), *own.blocks(count)])
    return known.latest[1]


class _Known:
    """The sources in one history. It follows the history as that grows, so that each event's text is prepared once."""

    def __init__(self, run: Run) -> None:
        self.before_run: tuple[list[StoredBlock], SourceList] | None = None
        self.latest: tuple[int, Sources] | None = None
        """The calls of one reply or batch have all read the same, which is often as long as the batch."""
        self._reader, self._own = _Reader(run), SourceList()
        self._given: list[Source] = []
        self._of_step: dict[int, list[Source]] = {}
        self._of_message: dict[int, Source] = {}
        self._touched = self._said = 0

    def put_away(self) -> int:
        self.before_run = self.latest = None
        return len(self._own.sources) * _BYTES_A_SOURCE + self._reader.characters * _BYTES_A_CHARACTER

    def catch_up(self, history: History) -> SourceList:
        """Return the run's own sources. They are listed afresh only if an event has changed an earlier one."""
        new, is_revised = [], False
        if not self._given:
            new += (given := [*_given(self._reader, history)])
            self._given = given
        for number in sorted(set(history.touched[self._touched :])):
            if (step := history.steps[number - 1]).kind is StepKind.TOOL:
                before, now = self._of_step.get(number, []), [*_of_step(self._reader, history, step)]
                # The first is what it was asked with, which alone no later event can change.
                self._of_step[number] = before[:1] + now[len(before[:1]) :]
                new += now[len(before) :]
                is_revised |= len(before) > 1
        for role, record, value in _told(history, self._said):
            if record.seq not in self._of_message:
                self._of_message[record.seq] = source = self._reader.source(role, record, value)
                new.append(source)
        self._touched, self._said = len(history.touched), len(history.said)
        if (new := _in_order(new)) and self._own.sources:
            last = self._own.sources[-1]
            is_revised |= _seq(new[0]) < _seq(last) or new[0].beside == last.beside != 0
        if is_revised:
            of_steps = (each for number in sorted(self._of_step) for each in self._of_step[number])
            self._own.revise(_in_order([*self._given, *of_steps, *self._of_message.values()]))
        else:
            self._own.sources += new
        return self._own


def _in_order(sources: list[Source]) -> list[Source]:
    """Return sources in the journal's order, but reads that ran side by side in the order in which they were asked."""
    found: list[Source] = []
    for _, group in groupby(sorted(sources, key=_seq), lambda each: each.beside):
        found += sorted(group, key=lambda each: (each.record.step or 0) if each.beside else 0)
    return found


def _seq(source: Source) -> int:
    return source.record.seq


def histories_behind(
    run: Run, history: History, before: int, earlier: Callable[[Run], Iterable[tuple[Run, History]]] = histories_before
) -> Iterator[tuple[Run, History, int | None]]:
    """Yield the run, its conversation's earlier turns, and its ancestors as they stood when they delegated.

    Each comes with the number of its first step that had no bearing on this one. They are read only when asked for.
    `earlier` chooses among a run's earlier turns, the latest first.
    """
    yield run, history, before
    for each, its_history in earlier(run):
        yield each, its_history, None
    if run.parent:
        yield from histories_behind(run.parent, _when_delegating(run.parent, run), run.batch, earlier)


def typed_in(step: Step, edited: Any) -> list[str]:
    """Return the texts in edited arguments that the agent had not proposed, in any place or spelling."""
    first = [ask.data["args"] for ask in step.asks[:1] if not step.edits or ask.seq < step.edits[0].seq]
    proposed = {loosened(each) for text in _texts([step.asked, first]) for each in addresses_in(text)}
    return [each for text in _texts(edited) for each in addresses_in(text) if loosened(each) not in proposed]


def _when_delegating(parent: Run, child: Run) -> History:
    """Return the parent's history before this child's batch. Later events grow with the batch, and it read none."""
    start = Event.objects.filter(run=parent, step=child.batch).values_list("seq", flat=True).earliest("seq")
    return History(Journal(parent).select(seq__lt=start))


def _before_run(run: Run, turns: Turns | None) -> tuple[list[StoredBlock], list[Source]]:
    if run.parent:
        old, later = _before_run(run.parent, turns)
        return old, [*later, *_whole(run.parent, _when_delegating(run.parent, run))]
    if turns is None:
        return earlier_sources(run, _whole)
    earlier = earlier_runs(run)
    unread = [each for each in earlier if each.id not in turns]
    turns |= {each.id: _whole(each, history) for each, history in zip(unread, histories_of(unread), strict=True)}
    return [], [source for each in earlier for source in turns[each.id]]


def _whole(run: Run, history: History) -> list[Source]:
    return _Known(run).catch_up(history).sources


def _proposal(history: History, step: Step) -> Record | None:
    """Return the event in which a step was asked for. A workflow's newest step has none yet."""
    if step.proposed_in != step.number:
        return history.steps[step.proposed_in - 1].ending
    return (history.steps[step.batch - 1] if step.batch else step).first


def _told(history: History, said: int) -> Iterator[tuple[Role, Record, Any]]:
    """Yield what the run was told outside its steps, without the first `said` events of an outside agent."""
    # An outside agent says which role each message has, and frameworks put fetched pages and summaries in any of them.
    for record in history.said[said:]:
        yield Role.HEARSAY, record, [each["content"] for each in record.data["messages"]]
    yield from ((Role.NOTE, note, note.data["note"]) for notes in history.notes.values() for note in notes)
    if history.inherited_taint:  # The text itself may be in no journal that is searched, and yet in a file.
        yield Role.UNTRUSTED, history.inherited_taint, None


def _given(reader: "_Reader", history: History) -> Iterator[Source]:
    created = history.created
    # A child's input is its parent's words, an outside agent's is one of its messages, and an undo's is a title.
    role = Role.REQUEST if reader.run.is_turn else Role.HEARSAY
    yield reader.source(role, created, [history.input, history.files])
    yield reader.source(Role.CONTEXT, created, history.context)
    # A fork's copy of earlier turns does not tell requests from Sayso's own notices, or trusted results from others.
    if copied := created.data.get("earlier"):
        calls = [part.get("args") for each in copied for part in each.get("parts", [])]
        yield reader.source(Role.HANDED, created, calls)
        read = [[each.get("text"), each.get("results"), each.get("files")] for each in copied]
        yield reader.source(Role.HEARSAY, created, read)


def _of_step(reader: "_Reader", history: History, step: Step) -> Iterator[Source]:
    if proposal := _proposal(history, step):
        yield reader.source(Role.HANDED, proposal, step.asked)
    yield from (_of_edit(reader, step, edit) for edit in step.edits)
    if not (ending := step.ending):
        return
    outcome = step.outcome
    if outcome.get("cause") == "person":
        yield reader.source(Role.NOTE, ending, outcome.get("reason"))
    # A question's type can offer choices and defaults too, and a workflow may have built it from anything.
    offered = step.first.data.get("schema") if step.first and step.first.type is Type.OPENED else None
    prompt = reader.passage([step.asked, step.args, offered if outcome.get("source") == "answer" else None])
    written = [each["args"] for each in outcome.get("writes", [])]
    beside = (step.batch or step.proposed_in) if step.effect == Effect.READ and step.attempts else 0
    yield Source(Role.HANDED, reader.run.id, ending, reader.passage([step.args, written]), beside=beside)
    told = reader.passage([outcome.get("result"), outcome.get("error")])
    has_workspace = any(first.seq <= ending.seq for first in history.checkpoints[:1])
    yield Source(_role(step), reader.run.id, ending, told, prompt, has_workspace, beside)


def _of_edit(reader: "_Reader", step: Step, edit: DecidedRecord) -> Source:
    return Source(
        Role.PERSON, reader.run.id, edit, Passage(typed_in(step, edit.data["edit"])), reader.passage(step.asked)
    )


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


class _Reader:
    """Makes passages of a run's values, with the text of their files, and counts the characters that are read."""

    def __init__(self, run: Run) -> None:
        self.run, self.characters, self._blobs = run, 0, Blobs(run.conversation)

    def source(self, role: Role, record: Record, value: Any) -> Source:
        return Source(role, self.run.id, record, self.passage(value))

    def passage(self, value: Any) -> Passage:
        return Passage(partial(self._read, value))

    def _read(self, value: Any) -> list[str]:
        texts = [*_texts(self._blobs.with_files(value))]
        self.characters += sum(map(len, texts))
        return texts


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
