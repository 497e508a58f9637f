"""Hides secrets in whatever is shown or exported. The journal keeps them, encrypted, because the call needs them.

A tool's `secret` arguments are hidden by name, and their values wherever else in the conversation they turn up: in the
request, a preview, a result or an error. The installation's redaction patterns are hidden in the same places.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runs.journal import Journal, Record, Type, read_records
from runs.models import Event, Run
from runs.redaction import patterns as redaction_patterns
from runs.redaction.patterns import MASK, Regex
from runs.states import Wait
from sayso import codec

# The keys of an event's data that hold users' values, and those that hold text which may quote one.
_VALUES = ("args", "asked", "context", "edit", "input", "output", "result")
_TEXTS = (
    "amounts", "answer", "cause", "changed", "correction", "detail", "error", "note", "reason", "reconcile", "summary",
    "text", "traceback", "unverified", "warnings",
)  # fmt: skip
# Where `cause` and `reason` are the engine's own codes.
_CODES = {(Type.PARKED, "reason"), (Type.PAUSED, "reason"), (Type.REFUSED, "cause")}
_SHORTEST = 3


class _SecretValues:
    """Finds secret values by plain search, which stays quick however long a value is."""

    pattern = ""

    def __init__(self, values: set[str]) -> None:
        self._values = values

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        found = sorted(span for value in self._values if value in text for span in self._places(value, text))
        start = end = 0
        for next_start, next_end in found:  # Values that overlap are hidden as one.
            if next_start >= end:
                yield start, end
                start = next_start
            end = max(end, next_end)
        yield start, end

    def fullmatch(self, text: str) -> bool:
        return text in self._values

    @staticmethod
    def _places(value: str, text: str) -> Iterator[tuple[int, int]]:
        """A short value, such as a PIN, counts only where it stands alone."""
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
            counts = len(value) >= 8 or not any(each.isalnum() or each == "_" for each in neighbours)
            if counts:
                yield start, end
            start = text.find(value, end if counts else start + 1)


@dataclass(frozen=True)
class Mask:
    names: frozenset[str] = frozenset()
    patterns: tuple[Regex, ...] = ()

    @classmethod
    def of(cls, secrets: Iterable[dict[str, Any]], patterns: Sequence[Regex]) -> "Mask":
        """From the data of `call.masked` events."""
        found = list(secrets)
        values = {value for each in found for value in each["values"]}
        own = [_SecretValues(values)] if values else []
        return cls(frozenset(name for each in found for name in each["names"]), (*own, *patterns))

    def value(self, value: Any) -> Any:
        return redaction_patterns.scrub(value, self.patterns, self.names)

    def record(self, record: Record) -> Record:
        record = _without_others_data(record)
        if not (self.names or self.patterns):
            return record
        data = dict(record.data)
        for key in data.keys() & {*_VALUES, *_TEXTS}:
            data[key] = data[key] if (record.type, key) in _CODES else self.value(data[key])
        if record.type is Type.MASKED:
            data["values"] = [MASK]
        if data.get("preview"):
            data["preview"] = self.preview(data["preview"])
        if "parts" in data:
            data["parts"] = self._within(data["parts"], "text", "args", "provider")
        if "messages" in data:
            data["messages"] = self._within(data["messages"], "content")
        if "writes" in data:
            data["writes"] = self._within(data["writes"], "args", "result")
        if "earlier" in data:
            data["earlier"] = [
                each | ({"parts": self._within(each["parts"], "text", "args", "provider")} if "parts" in each else {})
                for each in self._within(data["earlier"], "text", "results")
            ]
        if "fork" in data:
            [data["fork"]] = self._within([data["fork"]], "instructions")
        if "origins" in data:
            data["origins"] = [{**each, "path": [self._key(key) for key in each["path"]]} for each in data["origins"]]
        if "first" in data:
            data["first"] = {**data["first"], "args": self.value(data["first"]["args"])}
        if data.get("secret"):  # A default or an example would give a secret away.
            described = data["schema"].get("properties", {})
            data["schema"] = {**data["schema"], "properties": described | {name: {} for name in data["secret"]}}
        if "terms" in data:
            data["terms"] = {**data["terms"], "notes": self.value(data["terms"]["notes"])}
        return replace(record, data=data)

    def _within(self, items: list[dict[str, Any]], *keys: str) -> list[dict[str, Any]]:
        return [{key: self.value(value) if key in keys else value for key, value in item.items()} for item in items]

    def _key(self, key: str | int) -> str | int:
        return key if isinstance(key, int) or key in self.names else str(self.value(key))

    def preview(self, preview: dict[str, Any]) -> dict[str, Any]:
        changes = {self.value(label): self.value(pair) for label, pair in preview.get("changes", {}).items()}
        files = [{**each, "name": self.value(each["name"])} for each in preview.get("attachments", [])]
        return {**{key: self.value(item) for key, item in preview.items()}, "changes": changes, "attachments": files}


def _without_others_data(record: Record) -> Record:
    """Leave out what an event holds of the agent's code, or of a run that may be another requester's."""
    data = record.data
    if record.type is Type.PARKED and data.get("foreign", data["reason"] == Wait.DUPLICATE):
        return replace(record, data={**data, "awaits": "", "awaits_seq": 0})
    if "first" in data and not data["first"].get("own"):
        return replace(record, data={key: value for key, value in data.items() if key != "first"})
    if "instructions" in data:
        return replace(record, data={key: value for key, value in data.items() if key != "instructions"})
    return record


def masks(runs: Iterable[Run]) -> dict[str, Mask]:
    """By conversation, in a constant number of queries."""
    conversations = {run.conversation for run in runs}
    events = Event.objects.filter(type=Type.MASKED, run__erased_at=None, run__conversation__in=conversations)
    found = list(events.values_list("run", "seq"))
    holders = Run.objects.filter(erased_at=None).in_bulk({run_id for run_id, _ in found}) if found else {}
    places = [(holders[run_id], seq) for run_id, seq in found if run_id in holders]
    records, secrets = read_records(places), defaultdict(list)
    for run, seq in places:
        secrets[run.conversation].append(records[run.id, seq].data)
    patterns = redaction_patterns.patterns() if conversations else ()
    return {conversation: Mask.of(secrets[conversation], patterns) for conversation in conversations}


def mask_of(run: Run) -> Mask:
    return masks([run])[run.conversation]


def shown_records(run: Run) -> list[Record]:
    """The run's whole journal, checked, as people may see it."""
    return list(map(mask_of(run).record, Journal(run).read()))


def secret_values(names: Sequence[str], args: Any) -> set[str]:
    """The texts to hide, given a call's arguments. If those are malformed, any part of them may be a secret."""
    values = [args.get(name) for name in names] if isinstance(args, dict) else [args] if names else []
    texts = {text for text in leaves(values) if len(text) >= _SHORTEST}
    # Errors and results often quote a value, which changes how its quotes and backslashes are spelled.
    return texts | {codec.as_text([text])[2:-2] for text in texts} | {repr(text)[1:-1] for text in texts}


def leaves(value: Any) -> Iterator[str]:
    """Every text and number in a value, as text."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield codec.as_text(value)
