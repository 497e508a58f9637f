"""Reads what people type in a form or on the command line where the API would take JSON."""

from contextlib import suppress
from typing import Any

from runs.models import PublishedAgent, PublishedTool
from sayso import codec
from sayso.exceptions import Invalid, InvalidValue
from sayso.numbers import read_number
from sayso.options import NAME
from sayso.problems import json_problem
from sayso.schemas import Schema

_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}


def typed_input(agent: str, text: str) -> Any:
    """Parse an input that someone typed: text for a model, and for a workflow JSON where it reads as such."""
    published = PublishedAgent.objects.filter(name=agent.strip()).first() if NAME.fullmatch(agent.strip()) else None
    text = text.replace("\r\n", "\n").strip().removeprefix("\ufeff")
    if published is None or published.kind == "model" or (published.input_schema or {}).get("type") == "string":
        return text
    fitting = _fitting("The input", text, Schema(published.input_schema)) if published.input_schema else []
    return fitting[0] if fitting else typed_value("The input", text)


def typed_result(agent: str, tool: str, text: str) -> Any:
    """Return a result that someone typed, as the type that the tool returns. For `-> str`, 48213.10 stays text.

    A model can read anything. Code cannot, so for a workflow or an outside agent a doubtful result is refused.
    """
    text = text.replace("\r\n", "\n").strip().removeprefix("\ufeff")
    document = PublishedTool.objects.filter(name=tool).values_list("result_schema", flat=True).first()
    schema = Schema(document) if document and document.get("type") != "null" else None
    if schema and (fitting := _fitting("The result", text, schema)):
        return fitting[0]
    value = typed_value("The result", text)
    if PublishedAgent.objects.filter(name=agent, kind="model").exists():
        return text if _is_respelled(value, text) else value
    if schema:
        problems = InvalidValue(schema.problems(value))
        raise Invalid(f"The result is not what {tool} returns: {problems}.", {"result": "of another type"})
    if _is_respelled(value, text):
        advice = f"For a number write {codec.as_text(value)}, and for text put it in double quotes."
        raise Invalid(f"“{text[:80]}” can be a number or text, and {tool} does not say which it returns. {advice}")
    return value


def typed_data(text: str) -> Any:
    """Parse a signal's data as someone typed it: JSON, plain text, or None if it is blank."""
    text = text.replace("\r\n", "\n").removeprefix("\ufeff").strip()
    value = typed_value("The data", text) if text else None
    return text if _is_respelled(value, text) else value


def _fitting(what: str, text: str, schema: Schema) -> list[Any]:
    """Return the readings of a text that a schema accepts, the likeliest first."""
    try:
        value = codec.loads(text)
    except (ValueError, RecursionError):
        value = text
    readings = [text, value] if _is_respelled(value, text) else [value, text]
    readings += [_YES_OR_NO[text.lower()]] if text.lower() in _YES_OR_NO else []
    options = [schema.resolve(each) for each in schema.document.get("anyOf", [schema.document])]
    kinds = {str(option.get("type")) for option in options}
    if "number" in kinds and "string" in kinds:  # A decimal, which stays text so that no digit is lost.
        with suppress(Invalid):
            readings.insert(0, f"{read_number(text):f}")
    fitting = [each for each in readings if not schema.problems(each)]
    if not fitting and kinds & {"integer", "number"}:
        number = read_number(text, whole="number" not in kinds, what=what)
        fitting = [each for each in [codec.loads(f"{number:f}")] if not schema.problems(each)]
    return fitting


def _is_respelled(value: Any, text: str) -> bool:
    """Return whether the text was read as a number that prints otherwise, as the ids 48213.10 and 12e3 would."""
    return isinstance(value, int | float) and not isinstance(value, bool) and codec.as_text(value) != text


def typed_value(what: str, text: str) -> Any:
    """Parse a text as JSON, or else return it as plain text.

    What begins like JSON and is not is a mistake, not a sentence.
    """
    try:
        return codec.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[")):
            raise Invalid(f"{what} {json_problem(error)}.") from None
    return text.strip()


def typed_object(what: str, text: str) -> dict[str, Any] | None:
    """Parse a text as a JSON object. Return None if it is blank."""
    value = typed_value(what, text) if text.strip() else None
    if not isinstance(value, dict | None):
        raise Invalid(f'{what} must be a JSON object, like {{"customer": "c-17"}}.')
    return value
