"""An outside agent's tool, as it declares it with each action."""

import json
from functools import lru_cache
from typing import Any

from people.prepared import Prepared
from people.refusals import Forbidden, Invalid
from runs.actions.effort import require_checkable
from runs.actions.schemas import ActionIn, PreviewIn
from runs.actions.traits import Traits, remember
from runs.engine import previews
from runs.engine.attempts import Ending, Outcome
from runs.models import PublishedAgent, PublishedTool
from sayso import Preview, Retry, Tool, codec, questions
from sayso.codec import ExactFloat
from sayso.errors import DefinitionError, InvalidValue
from sayso.schema_dialects import standardized
from sayso.tools import Effect

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", ExactFloat: "number"}
_ANY_OBJECT = {"type": "object"}
_HOSTED = Prepared(lambda name: PublishedAgent.objects.filter(name=name).exclude(kind="outside").values_list("kind"))
_PUBLISHED = Prepared(lambda name: PublishedTool.objects.filter(name=name))
_LARGEST_KEPT = 50_000


def declaration(action: ActionIn) -> dict[str, Any]:
    """What the step's first event stores. A tool cannot be passed off as milder than it is known to be."""
    if _HOSTED.first(action.agent):
        raise Forbidden(f"{action.agent!r} is the name of an agent that Sayso runs itself. Choose another.")
    if action.tool == questions.NAME:
        raise Invalid(f"tool: The name {questions.NAME!r} is Sayso's own.", {"tool": "reserved"})
    schema = standardized(action.schema_) if action.schema_ else _inferred(action.args)
    claimed = Traits(str(action.effect), action.reversible, action.untrusted, tuple(sorted({*action.secret})))
    known = _PUBLISHED.first(action.tool)
    traits = claimed.strictest(Traits.of(known)) if known else claimed
    require_checkable(schema, action.args)
    hidden = [name for name in traits.secret if name in action.args and name not in action.secret]
    declared = {
        "effect": traits.effect,
        "reversible": traits.reversible,
        "taints": traits.untrusted,  # Under its own name it would taint the thread before there is any result.
        "description": action.description,
        "schema": _with_properties(schema, hidden),
        "secret": [name for name in action.secret if action.schema_ or name in action.args] + hidden,
        "preview": stated(action.preview),
    }
    try:
        tool_of(action.tool, declared).signature.validate(action.args)
    except DefinitionError as error:
        raise Invalid(str(error), {"schema": "invalid"}) from None
    except InvalidValue as invalid:
        problems = {f"args.{place}".rstrip("."): text for place, text in invalid.problems.items()}
        raise Invalid.at(problems) from None
    if known is None or (known.outside and traits != Traits.of(known)):
        # So that policies can be tried on it, it can be held, and later declarations are held to this one.
        description = codec.plain(action.description).replace("\0", "")
        remember(action.tool, claimed, description=description, schema_json=json.dumps(action.schema_ or _ANY_OBJECT))
    return declared


def tool_of(name: str, declared: dict[str, Any]) -> Tool:
    traits = {trait: declared[trait] for trait in ("effect", "reversible", "description", "schema", "secret")}
    stored = codec.encode({**traits, "untrusted": declared["taints"]})
    return (_build if len(stored) > _LARGEST_KEPT else _kept)(name, stored)


def _build(name: str, stored: bytes) -> Tool:
    """Only a read may be claimed again after its claim lapses: nothing says that the caller hands a key on."""
    traits = codec.decode(stored)
    retry = Retry(attempts=3 if traits["effect"] == Effect.READ else 1, delay=0)
    return Tool(name=name, function=_elsewhere, retry=retry, breaker=None, **traits)


_kept = lru_cache(maxsize=256)(_build)


def stated(given: PreviewIn | str | None) -> dict[str, Any] | None:
    """A preview in the form that a hosted tool's is stored in."""
    if given is None:
        return None
    try:
        preview = Preview(given) if isinstance(given, str) else Preview(**dict(given))
    except (TypeError, ValueError) as error:
        raise Invalid(f"preview: {error}", {"preview": "invalid"}) from None
    return previews.stored(Outcome(Ending.RETURNED, preview))


def _inferred(args: dict[str, Any]) -> dict[str, Any]:
    """Enough of a schema for the approver to get a form, and for an edit to keep each value's type."""
    properties = {name: {"type": _TYPES[type(value)]} if type(value) in _TYPES else {} for name, value in args.items()}
    return {"type": "object", "properties": properties, "required": list(args)}


def _with_properties(schema: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Only an argument that the schema names can be a secret, so leaving one out of it must not uncover that one."""
    properties = schema.get("properties", {})
    missing: dict[str, Any] = {name: {} for name in names if isinstance(properties, dict) and name not in properties}
    return {**schema, "properties": properties | missing} if missing else schema


def _elsewhere(args: dict[str, Any]) -> None:
    raise DefinitionError("An outside agent runs its own tools.")
