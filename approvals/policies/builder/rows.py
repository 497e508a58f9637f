"""Turns what a person chose and typed in one row of the builder into a clause, and a clause back into a row.

Where a row leaves something open, such as whether -5 is under 20, the default is what lets fewer calls through unseen.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from approvals.edit_form import currency_of
from approvals.policies.builder.subjects import Subject
from approvals.policies.conditions.clauses import (
    AROUND_DOMAIN,
    DOMAIN,
    LOWER_BOUNDS,
    TAKES_LIST,
    UPPER_BOUNDS,
    Clause,
    Each,
)
from approvals.policies.conditions.values import BROKEN_TEXT
from approvals.policies.sentences import COMPARISON_WORDS
from sayso.exceptions import Invalid
from sayso.numbers import read_number, write_number

_TEXT = ["is", "is_not", "one_of", "none_of", "starts", "not_starts", "ends", "not_ends", "contains", "not_contains"]
_ORDERINGS = [*UPPER_BOUNDS, *LOWER_BOUNDS]
_SIZES = ["more_items", "at_most_items"]
_GIVEN = ["given", "not_given"]
_NEGATIONS = ("is_not", "none_of", "not_starts", "not_ends", "not_contains", "not_only_at", "none_at", "excludes")
# For a value of unknown type, the comparison says which type is meant.
_TYPED = {
    "is_number": ("is", "is the number"),
    "is_not_number": ("is_not", "is not the number"),
    "is_true": ("is", "is true"),
    "is_false": ("is", "is false"),
}
_FOR_KIND = {
    "number": [*_ORDERINGS, *_TEXT[:4]],
    "text": [*_TEXT, *AROUND_DOMAIN],
    "shell": ["runs_only", "runs_some", *_TEXT[:4], "contains"],
    "choice": _TEXT[:4],
    "name": _TEXT[:4],
    "boolean": ["is"],
    "origin": ["one_of", "none_of"],
    "groups": ["includes", "excludes"],
    "list": _SIZES,
    "object": [],
    "": [*_ORDERINGS, *_TEXT, *AROUND_DOMAIN, *_TYPED, "runs_only", "runs_some"],
}
WORDS = COMPARISON_WORDS | {key: words for key, (_, words) in _TYPED.items()}
WORDS |= {"more_items": "has more items than", "at_most_items": "has no more items than"}
_WORDS_FOR_KIND = {
    "origin": {"one_of": "is one of these", "none_of": "is none of these"},
    "groups": {"includes": "include", "excludes": "do not include"},
}
QUESTIONS = {
    "negatives": ("Negative numbers", "Match too", "Do not match"),
    "case": ("Capitals, A to Z", "Are ignored", "Must be the same"),
    "missing": ("If it is not given", "It matches", "It does not match"),
}
"""What a row may leave open, with the words for yes and for no."""


class RowError(Exception):
    """A row cannot be made into a clause. `part` names the field to correct."""

    def __init__(self, part: str, message: str) -> None:
        super().__init__(message)
        self.part = part


@dataclass(frozen=True)
class Row:
    """One row as it is typed. `answers` has only those to `QUESTIONS` that the person gave."""

    subject: Subject | None = None
    name: str = ""
    comparison: str = ""
    values: tuple[str, ...] = ()
    answers: dict[str, bool] = field(default_factory=dict)

    @property
    def comparisons(self) -> dict[str, str]:
        """Those that fit the subject, with their words. Until there is a subject, that is all of them."""
        if not self.subject:
            return WORDS
        can_be_absent = self.subject.may_be_missing and not any(isinstance(part, Each) for part in self.subject.path)
        words = WORDS | _WORDS_FOR_KIND.get(self.subject.kind, {})
        keys = _FOR_KIND[self.subject.kind] + _GIVEN * (can_be_absent and self.subject.kind != "origin")
        return {key: words[key] for key in keys}

    @property
    def takes_value(self) -> bool:
        return self.comparison not in (*_GIVEN, "is_true", "is_false")

    @property
    def takes_number(self) -> bool:
        is_numeric = self.comparison in (*_ORDERINGS, *_SIZES, "is_number", "is_not_number")
        return is_numeric or bool(self.subject and self.subject.kind == "number")

    def meant(self, allows: bool) -> str:
        """Return the comparison. "Ends with @example.com" is about addresses, of which a text may hold several."""
        if self.comparison in ("ends", "not_ends") and re.fullmatch(r"\s*@\S+\.\S+\s*", "".join(self.values)):
            meanings = ("only_at", "none_at") if allows else ("some_at", "not_only_at")
            return meanings[self.comparison == "not_ends"]
        return _TYPED[self.comparison][0] if self.comparison in _TYPED else self.comparison

    def defaults(self, allows: bool, others: Sequence["Row"]) -> dict[str, bool]:
        """Return the safe answer to each question that the row raises. `others` must hold together with it."""
        if not self.subject or self.comparison not in self.comparisons or self.comparison in _GIVEN:
            return {}
        found, is_negation = {}, self.meant(allows) in _NEGATIONS
        if self.comparison in UPPER_BOUNDS and self.subject.may_be_negative and self._is_above_zero():
            below = [(row.subject, row.name) for row in others if row.comparison in LOWER_BOUNDS]
            if (self.subject, self.name) not in below or Each.SOME in self.subject.path:
                found["negatives"] = not allows
        if self.subject.kind in ("text", "shell", "") and self.comparison in _TEXT and self.meant(allows) in _TEXT:
            found["case"] = allows == is_negation
        if self.subject.may_be_missing:
            found["missing"] = is_negation and not allows
        return found

    def _is_above_zero(self) -> bool:
        with suppress(Invalid):
            return self._number("".join(self.values)) > 0
        return True

    def clause(self, allows: bool, others: Sequence["Row"]) -> Clause:
        """Return the row's clause, or raise `RowError`."""
        if not (subject := self.subject):
            raise RowError("subject", "Choose what to check, or remove this row.")
        if subject.is_named:
            subject = subject.named(self.name)
            if not all(subject.path) or not self.name.isprintable() or len(self.name) > 200 or len(subject.path) > 8:
                raise RowError("name", "Type its name as the agent’s developer spells it, such as customer.")
        if self.comparison not in self.comparisons:
            raise RowError("comparison", f"Choose a comparison that fits “{self.name or subject.label}”.")
        answers = {key: self.answers.get(key, safe) for key, safe in self.defaults(allows, others).items()}
        comparison, ignores_case = self.meant(allows), answers.get("case", False)
        try:
            values = tuple(self._value(text, subject, comparison, ignores_case) for text in self._texts(subject))
        except Invalid as refusal:
            raise RowError("value", str(refusal)) from None
        implied = {"is_true": True, "is_false": False}.get(self.comparison)
        value = values if comparison in TAKES_LIST else values[0] if values else implied
        from_zero = not answers.get("negatives", True)
        return Clause(subject.path, comparison, value, answers.get("missing"), ignores_case, from_zero)

    def _texts(self, subject: Subject) -> list[str]:
        if not self.takes_value:
            return []
        texts = list(self.values)
        if self.comparison in TAKES_LIST and not subject.choices:
            texts = re.split(r"[\s,]+" if self.comparison.startswith("runs_") else "\n", "\n".join(texts))
        texts = list(dict.fromkeys(text if subject.choices else text.strip() for text in texts if text.strip()))
        if not texts or (len(texts) > 1 and self.comparison not in TAKES_LIST):
            raise Invalid("Choose a value." if subject.choices else "Type a value.")
        return texts

    def _value(self, text: str, subject: Subject, comparison: str, ignores_case: bool) -> Any:
        if BROKEN_TEXT.search(text):
            raise Invalid("This has an invisible character that cannot be stored. Type it afresh.")
        if subject.choices or subject.kind == "groups":
            for value, words in subject.choices:
                if text in (as_typed(value), words):
                    return value
            raise Invalid(f"“{text[:60]}” is not one of the choices.")
        if self.takes_number:
            return self._number(text)
        if comparison in AROUND_DOMAIN:
            if not DOMAIN.fullmatch(domain := _lower_ascii(text).removeprefix("@")):
                raise Invalid("Write one domain, such as example.com, in the letters a to z.")
            return domain
        return _lower_ascii(text) if ignores_case else text

    def _number(self, text: str) -> Decimal:
        assert self.subject
        is_size, name = self.comparison in _SIZES, self.name or str(self.subject.path[-1])
        currency = "" if is_size else currency_of(name, self.subject.description, {})
        number = read_number(text, whole=is_size or self.subject.is_whole, currency=currency)
        if abs(number) >= 2**63 or (number != int(number) and Decimal(repr(float(number))) != number):
            raise Invalid("That has more digits than a condition can hold. Round it to 15 digits or fewer.")
        return number


def row_for(clause: Clause, subjects: Sequence[Subject]) -> Row | None:
    """Return the row that shows a clause, or None if there is no such subject. It may not mean quite the same."""
    subject, name = next((each for each in subjects if each.path == clause.subject and not each.is_named), None), ""
    for each in subjects if not subject else ():
        if each.is_named and clause.subject[: len(each.path)] == each.path:
            subject, name = each, ".".join(map(str, clause.subject[len(each.path) :]))
    if not subject:
        return None
    comparison, values = clause.comparison, clause.value if isinstance(clause.value, tuple) else (clause.value,)
    if not subject.kind and comparison in ("is", "is_not") and not isinstance(clause.value, str):
        is_boolean = isinstance(clause.value, bool)
        comparison = f"{comparison}_{str(clause.value).lower() if is_boolean else 'number'}"
    texts = tuple(as_typed(value, clause.subject[-1]) for value in values if value is not None)
    answers = {"negatives": not clause.from_zero, "case": clause.ignores_case, "missing": bool(clause.if_missing)}
    row = Row(subject, name, comparison, texts, answers)
    return row if row.takes_value else replace(row, values=())


def as_typed(value: Any, name: object = "") -> str:
    """Return a value as a person would type it, in a spelling that has only one reading."""
    if not isinstance(value, Decimal):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if not value.is_finite() or value == value.to_integral_value():
        return f"{value.to_integral_value():f}"
    text = write_number(float(value), name)
    return f"{text}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


def _lower_ascii(text: str) -> str:
    return re.sub("[A-Z]+", lambda found: found[0].lower(), text)
