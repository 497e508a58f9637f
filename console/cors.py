"""Lets the pages of the sites in `SAYSO_CORS_ORIGINS` use a chat token, and nothing else."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from people.credentials import bearer_in
from runs.chat.tokens import PREFIX
from sayso.exceptions import Forbidden


class Cors:
    """ASGI middleware that answers preflights and adds the CORS headers.

    It stands outside Django, so that a page can also read the refusal of a request that is too large or too frequent.
    Cookies are never allowed, and the answer to an API token is never readable, since none belongs in a page.
    """

    def __init__(self, application: ASGIApp) -> None:
        self._application = application
        self._with_headers = CORSMiddleware(
            application,
            allow_origins=settings.SAYSO_CORS_ORIGINS,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),  # Front ends and their monitoring add headers of their own.
            expose_headers=("Retry-After",),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._with_headers if _is_for_pages(scope) else self._application)(scope, receive, send)


def _is_for_pages(scope: Any) -> bool:
    """Check for a request to the API with a chat token or with no token at all, as a preflight is."""
    headers = dict(scope["headers"])
    secret = bearer_in(scope)
    is_api_token = secret.startswith("sayso_") and not secret.startswith(PREFIX)
    return scope["path"].startswith("/api/") and b"origin" in headers and not is_api_token


def require_listed_origin(request: HttpRequest) -> None:
    """Raise `Forbidden` for a request from a page that is neither listed nor Sayso's own.

    A browser stops most at the preflight, but it remembers an answer for a while after a site has been taken off.
    """
    own = (settings.SAYSO_PUBLIC_URL, f"{request.scheme}://{request.get_host()}")
    if (origin := request.headers.get("Origin")) and origin not in (*own, *settings.SAYSO_CORS_ORIGINS):
        raise Forbidden("A chat token works only from the sites that are listed in SAYSO_CORS_ORIGINS.")
