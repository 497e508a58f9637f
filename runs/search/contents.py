"""Says which parts of an event are searched. Each is something that the pages of its run, or its approval, show."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from runs.journal import Record, Type, splices
from runs.models import Run
from runs.redaction.masking import Mask, leaves
from sayso.files import FileReference

MAX_CHARACTERS = 50_000
"""How much of one part is searched."""
UNSEARCHED = (Type.CLAIMED, Type.PARKED, Type.RELEASED, Type.PROGRESS, Type.MASKED)
"""The commonest of the events that have no such part, and need not be read."""
RESULT, OUTPUT = "Result", "Output"


class Content(NamedTuple):
    label: str
    """What it is, in words for the list of results."""
    value: Any
    new: Any = None
    """What is new in it, if the run has had the rest before. That is enough, unless something must be masked."""

    def text(self, mask: Mask) -> str:
        """Return it as people may see it. It is masked before it is cut, so that no half of a secret is left."""
        kept, room, shown = [], MAX_CHARACTERS, mask.value(self.value)
        for text in _texts(self.new if self.new is not None and shown == self.value else shown):
            kept.append(text[:room])
            if (room := room - len(text) - 1) <= 0:
                break
        return " · ".join(kept)


def of_run(run: Run, record: Record) -> Iterator[Content]:
    """Yield the parts of an event by which its run is found."""
    if record.type is Type.OPENED and record.data["kind"] == "outcome":  # Not all who see the run may see this.
        return
    match record.type:
        case Type.CREATED:
            yield Content("Request", [record.data["input"], record.data.get("files")])
            yield Content("Context", record.data["context"])
            yield Content("Labels", record.data["labels"])
            yield Content("Names", _names(run))
        case Type.REPLIED:
            calls = [part for part in record.data["parts"] if part["kind"] == "call"]
            yield Content("Arguments", [[part.get("tool"), part.get("args")] for part in calls])
        case Type.SUCCEEDED | Type.LATE:
            yield Content(RESULT, record.data["result"])
        case Type.CHILD_ENDED:
            yield Content(RESULT, record.data["output"])
        case Type.SAID:
            whole, new = (each.data["messages"] for each in (record, splices.as_stored(record)))
            yield Content("Messages", [each["content"] for each in whole], [each["content"] for each in new])
        case Type.COMPLETED:
            yield Content(OUTPUT, record.data["output"])
    yield from _of_call(record)


def of_approval(run: Run, record: Record) -> Iterator[Content]:
    """Yield the parts of an event by which its approval is found. A fork's copy belongs to no approval of the fork."""
    if record.copied or record.type not in (Type.OPENED, Type.DECIDED):
        return
    yield from _of_call(record)
    if record.type is Type.OPENED:
        yield Content("Key", record.data.get("key"))
        yield Content("Names", _names(run))


def _of_call(record: Record) -> Iterator[Content]:
    data: Any = record.data
    if preview := data.get("preview"):
        yield Content("Preview", [preview.get("summary"), list(preview.get("changes", {}).values())])
    if given := [data[name] for name in ("edit", "args", "asked") if name in data]:
        yield Content("Arguments", [record.tool, given[0], *(each for each in given[1:] if each != given[0])])


def _names(run: Run) -> list[str | None]:
    return [run.agent, run.requester.username if run.requester else None]


def _texts(value: Any) -> Iterator[str]:
    """Yield a value's texts and numbers, and those of its keys that are data, such as an address or an order number."""
    if isinstance(value, dict) and not isinstance(value, FileReference):
        for key, item in value.items():
            if not str(key).isidentifier():
                yield str(key)
            yield from _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    else:
        yield from leaves(value)
