"""The form in which an approver edits a call's arguments: a tree of fields, made from the tool's schema.

A field that is left as it was keeps its value exactly, however it had to be spelled. Lists grow and shrink by
submitting the form, so it needs no script. A value with too many parts for a field each is one box of JSON.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any

from django.utils.text import normalize_newlines

from runs.diffs.alignment import with_line_endings
from runs.journal import events
from runs.redaction.masking import Mask
from sayso import codec
from sayso.exceptions import Invalid
from sayso.numbers import is_money, read_number, words_of, write_number
from sayso.problems import json_problem
from sayso.schemas import Schema

# A single field.

ABSENT: Any = object()
_PHONE_COLUMNS = 30
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", codec.ExactFloat: "number"}
_LONGEST_PHRASE = 70
_SMALL_UNITS = re.compile(r"\b(cents?|pence|minor|micros|smallest)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Input:
    """The widget for one value: how it is offered, and how what a person typed is read back."""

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
    """Choose the widget for a value from its schema."""
    options = [part, *(declared.get("anyOf", []) if isinstance(declared, dict) else [])]
    stated = [each.get("type", []) for each in options if isinstance(each, dict)]
    kinds = {kind for each in stated for kind in ([each] if isinstance(each, str) else each)}
    kinds = kinds or {_KINDS.get(type(value), "any")}
    nullable, unset, kinds = "null" in kinds, value is ABSENT or value is None, kinds - {"null"}
    if choices := part.get("enum") or ([True, False] if kinds == {"boolean"} else None):
        offered = [(json.dumps(each), _choice_label(each)) for each in choices if each is not None]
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
    """Return a field's currency for `read_number`, as far as its name and its neighbours tell it."""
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


def _choice_label(choice: Any) -> str:
    return ("Yes" if choice else "No") if isinstance(choice, bool) else codec.as_text(choice)


# The tree of fields.

MAX_DEPTH = 6
MAX_ITEMS = 100
"""The most items or keys that are given a field each."""
MAX_FIELDS = 2_000
"""The most in one value, and in the whole form. Django refuses a request with 10,000."""
MAX_BYTES = 4 * 2**20
"""The most text that a form may hold. It leaves room for the edit within the limit on a request's size."""


@dataclass
class FieldNode:
    """A field of the form, or an object or a list of fields."""

    key: str
    """Its name in the form. A list's items keep theirs when others are removed."""
    label: str
    path: str
    """Its place in the arguments, as validation names it."""
    help: str = ""
    kind: str = "input"
    input: Input | None = None
    text: str = ""
    locked: str = ""
    children: list["FieldNode"] = field(default_factory=list)
    item_ids: str = ""
    value: Any = ABSENT
    shown: Any = ABSENT
    error: str = ""
    siblings: dict[str, Any] = field(default_factory=dict)
    """The object that it is in, which may say what currency it is in."""

    @property
    def is_set(self) -> bool:
        return self.value is not ABSENT

    def walk(self) -> Iterator["FieldNode"]:
        yield self
        for child in self.children:
            yield from child.walk()


class EditForm:
    """The form for a call's arguments.

    It holds the real arguments, so that hidden parts stay with their items, and shows them only through `mask`.
    """

    def __init__(
        self,
        shown: events.Opened,
        args: dict[str, Any],
        mask: Mask,
        posted: Mapping[str, Any] | None = None,
        prefix: str = "arg",
    ) -> None:
        self._mask = mask
        self._schema, self._posted = Schema(shown["schema"]), posted or {}
        editable = shown["terms"]["editable"]
        self._locks = dict.fromkeys(shown["secret"], "It is secret, and is kept as it is.")
        for name in self._schema.document.get("properties", {}).keys() | args.keys():
            if editable is not None and name not in editable:
                self._locks[name] = "The policy does not allow editing this."
        self.root = self._object(FieldNode(prefix, "", ""), self._schema.resolve(self._schema.document), args, 0)
        self.is_reshaping = "add" in self._posted or "remove" in self._posted
        for node in self.root.walk() if self.is_reshaping else ():
            node.error = ""

    @property
    def is_too_long(self) -> bool:
        """Whether it has so many fields that the arguments are better edited as JSON."""
        return sum(1 for _ in self.root.walk()) > 2 * MAX_FIELDS or len(self.root.children) > MAX_FIELDS

    @property
    def args(self) -> dict[str, Any]:
        if any(node.error for node in self.root.walk()):
            raise Invalid("The edit was not saved. Correct what is marked below.")
        return dict(self.root.value)

    def show(self, problems: Mapping[str, str]) -> None:
        """Put each problem that validation found at the innermost field that holds its place."""
        for place, text in problems.items():
            holders = [node for node in self.root.walk() if node.path and f"{place}.".startswith(f"{node.path}.")]
            if holders:
                holders[-1].error = _sentence(place.removeprefix(holders[-1].path).lstrip("."), text)

    def _node(self, node: FieldNode, declared: Any, value: Any, required: bool, depth: int) -> FieldNode:
        part = self._schema.resolve(declared)
        node.help, nests = part.get("description", ""), depth < MAX_DEPTH and _fits_in_fields(value)
        name, node.label = node.label, self._mask.value(node.label)
        [node.shown] = [value] if value is ABSENT else self._mask.value({name: value}).values()
        is_hidden = node.shown != value and (name in self._mask.names or "enum" in part)
        if locked := (depth == 1 and self._locks.get(name)) or (is_hidden and "It is hidden, and is kept as it is."):
            node.kind, node.locked, node.value = "locked", locked, value
            return node
        is_new_object = value is ABSENT and required and "properties" in part
        if nests and (is_new_object or (isinstance(value, dict) and (value or "properties" in part))):
            return self._object(node, part, {} if is_new_object else value, depth)
        is_list = isinstance(value, list) or value in (ABSENT, None)
        if nests and is_list and part.get("type") == "array" and "prefixItems" not in part:
            return self._list(node, part, value, required, depth)
        node.input = input_for(declared, part, node.shown, name)
        node.text, node.value = self._posted.get(node.key, node.input.initial), value
        try:
            if self._posted:
                currency = currency_of(name, node.help, node.siblings)
                node.value = node.input.read(node.text, value, required=required, currency=currency)
        except Invalid as error:
            node.error = str(error)
        return node

    def _object(self, node: FieldNode, part: dict[str, Any], value: dict[str, Any], depth: int) -> FieldNode:
        node.kind, described = "object", part.get("properties", {})
        for index, name in enumerate(names := list({**described, **value})):
            segment = name if name in described and re.fullmatch(r"\w+", name, re.ASCII) else f"~{index}"
            child = FieldNode(
                f"{node.key}-{segment}", name, f"{node.path}.{name}" if node.path else name, siblings=value
            )
            required = name in part.get("required", [])
            node.children.append(
                self._node(child, described.get(name, {}), value.get(name, ABSENT), required, depth + 1)
            )
        node.value = {
            name: child.value for name, child in zip(names, node.children, strict=True) if child.value is not ABSENT
        }
        return node

    def _list(self, node: FieldNode, part: dict[str, Any], value: Any, required: bool, depth: int) -> FieldNode:
        node.kind, items = "list", value if isinstance(value, list) else []
        listed = self._posted.get(node.key)
        ids = list(range(len(items))) if listed is None else list(map(int, re.findall(r"[0-9]{1,4}", listed)))
        ids = [each for each in dict.fromkeys(ids) if self._posted.get("remove") != f"{node.key}-{each}"][:MAX_ITEMS]
        if self._posted.get("add") == node.key and len(ids) < MAX_ITEMS:
            ids.append(max([len(items) - 1, *ids]) + 1)
        for index, each in enumerate(ids):
            child = FieldNode(f"{node.key}-{each}", f"{node.label} {index + 1}", f"{node.path}.{index}")
            item = items[each] if each < len(items) else ABSENT
            node.children.append(self._node(child, part.get("items", {}), item, True, depth + 1))
        node.item_ids = ",".join(map(str, ids))
        was_unset = not isinstance(value, list) and not ids and not (required and value is ABSENT)
        node.value = value if was_unset else [child.value for child in node.children]
        return node


def raw_args(text: str) -> Any:
    """Parse all the arguments from one box of JSON, which is the form's last resort."""
    try:
        return codec.loads(text.strip().removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The edit was not saved. That {json_problem(error)}.") from None


def check_size(texts: Iterable[str]) -> None:
    """Refuse to offer a form that could not be sent back, before anyone has worked on it."""
    # A browser sends each line break as two bytes.
    if (size := sum(len(text.encode(errors="replace")) + text.count("\n") for text in texts)) > MAX_BYTES:
        raise Invalid(
            f"These arguments come to {size / 2**20:.1f} MB in a form, and at most {MAX_BYTES >> 20} MB can be edited "
            "here. Reject the call and tell the agent what to change, or edit it through the API."
        )


def _fits_in_fields(value: Any) -> bool:
    """Return whether a value has few enough parts to give each a field."""
    return not (value and isinstance(value, dict | list)) or _count_fields(value) > 1


def _count_fields(value: Any) -> int:
    """Count the fields that a value takes. One with too many parts is a single box."""
    if not isinstance(value, dict | list) or len(value) > MAX_ITEMS:
        return 1
    count = 1 + sum(map(_count_fields, value.values() if isinstance(value, dict) else value))
    return count if count <= MAX_FIELDS else 1


def _sentence(inner_place: str, problem: str) -> str:
    """Return a problem as a sentence to stand under its field, so that "must be text" reads "This must be text"."""
    has_subject = not re.match(r"(must|may|cannot|is|has|fits)\b", problem)
    subject = f"{inner_place}:" if inner_place else "" if has_subject else "This"
    return f"{subject} {problem}{'' if problem.endswith(('.', '!', '?')) else '.'}".strip()
