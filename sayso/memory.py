"""The tools with which an agent keeps a plan and a scratchpad. `ctx.plan` and `ctx.note` are calls of the same."""

from sayso.tools import BuiltIn

PLAN = "update_plan"
NOTE = "write_note"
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
    def __init__(self, name: str, description: str, /, **properties: object) -> None:
        shape = {"properties": properties, "required": list(properties), "additionalProperties": False}
        super().__init__(name, description, {"type": "object", **shape})


def plan_tool() -> Memory:
    description = "Set your whole plan, and again whenever it changes. The people who approve your actions read it."
    return Memory(PLAN, description, steps={"type": "array", "items": _ITEM, "maxItems": 100})


def note_tool() -> Memory:
    description = "Keep a fact under a name. You still have your notes once old messages have been left out."
    name = {"type": "string", "pattern": r"\S", "maxLength": 100}
    return Memory(NOTE, description, name=name, text={"type": "string", "maxLength": 10_000})
