"""Reads what people type in a form or on the command line where the API would take JSON."""

from typing import Any

from people.refusals import Invalid
from runs.control.starting import LABEL_KEY, LABEL_VALUE
from runs.models import PublishedAgent
from sayso import codec
from sayso.options import NAME
from sayso.problems import json_problem


def typed_input(agent: str, text: str) -> Any:
    """An input as someone typed it: text for a model, and for a workflow JSON where it reads as such."""
    published = PublishedAgent.objects.filter(name=agent.strip()).first() if NAME.fullmatch(agent.strip()) else None
    text = text.replace("\r\n", "\n").strip().removeprefix("\ufeff")
    if published is None or published.kind == "model" or (published.input_schema or {}).get("type") == "string":
        return text
    return typed_value("The input", text)


def typed_value(what: str, text: str) -> Any:
    """JSON, or else plain text. What begins like JSON and is not is a mistake, not a sentence."""
    try:
        return codec.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith(("{", "[")):
            raise Invalid(f"{what} {json_problem(error)}.") from None
    return text.strip()


def typed_object(what: str, text: str) -> dict[str, Any] | None:
    value = typed_value(what, text) if text.strip() else None
    if not isinstance(value, dict | None):
        raise Invalid(f'{what} must be a JSON object, like {{"customer": "c-17"}}.')
    return value


def typed_label(text: str) -> tuple[str, str]:
    key, colon, value = text.partition(":")
    if not (colon and LABEL_KEY.fullmatch(key.strip()) and LABEL_VALUE.fullmatch(value)):
        raise Invalid(f"A label is written key:value, like team:billing, not {text[:80]!r}.")
    return key.strip(), value.strip()
