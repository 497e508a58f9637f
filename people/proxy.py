"""What a request means behind a proxy, going by `SAYSO_PUBLIC_URL` and whichever headers the proxy adds."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from django.conf import settings
from django.http import HttpRequest


def public_link(request: HttpRequest, path: str) -> str:
    return f"{settings.SAYSO_PUBLIC_URL}{path}" if settings.SAYSO_PUBLIC_URL else request.build_absolute_uri(path)


def client_address(request: HttpRequest) -> str:
    """Only the last forwarded address is the proxy's own word, and only a peer on a private network is a proxy."""
    peer = _parse(request.META.get("REMOTE_ADDR", ""))
    if settings.SAYSO_PUBLIC_URL and peer and not peer.is_global:
        peer = _parse(request.headers.get("X-Forwarded-For", "").rpartition(",")[2]) or peer
    return str(peer or "unknown")


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(text.strip().partition("%")[0])
        return getattr(address, "ipv4_mapped", None) or address
    return None
