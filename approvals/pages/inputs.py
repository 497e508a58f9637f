"""One value as a field: how it is offered, and how what a person typed is read back."""

import json
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from sayso import codec

ABSENT: Any = object()
_PHONE_COLUMNS = 30
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", codec.ExactFloat: "number"}
_LONGEST_PHRASE = 70
# Each way of writing a number, with its mark between thousands and its mark before decimals.
_SPELLINGS = (
    (r"\d+(\.\d*)?|\.\d+", "", "."),
    (r"\d+,\d+", "", ","),
    (r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", ",", "."),
    (r"[1-9]\d{0,2}(\.\d{3})+(,\d+)?", ".", ","),
    (r"[1-9]\d{0,2}( \d{3})+(\.\d+)?", " ", "."),
    (r"[1-9]\d{0,2}( \d{3})+(,\d+)?", " ", ","),
)


@dataclass(frozen=True)
class Input:
    kind: str
    """choice, number, decimal, date, text or json."""
    initial: str
    nullable: bool
    options: tuple[tuple[str, str], ...] = ()

    @property
    def rows(self) -> int:
        """0 for a single line."""
        on_a_phone = sum(len(line) // _PHONE_COLUMNS + 1 for line in _lines(self.initial).split("\n"))
        return min(on_a_phone + 1, 20) if self.kind == "json" or (self.kind == "text" and on_a_phone > 1) else 0

    @property
    def _is_passage(self) -> bool:
        """Space around a passage is kept. Around a phrase it is a slip, however many rows the phrase is given."""
        return self.kind == "text" and (len(self.initial) > _LONGEST_PHRASE or "\n" in _lines(self.initial))

    def read(self, typed: str, value: Any, *, required: bool) -> Any:
        """Raises `ValueError` with what to tell the person."""
        typed = _lines(typed)
        if typed == _lines(self.initial) and (value is not ABSENT or not required):
            return value
        if not typed.strip():
            if self.nullable or not required:
                return None if self.nullable else ABSENT
            raise ValueError("This cannot be left empty.")
        if self.kind in ("text", "date"):
            return typed if self._is_passage else typed.strip()
        if self.kind in ("number", "decimal"):
            number = read_number(typed)
            # A decimal stays text, so that no digit is lost.
            return f"{number:f}" if self.kind == "decimal" else int(number) if number == int(number) else float(number)
        try:
            return codec.loads(typed)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"This is not valid JSON: {error}.") from None


def input_for(declared: Any, part: dict[str, Any], value: Any) -> Input:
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
        kind = "number"
    elif kinds == {"number", "string"}:
        kind = "decimal"
    elif kinds == {"string"}:
        kind = "date" if part.get("format") in ("date", None) and _is_date(value, part) else "text"
    else:
        return Input("json", "" if unset else json.dumps(value, indent=2, ensure_ascii=False), nullable)
    return Input(kind, "" if unset else codec.as_text(value).replace("\0", "\ufffd"), nullable)


def read_number(typed: str) -> Decimal:
    """`1,200.50`, `1.200,50` and `12,50` have one reading each. `1,200` has two, so it is queried, never guessed."""
    text = re.sub(r"[\s']+", " ", typed.strip()).replace("\u2212", "-")
    sign, digits = (text[0], text[1:]) if text[0] in "+-" else ("", text)
    readings = {
        Decimal(sign + digits.replace(thousands or "_", "").replace(point, "."))
        for pattern, thousands, point in (_SPELLINGS if len(digits) <= 60 else ())
        if re.fullmatch(pattern, digits, re.ASCII)
    }
    if len(readings) > 1:
        small, large = sorted(readings, key=abs)
        raise ValueError(f"{text} can mean {large:f} or {small.normalize():f}. Write {large:f}, or {small:f}0.")
    if not readings:
        raise ValueError("Write the number in digits alone, like 1200.50.")
    return readings.pop()


def _is_date(value: Any, part: dict[str, Any]) -> bool:
    if value is ABSENT or value is None:
        return part.get("format") == "date"
    try:
        return bool(date.fromisoformat(value).isoformat() == value)
    except (ValueError, TypeError):
        return False


def _named(choice: Any) -> str:
    return ("Yes" if choice else "No") if isinstance(choice, bool) else codec.as_text(choice)


def _lines(text: str) -> str:
    """Browsers send every line break as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
