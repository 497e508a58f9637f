"""The tool with which an agent asks a person. `ctx.ask` is a call of the same tool."""

import re
from collections.abc import Sequence

from sayso.errors import DefinitionError
from sayso.options import check_number
from sayso.tools import BuiltIn, Tool

NAME = "ask_person"
GROUP = re.compile(r"\w[\w .-]{0,63}")
_SCHEMA = {
    "type": "object",
    "properties": {
        "question": {"type": "string", "pattern": r"\S", "maxLength": 10_000},
        "choices": {
            "description": "The answers to choose from. Leave it out for an answer in free text.",
            "type": ["array", "null"],
            "items": {"type": "string", "pattern": r"\S", "maxLength": 500},
            "maxItems": 50,
            "uniqueItems": True,
        },
    },
    "required": ["question"],
    "additionalProperties": False,
}
_DESCRIPTION = "Ask a member of staff, and wait for the answer. They see only the question, so make it complete."


class Question(BuiltIn):
    def __init__(self, to: str | Sequence[str] | None, timeout: float | None) -> None:
        super().__init__(NAME, _DESCRIPTION, _SCHEMA)
        self.to = tuple(" ".join(str(name).split()).lower() for name in ([to] if isinstance(to, str) else to or ()))
        if not all(GROUP.fullmatch(name) for name in self.to):
            raise DefinitionError(f"A question's `to` must name a group or several, not {to!r}.")
        self.patience = 72 * 3600 if timeout is None else timeout
        check_number("A question's timeout", self.patience)


def ask_person(*, to: str | Sequence[str] | None = None, timeout: float | None = None) -> Tool:
    """A tool for an `Agent`: its question waits in the queue for any approver, or for those in the groups `to`."""
    return Question(to, timeout)
