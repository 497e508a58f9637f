"""The part of a policy's form that holds its condition, as rows to choose from or as text.

The text is always sent too. While the rows still mean what it means, it is kept exactly as it was written.
"""

import hashlib
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from django.http import QueryDict
from django.utils.text import normalize_newlines

from approvals.policies.builder.rows import QUESTIONS, WORDS, Row, RowError, as_typed, row_for
from approvals.policies.builder.subjects import Subject
from approvals.policies.conditions import clauses
from approvals.policies.conditions.clauses import TAKES_LIST, Clause, Condition, Each

MAX_ROWS = 20
_ANSWERS = {"yes": True, "no": False}
_ONLY_TEXT = "The rows cannot say exactly what this condition says, so it is edited as text."


@dataclass(frozen=True)
class Control:
    """One field of a row. It is drawn as an empty place while the row has no use for it."""

    name: str
    label: str
    widget: str = ""
    """input, lines, menu or ticks."""
    values: tuple[str, ...] = ()
    options: tuple[tuple[str, str, str], ...] = ()
    """Each one's heading, value and words."""
    is_invalid: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.values)

    @property
    def shape(self) -> int:
        """Changes when the field must be drawn again. What is typed in it is no part of this."""
        return zlib.crc32(repr((self.widget, self.label, self.options)).encode())


@dataclass(frozen=True)
class ShownRow:
    number: int
    main: list[Control]
    questions: list[Control]
    hint: str
    error: str


class ConditionForm:
    """Reads the rows or the text, and acts on the buttons that add a row, remove one or switch between the two."""

    def __init__(
        self, data: QueryDict, text: str, subjects: Sequence[Subject], *, allows: bool, tools: Sequence[str] = ()
    ) -> None:
        self._data, self._subjects, self._allows, self._tools = data, subjects, allows, tools
        self.text, self.note, self.focus = text, "", ""
        self.errors: dict[int, RowError] = {}
        self.rows: list[Row] = []
        self.needs_all = data.get("join") != "any"
        self.is_built = data.get("mode") == "rows"
        self.is_strict = False
        """Whether to mark mistakes. While a row is being filled in, what it still lacks is no mistake."""
        self._unknown: dict[int, str] = {}
        if self.is_built:
            self._read_rows()
        elif data.get("mode") != "text" or data.get("do") == "as_rows":
            self._open_rows()
        if self.is_built and data.get("do") == "as_text":
            self.is_built, self.is_strict = bool(self.errors), True
            self.note = "Finish or remove the marked row first, so that nothing is lost." if self.errors else ""
        if data.get("do") in ("as_text", "as_rows"):
            self.focus = "c1-subject" if self.is_built else "when"

    @property
    def can_add(self) -> bool:
        return len(self.rows) < MAX_ROWS

    def _read_rows(self) -> None:
        data, by_key = self._data, {subject.key: subject for subject in self._subjects}
        for prefix in (f"c{n}-" for n in range(1, MAX_ROWS + 1)):
            if f"{prefix}subject" not in data or f"c{data.get('remove_row')}-" == prefix:
                continue
            key, name, comparison = (str(data.get(prefix + part, "")) for part in ("subject", "name", "comparison"))
            if key and key not in by_key:
                self._unknown[len(self.rows)] = key
            values = tuple(normalize_newlines(value) for value in data.getlist(f"{prefix}value") if value)
            answers = {each: _ANSWERS[said] for each in QUESTIONS if (said := str(data.get(prefix + each))) in _ANSWERS}
            row = Row(by_key.get(key), name.strip(), comparison, values, answers)
            is_only_one = not comparison and len(row.comparisons) == 1
            self.rows.append(replace(row, comparison=next(iter(row.comparisons))) if is_only_one else row)
        if not self.rows or (data.get("do") == "add_row" and self.can_add):
            self.rows.append(Row())
        if data.get("do") == "add_row" or "remove_row" in data:
            self.focus = f"c{len(self.rows)}-subject"
        built = self._build()
        sent = {name: values for name, values in data.lists() if re.match(r"c\d+-", name)}
        is_untouched = data.get("drawn_as") == self._fingerprint(sent) and "remove_row" not in data
        if not (self.errors or is_untouched or _means(self.text, built)):
            self.text = clauses.write(built)

    @property
    def drawn_as(self) -> str:
        """Tells later whether the rows were touched. If not, the text stays even though a tool's schema has changed."""
        drawn = {each.name: each.values for row in self.shown for each in row.main + row.questions if each.widget}
        return "" if self.errors else self._fingerprint(drawn)

    def _fingerprint(self, fields: Mapping[str, Sequence[object]]) -> str:
        filled = sorted((name, normalize_newlines(str(each))) for name in fields for each in fields[name] if each)
        return hashlib.sha256(ascii((filled, self.needs_all, self._allows, sorted(self._tools))).encode()).hexdigest()

    def _open_rows(self) -> None:
        """Show the text as rows, but only if saving those rows would mean just the same."""
        if (found := clauses.read(self.text)) and len(found.clauses) <= MAX_ROWS:
            self.rows = [row_for(_as_offered(clause), self._subjects) or Row() for clause in found.clauses] or [Row()]
            self.needs_all = found.needs_all
            self.is_built = _means(self.text, self._build()) and not self.errors
        if not self.is_built:
            self.rows, self.errors, self.note = [], {}, _ONLY_TEXT

    def _build(self) -> Condition:
        built = []
        for at, row in enumerate(self.rows):
            try:
                if at in self._unknown:
                    raise RowError("subject", "The tools that are chosen do not have this. Choose something else.")
                if row.subject or row.comparison or row.values:
                    built.append(row.clause(self._allows, self._beside))
            except RowError as error:
                self.errors[at] = error
        return Condition(tuple(built), self.needs_all or len(built) < 2)

    @property
    def _beside(self) -> list[Row]:
        return self.rows if self.needs_all else []

    @property
    def shown(self) -> Iterator[ShownRow]:
        for at, row in enumerate(self.rows):
            error = self.errors.get(at)
            is_typed_wrongly = error and error.part == "value" and row.values
            error = error if self.is_strict or is_typed_wrongly or at in self._unknown else None
            main, questions = list(self._main(at, row)), list(self._questions(at, row, is_refused=bool(error)))
            main = [replace(each, is_invalid=bool(error and each.name.endswith(error.part))) for each in main]
            yield ShownRow(at + 1, main, questions, self._hint(row), str(error or ""))

    def _main(self, at: int, row: Row) -> Iterator[Control]:
        prefix, subject, blank = f"c{at + 1}-", row.subject, [("", "", "Choose…")]
        key = subject.key if subject else self._unknown.get(at, "")
        offered = blank + [(each.heading, each.key, each.label) for each in self._subjects]
        offered += [("", key, " › ".join(re.findall(r"\w+", key)[1:]))] * (at in self._unknown)
        yield Control(f"{prefix}subject", "What to check", "menu", (key,), tuple(offered))
        is_named = subject and subject.is_named
        yield Control(f"{prefix}name", "Its name", "input" if is_named else "", (row.name,))

        fitting = dict(row.comparisons)
        if self.is_strict and row.comparison in WORDS:  # A refused form comes back as it was sent.
            fitting.setdefault(row.comparison, WORDS[row.comparison])
        offered = blank * (len(fitting) != 1) + [("", *each) for each in fitting.items()]
        yield Control(f"{prefix}comparison", "Comparison", "menu", (row.comparison,), tuple(offered))

        is_many = row.comparison in TAKES_LIST or bool(subject and subject.kind == "origin")
        value = Control(f"{prefix}value", "Value", "input", row.values)
        if not row.takes_value and not (self.is_strict and at in self.errors):
            yield replace(value, widget="")
        elif subject and subject.choices:
            choices = {as_typed(choice): words for choice, words in subject.choices}
            by_words = {words: typed for typed, words in choices.items()}
            values = tuple(each if each in choices else by_words.get(each, each) for each in row.values)
            choices |= {each: each for each in values if self.is_strict and each not in choices}
            offered = blank * (not is_many) + [("", *each) for each in choices.items()]
            yield replace(value, widget="ticks" if is_many else "menu", values=values, options=tuple(offered))
        elif is_many or "\n" in value.text:
            yield replace(value, widget="lines", label="Values, one on each line" if is_many else "Value")
        else:
            yield value

    def _questions(self, at: int, row: Row, *, is_refused: bool) -> Iterator[Control]:
        """Yield a menu for each. The safe answer has the empty value, so it follows the row until another is chosen."""
        defaults = row.defaults(self._allows, self._beside)
        for key, (label, yes, no) in QUESTIONS.items():
            control, answer = Control(f"c{at + 1}-{key}", label), row.answers.get(key)
            if key in defaults or (is_refused and self._data.get(control.name) and answer is not None):
                safe = defaults.get(key, not answer)
                options = (("", "", yes), ("", "no", no)) if safe else (("", "", no), ("", "yes", yes))
                control = replace(control, widget="menu", options=options, values=(options[answer is (not safe)][1],))
            yield control

    def _hint(self, row: Row) -> str:
        if not row.subject:
            return ""
        hints = []
        if row.meant(self._allows) in ("only_at", "not_only_at"):
            hints.append("Each address must be a plain one at exactly this domain, in capitals or not.")
        elif row.meant(self._allows) in ("some_at", "none_at"):
            hints.append("It looks for an address at exactly this domain anywhere in the text, in capitals or not.")
        if Each.EVERY in row.subject.path:
            hints.append("An empty list matches too.")
        if row.comparison.startswith("runs_"):
            hints.append("A line that Sayso cannot read with certainty, as with $NAME or >, is never allowed by this.")
        if row.subject.kind == "groups" and not row.subject.choices:
            hints.append("There are no groups yet. Make one under People › Groups.")
        return " ".join(hints)


def _as_offered(clause: Clause) -> Clause:
    """An origin is always ticked in a list, so `origin.to == "request"` is a list of one."""
    listed = {"is": "one_of", "is_not": "none_of"}.get(clause.comparison)
    is_single = listed and clause.subject[0] == "origin"
    return replace(clause, comparison=str(listed), value=(clause.value,)) if is_single else clause


def _means(text: str, built: Condition) -> bool:
    """Check whether a text has just these clauses. A browser sends ticks in the page's order, so theirs is ignored."""

    def meaning(clause: Clause) -> tuple[Clause, set[tuple[type, object]]]:
        values = clause.value if isinstance(clause.value, tuple) else (clause.value,)
        return replace(clause, value=None), {(type(value), value) for value in values}

    found = clauses.read(text)
    if not found or found.needs_all != built.needs_all:
        return False
    return [meaning(_as_offered(each)) for each in found.clauses] == list(map(meaning, built.clauses))
