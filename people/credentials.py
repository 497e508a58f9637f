"""Reads the token or the session's key that a request carries, for everything that has to know before a view does.

Limits, CORS, routing and authentication must agree on which token a request has, so they all read it here.
"""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, parse_cookie


def bearer_of(request: HttpRequest) -> str:
    """Return a request's bearer token, or an empty string if it has none."""
    return _bearer(request.headers.get("Authorization", ""))


def bearer_in(scope: Any) -> str:
    """Return the bearer token in an ASGI scope, or an empty string if it has none."""
    return _bearer(_header(scope, b"authorization"))


def session_key_in(scope: Any) -> str:
    """Return the session's key in an ASGI scope, or an empty string if it has none."""
    return parse_cookie(_header(scope, b"cookie")).get(settings.SESSION_COOKIE_NAME, "")


def _header(scope: Any, wanted: bytes) -> str:
    """Return a header's value. One that is repeated is joined, as Django will join it."""
    return ",".join(value.decode("latin-1") for name, value in scope["headers"] if name == wanted)


def _bearer(authorization: str) -> str:
    scheme, _, secret = authorization.strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""
