"""Traces where each value in a call's arguments came from. It is a match of text over the journal, not a proof."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from weakref import WeakKeyDictionary

from runs.files import formats
from runs.history import History, earlier_runs
from runs.journal import Journal, Record
from runs.journal.blobs import Blobs
from runs.journal.records import DecidedRecord, OpenedRecord
from runs.journal.values import Origin
from runs.models import Event, Run
from runs.redaction.masking import leaves
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso.files import File, looks_like_reference, replaced
from sayso.sizes import MAX_RESULT_BYTES
from sayso.text import folded

MAX_VALUES = 200


class ValueSource(StrEnum):
    """Where a value came from, in order of precedence: what the requester gave is theirs, wherever else it is."""

    REQUEST = "request"
    CONTEXT = "context"
    PERSON = "person"  # An answer to a question, an operator's note or an approver's edit.
    RESULT = "result"
    SIGNAL = "signal"  # From the requester or an operator. Anyone else's is untrusted.
    UNTRUSTED = "untrusted"
    DEFAULT = "default"  # The agent left it out, and validation filled it in.
    NOWHERE = "nowhere"


@dataclass(frozen=True)
class _Text:
    source: ValueSource
    run_id: str
    record: Record
    text: str
    echoed: str = ""
    """The arguments of the call that returned it. A tool that repeats what it was given vouches for nothing."""


def trace(run: Run, history: History, step: Step, args: dict[str, Any], secret: Sequence[str]) -> list[Origin]:
    """Return an origin for each of the first `MAX_VALUES` texts and numbers, to store with the approval."""
    read = _read_before(run, history, step)
    origins = []
    for path, value in list(places({name: item for name, item in args.items() if name not in secret}))[:MAX_VALUES]:
        origin: Origin = {"path": path, "source": ValueSource.NOWHERE}
        if step.edit and _is_edited(step.asks[0], step.edit, path, value):
            origin = _origin(path, ValueSource.PERSON, run.id, step.edit)
        elif _value_at(step.asked, path) is None:
            origin["source"] = ValueSource.DEFAULT
        elif found := _find(next(leaves(value)), read):
            origin = _origin(path, found.source, found.run_id, found.record)
        origins.append(origin)
    return origins


_READ_BEFORE_BATCH: WeakKeyDictionary[History, tuple[int, list[_Text]]] = WeakKeyDictionary()
"""All the calls of a batch have read the same, which is usually as long as the batch. It goes with its history."""


def _read_before(run: Run, history: History, step: Step) -> list[_Text]:
    """Return the texts that can have led to a step, in order of precedence."""
    batch, read = _READ_BEFORE_BATCH.get(history, (None, []))
    if batch != step.batch:
        behind = histories_behind(run, history, step.batch or step.proposed_in)
        read = [text for each in behind for text in _texts(*each)]
        read.sort(key=lambda text: (list(ValueSource).index(text.source), -text.record.at.timestamp()))
        if step.batch:
            _READ_BEFORE_BATCH[history] = step.batch, read
    return read


def places(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[list[str | int], Any]]:
    """Yield the path and the value of each text and number in a nested value."""
    if looks_like_reference(value):  # The approval's list of files says where it came from.
        return
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*path, key))
    elif value is not None and not isinstance(value, bool) and str(value).strip():
        yield list(path), value


def _is_edited(first_asked: OpenedRecord, edit: DecidedRecord, path: list[str | int], value: Any) -> bool:
    return bool(value != _value_at(first_asked.data["args"], path)) and _value_at(edit.data["edit"], path) is not None


def histories_behind(run: Run, history: History, before: int) -> Iterator[tuple[Run, History, int | None]]:
    """Yield the run, its conversation's earlier turns, and its ancestors as they stood when they delegated.

    Each comes with the number of its first step that had no bearing on this one. They are read only when asked for.
    """
    yield run, history, before
    for each in reversed(earlier_runs(run)):
        yield each, History.of(each), None
    if run.parent:
        yield from histories_behind(
            run.parent, History(Journal(run.parent).select(seq__lt=_batch_start(run))), run.batch
        )


def _batch_start(child: Run) -> int:
    """Return the number of the parent's first event of this child's batch.

    Those after it grow with the batch, and the child read none.
    """
    return Event.objects.filter(run_id=child.parent_id, step=child.batch).values_list("seq", flat=True).earliest("seq")


def _texts(run: Run, history: History, before: int | None) -> Iterator[_Text]:
    """Yield each text that the run was given or has read, with its source.

    A child's input is its parent's words, so it vouches for nothing: what counts is what the parent had read.
    """
    run_id = run.id
    if not run.parent_id:
        yield _Text(
            ValueSource.REQUEST, run_id, history.created, _normalised([history.input, _with_text(run, history.files)])
        )
    yield _Text(ValueSource.CONTEXT, run_id, history.created, _normalised(history.context))
    for said in history.said:
        for role, source in (("user", ValueSource.REQUEST), ("tool", ValueSource.RESULT)):
            yield _Text(
                source, run_id, said, _normalised([m["content"] for m in said.data["messages"] if m["role"] == role])
            )
    for note in (note for notes in history.notes.values() for note in notes):
        yield _Text(ValueSource.PERSON, run_id, note, _normalised(note.data["note"]))
    for step in history.steps[: None if before is None else before - 1]:
        if step.kind is StepKind.TOOL and step.state is StepState.DONE and step.ending:
            result = _normalised(_with_text(run, step.outcome["result"]))
            if "signal" in step.outcome:
                source = ValueSource.UNTRUSTED if step.outcome.get("untrusted") else ValueSource.SIGNAL
                yield _Text(source, run_id, step.ending, result)
            elif step.ending.actor:
                yield _Text(ValueSource.PERSON, run_id, step.ending, result)
            else:
                source = ValueSource.UNTRUSTED if step.outcome.get("untrusted") else ValueSource.RESULT
                yield _Text(
                    source,
                    run_id,
                    step.ending,
                    result,
                    _normalised(_with_text(run, step.args)) if source is ValueSource.RESULT else "",
                )


def _with_text(run: Run, value: Any) -> Any:
    """Return a value with the name and the content of each text file in its place. No picture or PDF is loaded."""

    def content(part: Any) -> list[str] | None:
        if not isinstance(part, File):
            return None
        if formats.plain_type(part.media_type) not in (formats.PDF, *formats.PICTURES):
            with suppress(formats.Unreadable):
                return [part.name, formats.text_of(part.data)[:MAX_RESULT_BYTES]]
        return [part.name]

    return replaced(Blobs(run.conversation).with_files(value), content)


def _find(value: str, read: list[_Text]) -> _Text | None:
    wanted = _normalised(value)
    # `one_way` is "one-way" too. A piece of a date, an address, a path or an id is not that value.
    body = r"[_\s-]".join(map(re.escape, re.split(r"[_\s]", wanted))) if len(wanted) < 200 else re.escape(wanted)
    pattern = re.compile(rf"(?<!\w)(?<!\w[-./@+])(?<!\d:){body}(?!\w)(?![-./@+]\w|:\d)")
    piece = max(re.split(r"[_\s]", wanted), key=len)
    offset = wanted.find(piece)

    def is_in(text: str) -> bool:
        at = text.find(piece, offset)  # A plain search is many times as quick as the pattern's own.
        while at >= 0 and not pattern.match(text, at - offset):
            at = text.find(piece, at + 1)
        return at >= 0

    return next((each for each in read if is_in(each.text) and not is_in(each.echoed)), None)


def _normalised(value: Any) -> str:
    """Normalise case, spacing and numbers, so that 1480, 1480.0 and "$1,480.00" all hold "1480"."""
    text = "\0".join(map(folded, leaves(value)))
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    return re.sub(r"(?<![\d.])\d++\.\d++(?!\.\d)", lambda number: number[0].rstrip("0").rstrip("."), text)


def _value_at(value: Any, path: list[str | int]) -> Any:
    try:
        for key in path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        return None
    return value


def _origin(path: list[str | int], source: ValueSource, run_id: str, record: Record) -> Origin:
    signal = record.data.get("signal")
    return {
        "path": path,
        "source": source,
        "run": run_id,
        "seq": record.seq,
        "tool": record.tool,
        "by": signal["by"] if signal else record.actor,
        "at": signal["at"] if signal else record.at,
    }
