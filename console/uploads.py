"""Which requests may be large enough to carry files, and from whom."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.http import HttpRequest, HttpResponse

from console import errors
from people import tokens
from people.credentials import bearer_in, session_key_in
from runs.chat import tokens as chat_tokens
from sayso.sizes import MAX_REQUEST_BYTES

# deploy/nginx.conf has the same list.
_ROUTES = re.compile(r"/api/v1/runs|/api/v1/agents/[^/]+/ag-ui|/runs/new/|/runs/[^/]+/conversation/")


def takes_files(method: str | None, path: str) -> bool:
    return method == "POST" and bool(_ROUTES.fullmatch(path))


def is_known(scope: Any) -> bool:
    """Check by its headers alone whether a request has a live token or sign-in. Its view checks the rights.

    Raises `TooFrequent` for a chat token that is past its rate, so that its files are not read only to be refused.
    """
    if not scope["path"].startswith("/api/"):
        return SESSION_KEY in import_module(settings.SESSION_ENGINE).SessionStore(session_key_in(scope) or None)
    secret = bearer_in(scope)
    if not secret.startswith(chat_tokens.PREFIX):
        return tokens.authenticate(secret) is not None
    try:
        chat_tokens.check_rate(chat_tokens.authenticate(secret))
    except chat_tokens.NoChatToken:
        return False
    return True


def limit_other_routes(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Hold every route that takes no files to the usual size, since Django's own limit is one for all routes."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = request.META.get("CONTENT_LENGTH", "")
        if (
            str(length).isdecimal()
            and int(length) > MAX_REQUEST_BYTES
            and not takes_files(request.method, request.path)
        ):
            return errors.too_large(request.path)
        return get_response(request)

    return middleware
