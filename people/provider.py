"""The settings of the OpenID Connect provider, and how its claims map to roles and groups.

Django's settings import this, so it must not import any model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

EVERYONE = "*"


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    name: str
    scopes: tuple[str, ...]
    claims: tuple[str, ...]
    """The claims that list a person's groups and roles at the provider."""
    roles: dict[str, set[str]]
    """Sayso's roles for each value of those claims. Empty if admins give the roles."""
    groups: dict[str, set[str]]

    @property
    def mapped_groups(self) -> set[str]:
        return set().union(*self.groups.values())

    def values_in(self, claims: Mapping[str, Any]) -> set[str]:
        """Return the person's groups and roles at the provider, in lower case."""
        found = [_claim(claims, name) for name in self.claims]
        values = [value for each in found for value in (each if isinstance(each, list) else [each])]
        return {str(value).strip().lower() for value in values if isinstance(value, str | int)}

    def absent(self, claims: Mapping[str, Any]) -> list[str]:
        """Return the names in `self.claims` that these claims lack."""
        return [name for name in self.claims if _claim(claims, name) is None]

    def withheld(self, claims: Mapping[str, Any]) -> str | None:
        """Return the name of a claim that rights depend on, and that the provider says it has but did not send.

        OpenID Connect names those in `_claim_names`. Entra ID does that for `groups`, or else sends `hasgroups`.
        """
        if not {*self.roles, *self.groups} - {EVERYONE}:
            return None
        elsewhere = [*(claims.get("_claim_names") or ()), *(["groups"] if claims.get("hasgroups") else [])]
        return next((name for name in self.absent(claims) if name in elsewhere), None)

    def roles_for(self, claims: Mapping[str, Any]) -> set[str]:
        return self._through(self.roles, claims)

    def groups_for(self, claims: Mapping[str, Any]) -> set[str]:
        return self._through(self.groups, claims)

    def _through(self, mapping: dict[str, set[str]], claims: Mapping[str, Any]) -> set[str]:
        return {ours for theirs in self.values_in(claims) | {EVERYONE} for ours in mapping.get(theirs, ())}


def _claim(claims: Any, name: str) -> Any:
    """Return a claim's value. A dot leads into a nested one, as in `realm_access.roles`, unless one has that name."""
    if not isinstance(claims, Mapping):
        return None
    outer, _, inner = name.partition(".")
    return claims[name] if name in claims else _claim(claims.get(outer), inner)
