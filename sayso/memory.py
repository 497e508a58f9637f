"""The tools with which an agent keeps a plan and a scratchpad, and reads on in a result that was cut.

`ctx.plan` and `ctx.note` are calls of the first two.
"""

from functools import cache

from sayso.tools import BuiltIn

PLAN = "update_plan"
NOTE = "write_note"
READ_RESULT = "sayso_read_result"
_ITEM = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "pattern": r"\S", "maxLength": 1000},
        "status": {"enum": ["todo", "doing", "done"], "default": "todo"},
    },
    "required": ["text"],
    "additionalProperties": False,
}


class Memory(BuiltIn):
    """A tool whose step only records its arguments. `outcome` is what that step ends with."""

    def __init__(self, name: str, description: str, /, **properties: dict[str, object]) -> None:
        required = [each for each, schema in properties.items() if "default" not in schema]
        shape = {"properties": properties, "required": required, "additionalProperties": False}
        super().__init__(name, description, {"type": "object", **shape})
        self.outcome = {"result": "Saved.", "source": "memory"}


def plan_tool() -> Memory:
    description = "Set your whole plan, and again whenever it changes. The people who approve your actions read it."
    return Memory(PLAN, description, steps={"type": "array", "items": _ITEM, "maxItems": 100})


def note_tool() -> Memory:
    description = "Keep a fact under a name. You still have your notes once old messages have been left out."
    name: dict[str, object] = {"type": "string", "pattern": r"\S", "maxLength": 100}
    return Memory(NOTE, description, name=name, text={"type": "string", "maxLength": 10_000})


@cache
def result_reader() -> Memory:
    reader = Memory(
        READ_RESULT,
        "Read more of a result that Sayso has cut. With `find`, skip ahead to where that exact text next occurs.",
        result={"type": "integer", "minimum": 1, "description": "The result's number, from its notice."},
        offset={"type": "integer", "minimum": 0, "default": 0, "description": "The character to begin at."},
        find={"type": "string", "maxLength": 1000, "default": ""},
    )
    reader.outcome = {"result": "The model was shown that part of the result.", "source": "excerpt"}
    return reader
