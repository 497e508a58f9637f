"""An outside agent's tool, as it declares it with each action."""

import json
from functools import lru_cache
from typing import Any

from people.prepared import Prepared
from people.refusals import Forbidden, Invalid
from runs.actions.effort import require_checkable
from runs.actions.schemas import ActionIn, PreviewIn
from runs.engine import previews
from runs.engine.attempts import Ending, Outcome
from runs.models import PublishedAgent, PublishedTool
from sayso import Preview, Retry, Tool, codec, questions
from sayso.codec import ExactFloat
from sayso.errors import DefinitionError, InvalidValue
from sayso.tools import Effect

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", ExactFloat: "number"}
_MILDEST_FIRST: list[str] = [Effect.READ, Effect.IDEMPOTENT, Effect.WRITE]
_HOSTED = Prepared(lambda name: PublishedAgent.objects.filter(name=name).exclude(kind="outside").values_list("kind"))
_PUBLISHED = Prepared(lambda name: PublishedTool.objects.filter(name=name))
_LARGEST_KEPT = 50_000


def declaration(action: ActionIn) -> dict[str, Any]:
    """What the step's first event stores. A hosted tool of the same name cannot be passed off as something milder."""
    if _HOSTED.first(action.agent):
        raise Forbidden(f"{action.agent!r} is the name of an agent that Sayso runs itself. Choose another.")
    if action.tool == questions.NAME:
        raise Invalid(f"tool: The name {questions.NAME!r} is Sayso's own.", {"tool": "reserved"})
    effect, reversible = str(action.effect), action.reversible
    known = _PUBLISHED.first(action.tool)
    if known and not known.outside:
        effect, reversible = max(effect, known.effect, key=_MILDEST_FIRST.index), reversible and known.reversible
    schema = action.schema_ or _inferred(action.args)
    require_checkable(schema, action.args)
    declared = {
        "effect": effect,
        "reversible": reversible,
        "taints": action.untrusted,  # Under its own name it would taint the thread before there is any result.
        "description": action.description,
        "schema": schema,
        "secret": [name for name in action.secret if action.schema_ or name in action.args],
        "preview": stated(action.preview),
    }
    try:
        tool_of(action.tool, declared).signature.validate(action.args)
    except DefinitionError as error:
        raise Invalid(str(error), {"schema": "invalid"}) from None
    except InvalidValue as invalid:
        problems = {f"args.{place}".rstrip("."): text for place, text in invalid.problems.items()}
        raise Invalid.at(problems) from None
    if known is None or (known.outside and known.effect != effect):
        _publish(action, effect)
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


def _publish(action: ActionIn, effect: str) -> None:
    """So that policies can be tried on it, and it can be held."""
    described = {"description": codec.plain(action.description).replace("\0", ""), "reversible": action.reversible}
    schema = json.dumps(action.schema_ or {"type": "object"})
    row = PublishedTool(name=action.tool, effect=effect, outside=True, schema_json=schema, **described)
    PublishedTool.objects.bulk_create([row], ignore_conflicts=True)
    PublishedTool.objects.filter(name=action.tool, outside=True).update(effect=effect)


def _elsewhere(args: dict[str, Any]) -> None:
    raise DefinitionError("An outside agent runs its own tools.")
