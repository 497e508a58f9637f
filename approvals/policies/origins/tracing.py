"""Decides the origin of each value in a call's arguments."""

from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from functools import cached_property
from itertools import islice
from typing import Any

from approvals.policies.conditions.values import alternatives, item_schema, types
from approvals.policies.origins.comparing import Passage, Wanted, addresses_in
from approvals.policies.origins.index import Role, Source, Sources
from approvals.policies.origins.sources import Turns, sources_before, typed_in
from approvals.policies.rules import ORIGINS
from runs.history import History
from runs.journal.values import Origin
from runs.models import Run
from runs.redaction.masking import leaves
from runs.steps import Step
from sayso import codec
from sayso.files import looks_like_reference

MAX_VALUES = 200
"""How many values of a call the page traces."""
MAX_IN_ARGUMENT = 1000
"""An argument with more values than this comes from nowhere."""

_PEOPLE, _TOOLS = {Role.PERSON, Role.NOTE}, {Role.RESULT, Role.SIGNAL}

Path = list[str | int]


class ValueSource(StrEnum):
    """Where a value came from, as it is stored with an approval. To a condition, a signal is a result."""

    REQUEST = "request"
    CONTEXT = "context"
    PERSON = "person"
    RESULT = "result"
    SIGNAL = "signal"
    UNTRUSTED = "untrusted"
    DEFAULT = "default"
    NOWHERE = "nowhere"


@dataclass(frozen=True)
class _Found:
    source: ValueSource
    at: Source | None = None
    """For a value from nowhere: a text that has something like it, and cannot vouch for it."""

    @property
    def word(self) -> str:
        return str(ValueSource.RESULT if self.source is ValueSource.SIGNAL else self.source)


def _least_trusted(found: Iterable[_Found]) -> _Found:
    return max(found, key=lambda each: ORIGINS.index(each.word))


class Tracer:
    """Traces the arguments of one step. It reads nothing until it is asked, and then only once for each value.

    `args` may be an edit that an approver has not yet confirmed, if `is_draft` says so.
    """

    def __init__(
        self,
        run: Run,
        history: History,
        step: Step,
        args: dict[str, Any],
        schema: dict[str, Any],
        *,
        is_draft: bool = False,
        turns: Turns | None = None,
    ) -> None:
        self._run, self._history, self._step, self._turns = run, history, step, turns
        self._args, self._schema, self._is_draft = args, schema, is_draft
        self._found: dict[tuple[str | Decimal, bool], _Found] = {}

    def origin_of(self, name: str) -> str:
        """Return `origin.NAME`: the origin of an argument, or of the least trusted value in it."""
        values = list(islice(self._values(name), MAX_IN_ARGUMENT + 1))
        found = [self._trace(*each) for each in values[:MAX_IN_ARGUMENT]]
        found += [_Found(ValueSource.NOWHERE)] * (len(values) > MAX_IN_ARGUMENT)
        return _least_trusted(found).word

    def for_page(self, secret: Sequence[str]) -> list[Origin]:
        """Return an origin for each of the first `MAX_VALUES` texts and numbers, to store with the approval."""
        origins: list[Origin] = []
        keys: dict[tuple[str | int, ...], _Found] = {}
        for name in (name for name in self._args if name not in secret):
            for path, value, options, is_key in self._values(name):
                if len(origins) == MAX_VALUES:
                    return origins
                if is_key:  # A key has no line of its own, so an outsider's shows on the values under it.
                    if (found := self._trace(path, value, options, is_key)).source is ValueSource.UNTRUSTED:
                        keys[tuple(path)] = found
                elif _is_text_or_number(value):
                    above = next((keys[key] for n in range(len(path)) if (key := tuple(path[: n + 1])) in keys), None)
                    origins.append(_stored(path, above or self._trace(path, value, options, is_key)))
        return origins

    def _values(self, name: str) -> Iterator[tuple[Path, Any, list[dict[str, Any]], bool]]:
        """Yield each value in an argument, and each key that the agent chose, with its path and its schemas."""

        def walk(path: Path, value: Any, above: list[dict[str, Any]]) -> Iterator[Any]:
            options = alternatives([_part(each, path[-1]) for each in above], self._schema)
            if not (isinstance(value, dict | list) and value) or looks_like_reference(value):
                yield path, value, options, False
            elif self._is_left_out(path) and any(codec.same(each.get("default"), value) for each in options):
                yield from ((at, item, [{"default": item}], False) for at, item in _leaves(value, path))
            else:
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    if isinstance(value, dict) and not any(key in each.get("properties", ()) for each in options):
                        yield [*path, key], key, [], True
                    yield from walk([*path, key], item, options)

        return walk([name], self._args[name], alternatives([self._schema], self._schema))

    def _trace(self, path: Path, value: Any, options: list[dict[str, Any]], is_key: bool) -> _Found:
        plain = _plain(value, options)
        is_default = any("default" in each and _is_same(_plain(each["default"], options), plain) for each in options)
        if not is_key and self._is_left_out(path) and (is_default or value in (None, "", [], {})):
            return _Found(ValueSource.DEFAULT)
        if looks_like_reference(value):
            found = self._find(value["sha256"])
        elif not _is_text_or_number(value):  # True, null or an empty list is in every text and in none.
            found = _Found(ValueSource.NOWHERE)
        else:
            is_choice = isinstance(plain, str) and any(plain in each.get("enum", ()) for each in options)
            found = _least_trusted(
                _Found(ValueSource.PERSON, self._edit)
                if text in self._typed
                else self._find(text if isinstance(plain, str) else plain, is_choice)
                for text in addresses_in(next(leaves(value)))
            )
        return _Found(ValueSource.DEFAULT) if is_default and found.word in ("nowhere", "untrusted") else found

    def _is_left_out(self, path: Path) -> bool:
        """Check whether the agent gave nothing there. Validation may still have made the value from what it gave."""
        given: Any = self._step.asked
        for key in path:
            if isinstance(given, dict) and key not in given:
                return True
            try:
                given = given[key]
            except (IndexError, TypeError):
                break
        return False

    @cached_property
    def _typed(self) -> set[str]:
        edit = self._args if self._is_draft else self._step.edit.data["edit"] if self._step.edit else None
        return set(typed_in(self._step, edit)) if edit else set()

    @property
    def _edit(self) -> Source | None:
        return Source(Role.PERSON, self._run.id, edit, Passage(())) if (edit := self._step.edit) else None

    @cached_property
    def _sources(self) -> Sources:
        return sources_before(self._run, self._history, self._step, self._turns)

    def _find(self, value: str | Decimal, is_choice: bool = False) -> _Found:
        if (value, is_choice) not in self._found:
            self._found[value, is_choice] = _Search(Wanted(value, is_choice=is_choice), self._sources).best()
        return self._found[value, is_choice]


class _Search:
    """The search for one value. It looks at no more sources than its answer needs."""

    def __init__(self, wanted: Wanted, sources: Sources) -> None:
        self._wanted, self._sources = wanted, sources

    def best(self) -> _Found:
        """Return the latest of the best sources that vouch for it. What the requester gave is theirs regardless."""
        for role in (Role.REQUEST, Role.CONTEXT):
            for _, each in self._holding({role}, latest_first=True):
                return _Found(ValueSource(role), each)
        for roles in self._speakers():
            for at, each in self._holding(roles, latest_first=True):
                if self._may_vouch(at, each):
                    return _Found(ValueSource.PERSON if each.role in _PEOPLE else ValueSource(each.role), each)
        for _, each in self._resembling({Role.UNTRUSTED}, latest_first=True):
            return _Found(ValueSource.UNTRUSTED, each)
        return _Found(ValueSource.NOWHERE, next((each for _, each in self._resembling({*Role} - {Role.HANDED})), None))

    def _speakers(self) -> list[Set[Role]]:
        """Return the roles whose sources can vouch for it, the best first.

        Whatever the agent has handed to one tool can come back from any other. So if it did that before anything had
        vouched for the value, only a person's own answer counts.
        """
        start = 0
        for at, each in self._holding(_PEOPLE | _TOOLS):
            if self._is_handed(range(start, at + 1)):
                return [{Role.PERSON}]
            if self._may_vouch(at, each):
                return [_PEOPLE, _TOOLS]
            start = at + 1
        return []

    def _may_vouch(self, at: int, source: Source) -> bool:
        """Check that a source neither repeats its own prompt, nor is a note that may quote an outsider."""
        if source.role is Role.NOTE and self._first_quoted < at:
            return False
        return not (source.prompt and self._wanted.may_come_from(source.prompt))

    def _is_handed(self, within: range) -> bool:
        """Check whether the agent may have given it to a tool.

        A workspace can hold a value that no call spells out, even in a file that no snapshot has. So any use of one
        after an outsider's text counts.
        """
        wanted, find = self._wanted, self._sources.find
        tainted = range(max(within.start, self._first_untrusted), within.stop)
        if any(find({*Role}, lambda block: block.has_workspace, lambda each: each.has_workspace, tainted)):
            return True
        return any(
            find(
                {Role.HANDED},
                lambda block: block.may_have_given(wanted),
                lambda each: wanted.may_come_from(each.passage),
                within,
            )
        )

    @cached_property
    def _first_untrusted(self) -> int:
        found = self._sources.find({Role.UNTRUSTED}, lambda block: True, lambda each: True)
        return next((at for at, _ in found), self._sources.count)

    @cached_property
    def _first_quoted(self) -> int:
        return next((at for at, _ in self._resembling({Role.UNTRUSTED})), self._sources.count)

    def _holding(self, roles: Set[Role], *, latest_first: bool = False) -> Iterator[tuple[int, Source]]:
        return self._sources.find(
            roles,
            lambda block: block.may_hold(self._wanted, roles),
            lambda each: self._wanted.is_held_by(each.passage),
            latest_first=latest_first,
        )

    def _resembling(self, roles: Set[Role], *, latest_first: bool = False) -> Iterator[tuple[int, Source]]:
        return self._sources.find(
            roles,
            lambda block: block.may_resemble(self._wanted, roles),
            lambda each: self._wanted.is_resembled_by(each.passage),
            latest_first=latest_first,
        )


def places(value: Any) -> Iterator[tuple[Path, Any]]:
    """Yield the path and the value of each text and number in a nested value. The list of files covers any file."""
    return ((path, item) for path, item in _leaves(value, []) if _is_text_or_number(item))


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list) and value and not looks_like_reference(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, [*path, key])
    else:
        yield path, value


def _is_text_or_number(value: Any) -> bool:
    return value is not None and not isinstance(value, bool | dict | list) and bool(str(value).strip())


def _plain(value: Any, options: list[dict[str, Any]]) -> Any:
    """Return a number as a decimal, and so too a text that its schema calls a number. "007" is otherwise not 7."""
    if not _is_text_or_number(value):
        return value
    text = next(leaves(value))
    if not isinstance(value, str) or "number" in types(options):
        with suppress(InvalidOperation):
            if (number := Decimal(text)).is_finite():
                return number
    return text


def _is_same(one: Any, other: Any) -> bool:
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _part(schema: dict[str, Any], key: str | int) -> Any:
    if isinstance(key, int):
        return item_schema(schema, key)
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def _stored(path: Path, found: _Found) -> Origin:
    if not found.at:
        return {"path": path, "source": found.source}
    record = found.at.record
    signal = record.data.get("signal")
    return {
        "path": path,
        "source": found.source,
        "run": found.at.run_id,
        "seq": record.seq,
        "tool": record.tool,
        "by": signal["by"] if signal else record.actor,
        "at": signal["at"] if signal else record.at,
    }
