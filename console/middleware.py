"""The middleware that answers probes, and prepares every other request for its view."""

from collections.abc import Callable
from functools import cache
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.text import normalize_newlines
from servestatic.middleware import ServeStaticMiddleware

from people.credentials import bearer_of
from runs import clock
from runs.chat.tokens import PREFIX as CHAT_PREFIX
from runs.database import Outage, is_data_folder_full, outage_of
from runs.models import Worker

View = Callable[[HttpRequest], HttpResponse]


def behind_proxy(get_response: View) -> View:
    """Take a request to an HTTPS address as having come by HTTPS, unless the proxy says otherwise."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if settings.SECURE_PROXY_SSL_HEADER:
            request.META.setdefault(*settings.SECURE_PROXY_SSL_HEADER)
        return get_response(request)

    return middleware


def serve_static_files(get_response: View) -> View:
    """Serve the static files.

    ServeStatic's middleware is async only, so no other request is made to pass through it. It lists every file as it
    is made, which is put off until one is asked for.
    """
    files = cache(lambda: ServeStaticMiddleware(sync_to_async(get_response)))

    def middleware(request: HttpRequest) -> HttpResponse:
        is_static = request.path.startswith(settings.STATIC_URL)
        return async_to_sync(files().__call__)(request) if is_static else get_response(request)

    return middleware


def route_chat_tokens(get_response: View) -> View:
    """Resolve an API request that has a chat token among the few routes that take one."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/api/") and bearer_of(request).startswith(CHAT_PREFIX):
            request.urlconf = "console.chat_api"
        return get_response(request)

    return middleware


class PlainLineBreaks(MiddlewareMixin):
    """A browser sends each line break of a form as CRLF. Views get the text as it was typed."""

    def process_view(self, request: HttpRequest, *view: Any) -> None:
        if request.method == "POST" and not request.path.startswith("/api/"):
            posted = request.POST.copy()
            for name, texts in request.POST.lists():
                posted.setlist(name, [normalize_newlines(text) for text in texts])
            request.POST = posted  # type: ignore[assignment]


PROBES = ("/healthz", "/readyz")


def answer_probes(get_response: View) -> View:
    """Answer `/healthz` and `/readyz` ahead of every other check, since a probe comes by IP address and unsigned."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path == "/healthz":
            return JsonResponse({"status": "ok"})
        return _readiness() if request.path == "/readyz" else get_response(request)

    return middleware


def _readiness() -> HttpResponse:
    try:
        if Worker.objects.alive(clock.now()).exists():
            return JsonResponse({"status": "ok"})
        detail = Outage.DISK_FULL if is_data_folder_full() else "No worker is alive."
    except DatabaseError as error:
        detail = "The database does not answer." if (outage := outage_of(error)) is Outage.UNREACHABLE else outage
    return JsonResponse({"status": "unavailable", "detail": detail}, status=503)
