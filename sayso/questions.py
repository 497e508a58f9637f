"""The tool with which an agent asks a person. `ctx.ask` is a call of the same tool."""

from collections.abc import Iterable, Sequence

from sayso.options import check_group, check_number
from sayso.tools import BuiltIn, Tool

NAME = "ask_person"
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
        named = to if isinstance(to, Iterable) and not isinstance(to, str) else [] if to is None else [to]
        self.to = tuple(check_group("A question's `to`", name) for name in named)
        self.patience = 72 * 3600 if timeout is None else timeout
        """How long it waits for its answer. A tool's own `timeout` is for one attempt."""
        check_number("A question's timeout", self.patience)


def ask_person(*, to: str | Sequence[str] | None = None, timeout: float | None = None) -> Tool:
    """A tool for an `Agent`: its question waits in the queue for any approver, or for those in the groups `to`."""
    return Question(to, timeout)
