"""One item of a timeline."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from runs.journal import Record


@dataclass(frozen=True)
class Line:
    title: str
    text: str = ""
    tone: str = ""
    voice: str = ""
    """`said` for a person's words and `claim` for a model's. Without one, `text` is a fact."""
    values: dict[str, Any] | None = None
    traceback: str = ""
    until: datetime | None = None
    said: list[dict[str, str]] | None = None
    """Messages, each with its `role` and `content`."""
    run: str = ""
    """The id of another run that it is about."""
    record: Record | None = None


def present(values: dict[str, Any]) -> dict[str, Any] | None:
    return {name: value for name, value in values.items() if value is not None} or None
