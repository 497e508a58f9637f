"""One value as a field: how it is offered, and how what a person typed is read back."""

import json
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from django.utils.text import normalize_newlines

from people.numbers import is_money, read_number, words_of, write_number
from people.refusals import Invalid
from runs.pages.edited_text import with_line_endings
from sayso import codec
from sayso.problems import json_problem

ABSENT: Any = object()
_PHONE_COLUMNS = 30
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", codec.ExactFloat: "number"}
_LONGEST_PHRASE = 70
_SMALL_UNITS = re.compile(r"\b(cents?|pence|minor|micros|smallest)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Input:
    kind: str
    """choice, integer, number, decimal, date, text or json."""
    initial: str
    nullable: bool
    options: tuple[tuple[str, str], ...] = ()

    @property
    def rows(self) -> int:
        """0 for a single line."""
        on_a_phone = sum(len(line) // _PHONE_COLUMNS + 1 for line in normalize_newlines(self.initial).split("\n"))
        return min(on_a_phone + 1, 20) if self.kind == "json" or (self.kind == "text" and on_a_phone > 1) else 0

    @property
    def _is_passage(self) -> bool:
        """Space around a passage is kept. Around a phrase it is a slip, however many rows the phrase is given."""
        return self.kind == "text" and (len(self.initial) > _LONGEST_PHRASE or "\n" in normalize_newlines(self.initial))

    def read(self, typed: str, value: Any, *, required: bool, currency: str | None = None) -> Any:
        """Return the value that was typed in place of `value`. Raises `Invalid` with what to tell the person."""
        typed = normalize_newlines(typed)
        if typed == normalize_newlines(self.initial) and (value is not ABSENT or not required):
            return value
        if not typed.strip():
            if self.nullable or not required:
                return None if self.nullable else ABSENT
            raise Invalid("This cannot be left empty.")
        if self.kind in ("text", "date"):
            return with_line_endings(typed, self.initial) if self._is_passage else typed.strip()
        if self.kind in ("integer", "number", "decimal"):
            return self._number(read_number(typed, whole=self.kind == "integer", currency=currency))
        try:
            return codec.loads(typed)
        except (ValueError, RecursionError) as error:
            raise Invalid(f"This {json_problem(error)}.") from None

    def _number(self, number: Decimal) -> str | int | float:
        if self.kind == "decimal":
            return f"{number:f}"  # It stays text, so that no digit is lost.
        if number != int(number) and Decimal(repr(float(number))) != number:
            raise Invalid("That has more digits than this field can hold. Round it to 15 digits or fewer.")
        return int(number) if number == int(number) else float(number)


def input_for(declared: Any, part: dict[str, Any], value: Any, name: str) -> Input:
    options = [part, *(declared.get("anyOf", []) if isinstance(declared, dict) else [])]
    stated = [each.get("type", []) for each in options if isinstance(each, dict)]
    kinds = {kind for each in stated for kind in ([each] if isinstance(each, str) else each)}
    kinds = kinds or {_KINDS.get(type(value), "any")}
    nullable, unset, kinds = "null" in kinds, value is ABSENT or value is None, kinds - {"null"}
    if choices := part.get("enum") or ([True, False] if kinds == {"boolean"} else None):
        offered = [(json.dumps(each), _named(each)) for each in choices if each is not None]
        blank = [("", "Not set")] * (unset or nullable)
        return Input("choice", "" if unset else json.dumps(value), nullable, (*blank, *offered))
    if kinds and kinds <= {"integer", "number"}:
        kind = "number" if "number" in kinds else "integer"
    elif kinds == {"number", "string"}:
        kind = "decimal"
    elif kinds == {"string"}:
        kind = "date" if part.get("format") in ("date", None) and _is_date(value, part) else "text"
    else:
        return Input("json", "" if unset else json.dumps(value, indent=2, ensure_ascii=False), nullable)
    written = write_number(value, name) if isinstance(value, float) else "" if unset else codec.as_text(value)
    return Input(kind, written.replace("\0", "\ufffd"), nullable)


def currency_of(name: str, description: str, siblings: dict[str, Any]) -> str | None:
    """What `read_number` needs to know of a field's currency, as far as its name and its neighbours say."""
    words, stated = words_of(name), str(siblings.get("currency"))
    if _SMALL_UNITS.search(f"{' '.join(words)} {description}"):
        return ""  # Here "$45" is not 45.
    if words and words[-1] in ("usd", "eur", "gbp"):
        return words[-1].upper()
    return stated.upper() if is_money(name) and re.fullmatch("[A-Za-z]{3}", stated) else None


def _is_date(value: Any, part: dict[str, Any]) -> bool:
    if value is ABSENT or value is None:
        return part.get("format") == "date"
    try:
        return bool(date.fromisoformat(value).isoformat() == value)
    except (ValueError, TypeError):
        return False


def _named(choice: Any) -> str:
    return ("Yes" if choice else "No") if isinstance(choice, bool) else codec.as_text(choice)
