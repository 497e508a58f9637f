"""Hides secrets in whatever is shown or exported. The journal keeps them, encrypted, because the call needs them.

A tool's `secret` arguments are hidden by name, and their values wherever else in the conversation they turn up: in the
request, a preview, a result or an error. The installation's redaction patterns are hidden in the same places. Those
are all the fields of an event but the ones that `runs.journal.events` marks `Safe`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, NotRequired, TypeVar, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from people.sql import Statement
from runs.journal import Journal, Record, Type, events, read_records
from runs.journal.records import DATA_TYPES
from runs.journal.values import SAFE, Origin, StoredPreview
from runs.models import Run
from runs.redaction import patterns as redaction_patterns
from runs.redaction.diffs import masked_sides
from runs.redaction.patterns import MASK, Regex
from runs.states import Wait
from sayso import codec
from sayso.files import FileReference

_SHORTEST = 3
_Record = TypeVar("_Record", bound=Record)


class _SecretValues:
    """Finds secret values by plain search, which stays quick however long a value is."""

    pattern = ""

    def __init__(self, values: set[str]) -> None:
        # A value's longer lines count too, since a file may indent them, end them otherwise or keep only some.
        lines = {line.strip() for value in values if "\n" in value for line in value.split("\n")[:200]}
        self._values = values | {line for line in lines if len(line) >= 8}

    def spans(self, text: str, position: int = 0) -> Iterator[tuple[int, int]]:
        found = sorted(span for value in self._values if value in text for span in self._places(value, text, position))
        start = end = 0
        for next_start, next_end in found:  # Values that overlap are hidden as one.
            if next_start >= end:
                yield start, end
                start = next_start
            end = max(end, next_end)
        yield start, end

    def undecided_from(self, text: str, position: int) -> int:
        first = len(text)
        for value in self._values:
            start = text.find(value[0], max(position, len(text) - len(value)), first)
            while start >= 0 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1, first)
            first = first if start < 0 else start
        return first

    def fullmatch(self, text: str) -> bool:
        return text in self._values

    @staticmethod
    def _places(value: str, text: str, position: int) -> Iterator[tuple[int, int]]:
        """Yield the span of each occurrence. A short value, such as a PIN, counts only where it stands alone."""
        start = text.find(value, position)
        while start >= 0:
            end = start + len(value)
            neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
            counts = len(value) >= 8 or not any(each.isalnum() or each == "_" for each in neighbours)
            if counts:
                yield start, end
            start = text.find(value, end if counts else start + 1)


@dataclass(frozen=True)
class Mask:
    """Hides the values of the arguments in `names`, and whatever matches one of `patterns`."""

    names: frozenset[str] = frozenset()
    patterns: tuple[Regex, ...] = ()

    @classmethod
    def of(cls, secrets: Iterable[events.Masked], patterns: Sequence[Regex]) -> "Mask":
        """Build a mask from the data of `call.masked` events and the installation's patterns."""
        found = list(secrets)
        values = {value for each in found for value in each["values"]}
        own = [_SecretValues(values)] if values else []
        return cls(frozenset(name for each in found for name in each["names"]), (*own, *patterns))

    def value(self, value: Any) -> Any:
        """Return any value as people may see it."""
        return redaction_patterns.scrub(value, self.patterns, self.names)

    def record(self, record: _Record) -> _Record:
        """Return an event as people may see it: each field is masked unless its type marks it `Safe`."""
        data = _without_others_data(record)
        if self.names or self.patterns:
            data = self._fields(DATA_TYPES[record.type], data)
            if record.type is Type.MASKED:
                data["values"] = [MASK]
            if secret := record.data.get("secret"):  # A default or an example would give a secret away.
                described = data["schema"].get("properties", {})
                data["schema"] = {**data["schema"], "properties": described | {name: {} for name in secret}}
        return record if data is record.data else replace(record, data=data)

    def preview(self, preview: StoredPreview) -> StoredPreview:
        """Return a preview as people may see it."""
        shown: StoredPreview = self._fields(StoredPreview, preview)
        return shown

    def _fields(self, shape: type, stored: Any) -> Any:
        """Mask a dict of the type `shape`, or a list of them. A key that the type does not declare is masked too."""
        if isinstance(stored, list):
            return [self._fields(shape, each) for each in stored]
        if not stored:
            return stored
        safe, nested = _marks(shape)
        shown = {
            key: value if key in safe else self._fields(nested[key], value) if key in nested else self.value(value)
            for key, value in stored.items()
            if shape is not StoredPreview or key not in ("diff", "diff_notes", "diff_digest")
        }
        if shape is StoredPreview:  # A label is masked as text, and does not hide its values as a secret's name would.
            shown["changes"] = {
                self.value(label): self.value(pair) for label, pair in stored.get("changes", {}).items()
            }
            shown.setdefault("attachments", [])
            shown |= self._diff(stored) if "diff" in stored else {}
        elif shape is Origin:  # The path must still lead to its value among the masked arguments.
            shown["path"] = [self._key(key) for key in stored["path"]]
        return shown

    def sides(self, before: str | None, after: str | None) -> list[str | None]:
        """Return a file's text before and after a change, as people may see it in a diff."""
        return masked_sides(before, after, self.patterns) if self.patterns else [before, after]

    def paths(self, paths: Iterable[str]) -> list[str]:
        """Return files' paths as people may see them. Those that would look the same are numbered."""
        shown, repeats = dict[str, None](), Counter[str]()
        for path in paths:
            name = masked = self.value(path) if self.patterns else path
            while name in shown:
                repeats[masked] += 1
                name = f"{masked} ({repeats[masked] + 1})"
            shown[name] = None
        return list(shown)

    def _diff(self, preview: StoredPreview) -> StoredPreview:
        shown, notes = dict(zip(preview["diff"], self.paths(preview["diff"]), strict=True)), preview["diff_notes"]
        return {
            "diff": {shown[path]: self.sides(*pair) for path, pair in preview["diff"].items()},
            "diff_notes": {shown[path]: [each or "" for each in self.sides(*pair)] for path, pair in notes.items()},
        }

    def _key(self, key: str | int) -> str | int:
        return key if isinstance(key, int) or key in self.names else str(self.value(key))


@cache
def _marks(shape: type) -> tuple[set[str], dict[str, type]]:
    """Return the fields of a `TypedDict` that are `Safe`, and those that hold another `TypedDict`, with its type."""
    safe, nested = set(), {}
    for name, hint in get_type_hints(shape, include_extras=True).items():
        hint = get_args(hint)[0] if get_origin(hint) is NotRequired else hint
        if get_origin(hint) is Annotated and SAFE in get_args(hint):
            safe.add(name)
        elif inner := next(filter(is_typeddict, (hint, *get_args(hint)[:1])), None):  # X, list[X] or X | None
            nested[name] = inner
    return safe, nested


def _without_others_data(record: Record) -> Any:
    """Return an event's data less what it holds of the agent's code, or of a run that may be another requester's."""
    if record.type is Type.PARKED and record.data.get("foreign", record.data["reason"] == Wait.DUPLICATE):
        return {**record.data, "awaits": "", "awaits_seq": 0}
    if "first" in record.data and not record.data["first"].get("own"):
        return {key: value for key, value in record.data.items() if key != "first"}
    if "instructions" in record.data:
        return {key: value for key, value in record.data.items() if key != "instructions"}
    return record.data


_MASKED = Statement(f"""
    SELECT event.run_id, event.seq FROM runs_run run JOIN runs_event event ON event.run_id = run.id
    WHERE run.conversation IN :conversations AND run.erased_at IS NULL AND event.type = '{Type.MASKED}'
""")


def masks(runs: Iterable[Run]) -> dict[str, Mask]:
    """Return the mask of each run's conversation, by its id, in a constant number of queries."""
    conversations = {run.conversation for run in runs}
    found = _MASKED.rows(conversations=list(conversations)) if conversations else []
    holders = Run.objects.filter(erased_at=None).in_bulk({run_id for run_id, _ in found}) if found else {}
    places = [(holders[run_id], seq) for run_id, seq in found if run_id in holders]
    records, secrets = read_records(places), defaultdict(list)
    for run, seq in places:
        if (record := records[run.id, seq]).type is Type.MASKED:
            secrets[run.conversation].append(record.data)
    patterns = redaction_patterns.patterns() if conversations else ()
    return {conversation: Mask.of(secrets[conversation], patterns) for conversation in conversations}


def mask_of(run: Run) -> Mask:
    """Return the mask of a run's conversation."""
    return masks([run])[run.conversation]


def shown_records(run: Run) -> list[Record]:
    """Return the run's whole journal, checked, as people may see it."""
    return list(map(mask_of(run).record, Journal(run).read()))


def secret_values(names: Sequence[str], args: Any) -> set[str]:
    """Return the texts to hide for a call. If its arguments are malformed, any part of them may be a secret."""
    values = [args.get(name) for name in names] if isinstance(args, dict) else [args] if names else []
    texts = {text for text in leaves(values) if len(text) >= _SHORTEST}
    # Errors and results often quote a value, which changes how its quotes and backslashes are spelled.
    return texts | {codec.as_text([text])[2:-2] for text in texts} | {repr(text)[1:-1] for text in texts}


def leaves(value: Any) -> Iterator[str]:
    """Yield every text and number in a value, as text."""
    if isinstance(value, FileReference):
        yield value["name"]
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield codec.as_text(value)
