"""The traits of a tool that protect people: its effect, whether it can be undone, its taint and its secrets.

An outside agent declares them with each action. It may make them stricter, and only an admin can loosen them again.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Any

from django.db import transaction

from people.chain import admin_change
from people.refusals import Conflict, Invalid, NotFound
from people.roles import Actor, Role
from runs import clock
from runs.models import PublishedTool
from sayso.errors import suggest
from sayso.options import NAME
from sayso.tools import Effect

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
        return cls(tool.effect, tool.reversible, tool.untrusted, tuple(sorted(tool.secret or ())))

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
