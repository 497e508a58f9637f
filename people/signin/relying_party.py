"""The site that passkeys are made for, which WebAuthn calls the relying party, and why it may be unable to use them."""

from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest

from sayso.exceptions import Conflict


@dataclass(frozen=True)
class RelyingParty:
    id: str
    """The host name, to which a device binds each passkey."""
    origin: str


def host_name() -> str:
    """Return the host name for which passkeys are made now."""
    return urlsplit(settings.SAYSO_PUBLIC_URL).hostname or "localhost"


def unsuitable_address() -> str:
    """Return why no browser can use a passkey at the configured address, or an empty string."""
    name, url = host_name(), settings.SAYSO_PUBLIC_URL
    with suppress(ValueError):
        ip_address(name)
        return f"Passkeys need a host name, and {url} has an IP address."
    if url.startswith("http:") and name.rpartition(".")[2] != "localhost":
        return f"Passkeys need HTTPS, and {url} is plain HTTP."
    return ""


def relying_party(request: HttpRequest) -> RelyingParty:
    """Return the relying party, or raise `Conflict` if there can be none.

    No header has a say in it, since a phishing proxy chooses those. Without a public address it is `localhost`, at the
    port of the socket that the request came in on.
    """
    if problem := unsuitable_address():
        raise Conflict(f"{problem} An admin can change SAYSO_PUBLIC_URL.")
    port = request.META["SERVER_PORT"]
    return RelyingParty(host_name(), settings.SAYSO_PUBLIC_URL or f"http://localhost:{port}".removesuffix(":80"))


@dataclass(frozen=True)
class Obstacle:
    """Why passkeys cannot be used on a page, and the address of the same page where they can, if there is one."""

    reason: str
    link: str = ""


def obstacle(request: HttpRequest) -> Obstacle | None:
    """Return what would keep this request's browser from using a passkey. It is advice, and guards nothing."""
    try:
        party = relying_party(request)
    except Conflict as refusal:
        return Obstacle(str(refusal))
    used = urlsplit(f"//{request.get_host()}").hostname
    if used == party.id:
        return None
    if settings.SAYSO_PUBLIC_URL or used in ("127.0.0.1", "::1"):
        return Obstacle(f"Passkeys work only at {party.origin}.", party.origin + request.get_full_path())
    return Obstacle("Passkeys need an HTTPS address with a host name. An admin can set one in SAYSO_PUBLIC_URL.")
