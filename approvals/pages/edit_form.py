"""The form in which an approver edits a call's arguments, made from the tool's schema."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from sayso import codec
from sayso.schemas import Schema

_ABSENT = object()
_NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})", re.ASCII)


class EditForm(forms.Form):
    """A field for each argument. One that is left as it was keeps its value exactly, however it had to be spelled."""

    def __init__(self, shown: dict[str, Any], data: Mapping[str, Any] | None = None) -> None:
        super().__init__(data, auto_id="edit-%s", use_required_attribute=False)
        schema, editable = Schema(shown["schema"]), shown["terms"]["editable"]
        self._args: dict[str, Any] = shown["args"]
        self._required = schema.document.get("required", [])
        self._names: dict[str, str] = {}
        self._kinds: dict[str, set[str]] = {}
        described = schema.document.get("properties", {})
        for name in {**described, **self._args}:
            key = f"arg-{name}" if re.fullmatch(r"\w+", name, re.ASCII) else f"other-{len(self._names)}"
            part, value = schema.resolve(described.get(name, {})), self._args.get(name, _ABSENT)
            self._names[key], self._kinds[key] = name, _kinds(described.get(name), part, value)
            self.fields[key] = field = _field(part, self._kinds[key], value)
            field.label, field.disabled = name, editable is not None and name not in editable
            field.help_text = (
                "The policy does not allow editing this." if field.disabled else part.get("description", "")
            )

    def clean(self) -> dict[str, Any]:
        self.args = dict(self._args)
        for key, name in self._names.items():
            typed, field = _lines(self.cleaned_data.get(key, "")), self.fields[key]
            if key in self.errors or field.disabled or key not in self.data or typed == _lines(field.initial):
                continue
            try:
                self.args[name] = self._read(key, typed)
            except ValidationError as error:
                self.add_error(key, error)
            if self.args.get(name) is _ABSENT:
                del self.args[name]
        return self.cleaned_data

    def show(self, problems: Mapping[str, str]) -> None:
        """Put each problem that validation found at its field."""
        for place, text in problems.items():
            for key, name in self._names.items():
                if place == name or place.startswith(f"{name}."):
                    self.add_error(key, f"{place.removeprefix(name).lstrip('.')} {text}".strip())

    def _read(self, key: str, typed: str) -> Any:
        kinds, name = self._kinds[key], self._names[key]
        is_text = kinds - {"null"} == {"string"} and not isinstance(self.fields[key], forms.ChoiceField)
        if not typed.strip():
            if "null" in kinds:
                return None
            if is_text or name not in self._required:
                return "" if is_text and name in self._required else _ABSENT
            raise ValidationError("This cannot be left empty.")
        if is_text:
            return typed if "\n" in typed else typed.strip()
        if _is_numeric(kinds) and not isinstance(self.fields[key], forms.ChoiceField):
            return _number(typed.strip(), as_text="string" in kinds)
        try:
            return json.loads(typed)
        except (ValueError, RecursionError) as error:
            raise ValidationError(f"This is not valid JSON: {error}.") from None


def _kinds(declared: Any, part: dict[str, Any], value: Any) -> set[str]:
    options = [part, *(declared.get("anyOf", []) if isinstance(declared, dict) else [])]
    stated = [each.get("type", []) for each in options if isinstance(each, dict)]
    kinds = {kind for each in stated for kind in ([each] if isinstance(each, str) else each)}
    return kinds or ({"string"} if isinstance(value, str) else set())


def _is_numeric(kinds: set[str]) -> bool:
    """A decimal is a number or its text, and is kept as text so that no digit is lost."""
    return bool(kinds - {"null"}) and (
        kinds <= {"integer", "number", "null"} or kinds - {"null"} == {"number", "string"}
    )


def _field(part: dict[str, Any], kinds: set[str], value: Any) -> forms.Field:
    unset = value is _ABSENT or value is None
    if options := part.get("enum") or ([True, False] if kinds - {"null"} == {"boolean"} else None):
        choices = [
            (json.dumps(o), {True: "Yes", False: "No"}[o] if isinstance(o, bool) else codec.as_text(o)) for o in options
        ]
        choices = [("", "Not set")] * (unset or "null" in kinds) + choices
        return forms.ChoiceField(choices=choices, required=False, initial="" if unset else json.dumps(value))
    widget: forms.Widget
    if _is_numeric(kinds) or kinds - {"null"} == {"string"}:
        text = "" if unset else codec.as_text(value)
        hints = {"autocomplete": "off", **({"inputmode": "decimal"} if _is_numeric(kinds) else {})}
        is_long = len(text) > 40 or "\n" in text or "\r" in text
        widget = (
            forms.Textarea({"rows": min(text.count("\n") + len(text) // 35 + 2, 14)})
            if is_long
            else forms.TextInput(hints)
        )
    else:
        text = "" if unset else json.dumps(value, indent=2, ensure_ascii=False)
        widget = forms.Textarea({"rows": min(text.count("\n") + 2, 16), "class": "mono", "spellcheck": "false"})
    return forms.CharField(required=False, strip=False, initial=text.replace("\0", "\ufffd"), widget=widget)


def _number(typed: str, *, as_text: bool) -> Any:
    if not _NUMBER.fullmatch(typed):
        # "1,200" is twelve hundred to some people and one point two to others, so it is never guessed at.
        raise ValidationError("Write the number in digits, with a point for decimals and no commas, like 1200.50.")
    return str(Decimal(typed)) if as_text else float(typed) if "." in typed else int(typed)


def _lines(text: str) -> str:
    """Browsers send every line break as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
