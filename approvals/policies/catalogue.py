"""Lists what a rule can name: tools and their arguments, agents, and groups with their approvers."""

from dataclasses import dataclass
from typing import Any

from approvals.policies.conditions.values import alternatives, types
from approvals.policies.matching import names
from approvals.policies.store import group_names
from people.models import Passkey, User
from people.roles import Actor, Role
from people.signin.relying_party import host_name
from runs.models import PublishedAgent, PublishedTool
from sayso.tools import NOT_WRITES

_TYPE_WORDS = {
    "number": "number", "integer": "number", "string": "text", "boolean": "true or false", "array": "list",
    "object": "object",
}  # fmt: skip


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    """In the words that messages use. Empty if the schema does not say."""
    choices: tuple[Any, ...]

    @property
    def reference(self) -> str:
        plain = self.name.isascii() and self.name.isidentifier() and self.name not in ("in", "true", "false", "null")
        return f"args.{self.name}" if plain else f"args[{self.name!r}]"


@dataclass(frozen=True)
class KnownTool:
    name: str
    effect: str
    reversible: bool
    schema: dict[str, Any]
    arguments: dict[str, Argument]

    @property
    def irreversible(self) -> bool:
        return self.effect not in NOT_WRITES and not self.reversible

    def lacks(self, argument: str) -> bool:
        return argument not in self.arguments and not self.schema.get("additionalProperties")


@dataclass(frozen=True)
class Catalogue:
    tools: tuple[KnownTool, ...]
    agents: tuple[str, ...]
    groups: tuple[str, ...]
    approvers: tuple[Actor, ...]
    signers: frozenset[str]
    """The names of those who have a passkey."""

    def tools_for(self, globs: tuple[str, ...]) -> list[KnownTool]:
        return [tool for tool in self.tools if names(globs, tool.name)]


def load() -> Catalogue:
    people = [user.as_actor() for user in User.objects.filter(is_active=True).prefetch_related("groups")]
    return Catalogue(
        tools=known_tools(),
        agents=tuple(PublishedAgent.objects.order_by("name").values_list("name", flat=True)),
        groups=tuple(group_names()),
        approvers=tuple(person for person in people if person.has(Role.APPROVER)),
        signers=frozenset(Passkey.objects.filter(rp_id=host_name()).values_list("user__username", flat=True)),
    )


def known_tools() -> tuple[KnownTool, ...]:
    rows = PublishedTool.objects.order_by("name")
    return tuple(KnownTool(row.name, row.effect, row.reversible, row.schema, _arguments(row.schema)) for row in rows)


def _arguments(schema: dict[str, Any]) -> dict[str, Argument]:
    found = {}
    for whole in alternatives([schema], schema):
        for name, part in whole.get("properties", {}).items():
            options = alternatives([part], schema)
            named = types(options)
            kinds = {"number"} if "number" in named else {_TYPE_WORDS[each] for each in named - {"null"}}
            choices = tuple(choice for option in options for choice in option.get("enum", ()))
            found[name] = Argument(name, kinds.pop() if len(kinds) == 1 else "", choices)
    return found
