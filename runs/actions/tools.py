"""An outside agent's tools, as it declares them with each action."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any

from django.db import transaction

from people.admin_chain import admin_change
from people.roles import Actor, Role
from runs import clock
from runs.actions.schemas import ActionIn, PreviewIn
from runs.engine import clearance
from runs.engine.attempts import AttemptResult, Ending
from runs.journal import events
from runs.journal.values import StoredPreview
from runs.models import PublishedAgent, PublishedTool
from sayso import Preview, Retry, Tool, builtin_tools, codec
from sayso.codec import ExactFloat
from sayso.exceptions import Conflict, DefinitionError, Forbidden, Invalid, InvalidValue, NotFound, suggest
from sayso.options import NAME
from sayso.schema_dialects import standardized, target_of
from sayso.tools import Effect

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", ExactFloat: "number"}
_ANY_OBJECT = {"type": "object"}
_LARGEST_KEPT = 50_000


def declaration(action: ActionIn) -> events.Declaration:
    """Return the tool's declaration, as the step's first event stores it. It is never milder than is on record."""
    if PublishedAgent.objects.hosted().filter(name=action.agent).exists():
        raise Forbidden(f"{action.agent!r} is the name of an agent that Sayso runs itself. Choose another.")
    if action.tool == builtin_tools.ASK_PERSON:
        raise Invalid(f"tool: The name {builtin_tools.ASK_PERSON!r} is Sayso's own.", {"tool": "reserved"})
    schema = standardized(action.schema_) if action.schema_ else _inferred_schema(action.args)
    claimed = Traits(str(action.effect), action.reversible, action.untrusted, tuple(sorted({*action.secret})))
    known = PublishedTool.objects.filter(name=action.tool).first()
    traits = claimed.strictest(Traits.of(known)) if known else claimed
    require_checkable(schema, action.args)
    hidden = [name for name in traits.secret if name in action.args and name not in action.secret]
    declared: events.Declaration = {
        "effect": traits.effect,
        "reversible": traits.reversible,
        "taints": traits.untrusted,  # Under its own name it would taint the thread before there is any result.
        "description": action.description,
        "schema": _with_properties(schema, hidden),
        "secret": [name for name in action.secret if action.schema_ or name in action.args] + hidden,
        "preview": stored_preview(action.preview),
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


def tool_of(name: str, declared: events.Declaration | events.Proposed) -> Tool:
    """Return the `Tool` for a stored declaration."""
    traits = {trait: declared[trait] for trait in ("effect", "reversible", "description", "schema", "secret")}
    stored = codec.encode({**traits, "untrusted": declared["taints"]})
    return (_build if len(stored) > _LARGEST_KEPT else _kept)(name, stored)


def _build(name: str, stored: bytes) -> Tool:
    """Build a tool. Only a read may be claimed again after a lapse: nothing says that the caller hands a key on."""
    traits = codec.decode(stored)
    retry = Retry(attempts=3 if traits["effect"] == Effect.READ else 1, delay=0)
    return Tool(name=name, function=_elsewhere, retry=retry, breaker=None, **traits)


_kept = lru_cache(maxsize=256)(_build)


def stored_preview(given: PreviewIn | str | None) -> StoredPreview | None:
    """Return an agent's preview in the form that a hosted tool's is stored in."""
    if given is None:
        return None
    try:
        preview = Preview(given) if isinstance(given, str) else Preview(**dict(given))
    except (TypeError, ValueError) as error:
        raise Invalid(f"preview: {error}", {"preview": "invalid"}) from None
    return clearance.stored_preview(AttemptResult(Ending.RETURNED, preview))


def _inferred_schema(args: dict[str, Any]) -> dict[str, Any]:
    """Return enough of a schema for the approver to get a form, and for an edit to keep each value's type."""
    properties = {name: {"type": _TYPES[type(value)]} if type(value) in _TYPES else {} for name, value in args.items()}
    return {"type": "object", "properties": properties, "required": list(args)}


def _with_properties(schema: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Add names to a schema's properties. Only a named argument can be a secret, so none may be left out."""
    properties = schema.get("properties", {})
    missing: dict[str, Any] = {name: {} for name in names if isinstance(properties, dict) and name not in properties}
    return {**schema, "properties": properties | missing} if missing else schema


def _elsewhere(args: dict[str, Any]) -> None:
    raise DefinitionError("An outside agent runs its own tools.")


# The traits of a tool that protect people: its effect, whether it can be undone, its taint and its secrets.
#
# An outside agent declares them with each action. It may make them stricter, and only an admin can loosen them again.

LOOSENED = "tool.loosened"
MILDEST_FIRST: list[str] = [Effect.READ.value, Effect.IDEMPOTENT.value, Effect.WRITE.value]


@dataclass(frozen=True)
class Traits:
    effect: str
    reversible: bool
    untrusted: bool
    secret: tuple[str, ...]

    @classmethod
    def of(cls, tool: PublishedTool) -> "Traits":
        # An outside agent's tool may share a hosted tool's name, but never its workspace.
        effect = Effect.WRITE.value if tool.effect == Effect.WORKSPACE else tool.effect
        return cls(effect, tool.reversible, tool.untrusted, tuple(sorted(tool.secret or ())))

    def strictest(self, other: "Traits") -> "Traits":
        return Traits(
            effect=max(self.effect, other.effect, key=MILDEST_FIRST.index),
            reversible=self.reversible and other.reversible,
            untrusted=self.untrusted or other.untrusted,
            secret=tuple(sorted({*self.secret, *other.secret})),
        )


MILDEST = Traits(Effect.READ.value, reversible=True, untrusted=False, secret=())


def remember(name: str, declared: Traits, **described: Any) -> None:
    """Publish an outside agent's tool, or tighten what is on record. A hosted tool's row is its worker's alone."""
    with transaction.atomic():
        new = PublishedTool(name=name, outside=True, **asdict(declared), **described)
        PublishedTool.objects.bulk_create([new], ignore_conflicts=True)
        row = PublishedTool.objects.filter(name=name, outside=True)
        if tool := row.select_for_update().first():
            row.update(**asdict(Traits.of(tool).strictest(declared)))


def loosen(
    actor: Actor,
    name: str,
    *,
    effect: str = "",
    reversible: bool = False,
    trusted: bool = False,
    not_secret: Collection[str] = (),
) -> bool:
    """Let outside agents declare a tool more mildly from now on. Returns whether that changed anything."""
    actor.require(Role.ADMIN, "loosen a tool")
    if not (effect or reversible or trusted or not_secret):
        raise Invalid("Nothing was changed. Choose what to loosen.")
    with admin_change(actor) as record:
        tool = _outside_tool(name)
        before = Traits.of(tool)
        if effect and effect not in MILDEST_FIRST[: MILDEST_FIRST.index(before.effect) + 1]:
            raise Invalid(f"{name} counts as {before.effect}, and {effect[:40]!r} is not a milder effect than that.")
        if unknown := sorted({*not_secret} - {*before.secret}):
            raise Invalid(f"{unknown[0][:80]!r} is no secret argument of {name}. {suggest(unknown[0], before.secret)}")
        after = replace(
            before,
            effect=effect or before.effect,
            reversible=before.reversible or reversible,
            untrusted=before.untrusted and not trusted,
            secret=tuple(each for each in before.secret if each not in not_secret),
        )
        if after != before:
            became_read = after.effect == Effect.READ and before.effect != Effect.READ
            read_since = clock.now() if became_read else tool.read_since
            PublishedTool.objects.filter(name=name).update(**asdict(after), read_since=read_since)
            record(LOOSENED, name, before=asdict(before), after=asdict(after))
    return after != before


def _outside_tool(name: str) -> PublishedTool:
    tool = PublishedTool.objects.select_for_update().filter(name=name).first() if NAME.fullmatch(name) else None
    if tool is None:
        known = PublishedTool.objects.filter(outside=True).values_list("name", flat=True)
        raise NotFound(f"No outside agent has declared a tool {name[:80]!r}. {suggest(name[:80], known)}")
    if not tool.outside:
        raise Conflict(f"{name} is a hosted tool. Change it in the code that its workers load.")
    return tool


# What a caller's schema may cost. A few references that each name the next twice would take hours to check.

MAX_CHECKS = 100_000
_OF_THE_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_OF_ITS_PARTS = (
    "additionalItems", "additionalProperties", "contains", "items", "prefixItems", "propertyNames", "unevaluatedItems",
    "unevaluatedProperties",
)  # fmt: skip


def require_checkable(schema: dict[str, Any], args: Any) -> None:
    """Raise `Invalid` if any one value in `args` could be checked against more than `MAX_CHECKS` subschemas."""
    counted: dict[tuple[int, int], int] = {}

    def checks(part: Any, depth: int) -> int:
        if not isinstance(part, dict) or depth < 0:
            return 0
        if (place := (id(part), depth)) not in counted:
            counted[place] = MAX_CHECKS  # Only a reference that leads back to itself finds this.
            here = [*_listed(part, _OF_THE_VALUE), *_named(part, "dependentSchemas", "dependencies")]
            below = [*_listed(part, _OF_ITS_PARTS), *_named(part, "patternProperties")]
            total = sum(checks(each, depth) for each in [*here, _target(schema, part)])
            total += sum(checks(each, depth - 1) for each in below)
            total += max((checks(each, depth - 1) for each in _named(part, "properties")), default=0)
            counted[place] = 1 + total
        return counted[place]

    try:
        is_checkable = checks(schema, _depth(args)) <= MAX_CHECKS
    except RecursionError:
        is_checkable = False
    if not is_checkable:
        raise Invalid("schema: Its references branch or repeat too often to be checked.", {"schema": "too complex"})


def _listed(part: dict[str, Any], keys: tuple[str, ...]) -> list[Any]:
    return [each for key in keys if key in part for each in (part[key] if isinstance(part[key], list) else [part[key]])]


def _named(part: dict[str, Any], *keys: str) -> list[Any]:
    return [each for key in keys if isinstance(part.get(key), dict) for each in part[key].values()]


def _target(schema: dict[str, Any], part: dict[str, Any]) -> Any:
    reference = part.get("$ref")
    is_pointer = reference is None or f"{reference}/".startswith("#/")
    leads_elsewhere = "$dynamicRef" in part or "$recursiveRef" in part or ("$id" in part and part is not schema)
    if not is_pointer or leads_elsewhere:
        raise Invalid('schema: It may refer only within itself, as in "#/$defs/Name".', {"schema": "invalid"})
    return target_of(reference, schema) if reference else None


def _depth(value: Any) -> int:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return max((1 + _depth(each) for each in parts), default=0)
