"""Reads the `SAYSO_OIDC_*` variables."""

import os
import re
from collections.abc import Callable

from console import environment
from people.provider import Provider
from people.refusals import Invalid, Misconfigured
from people.roles import group_name, parse_roles

_KNOWN = [
    f"SAYSO_OIDC_{name}"
    for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "NAME", "SCOPES", "CLAIMS", "ROLES", "GROUPS")
]


def read_provider() -> Provider | None:
    given = sorted(name for name in os.environ if name.startswith("SAYSO_OIDC_") and environment.text(name))
    if not given:
        return None
    for name in sorted(set(given) - set(_KNOWN)):
        raise Misconfigured(f"There is no setting {name}. Those of single sign-on are {', '.join(_KNOWN)}.")
    issuer = environment.url("SAYSO_OIDC_ISSUER", "https", "http")
    if not (issuer and issuer.hostname and environment.text("SAYSO_OIDC_CLIENT_ID")):
        raise Misconfigured(f"With {given[0]}, set both SAYSO_OIDC_ISSUER and SAYSO_OIDC_CLIENT_ID.")
    if issuer.scheme == "http" and issuer.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise Misconfigured("SAYSO_OIDC_ISSUER must start with https://, unless the provider is on this machine.")
    return Provider(
        issuer=issuer.geturl().partition("/.well-known/")[0],
        client_id=environment.text("SAYSO_OIDC_CLIENT_ID"),
        client_secret=environment.text("SAYSO_OIDC_CLIENT_SECRET"),
        name=environment.text("SAYSO_OIDC_NAME", "single sign-on"),
        scopes=tuple(dict.fromkeys(["openid", *_words("SAYSO_OIDC_SCOPES", "profile email")])),
        claims=_words("SAYSO_OIDC_CLAIMS", "groups"),
        roles=_mapping("SAYSO_OIDC_ROLES", parse_roles),
        groups=_mapping("SAYSO_OIDC_GROUPS", lambda names: [group_name(name) for name in names]),
    )


def _words(name: str, default: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,]+", environment.text(name, default)))


def _mapping(name: str, parse: Callable[[list[str]], list[str]]) -> dict[str, set[str]]:
    """`theirs=ours,ours; theirs=ours`. Theirs may hold commas and equals signs, as an LDAP name does."""
    mapping: dict[str, set[str]] = {}
    for pair in filter(str.strip, re.split(r"[;\n]", environment.text(name))):
        theirs, _, ours = pair.rpartition("=")
        if not theirs.strip():
            raise Misconfigured(f"{name} takes pairs like `THEIRS=OURS; THEIRS=OURS,OURS`, not {pair.strip()!r}.")
        try:
            mapping.setdefault(theirs.strip().lower(), set()).update(parse(ours.split(",")))
        except Invalid as error:
            raise Misconfigured(f"In {name}: {error}") from None
    return mapping
