"""Serves the static files. ServeStatic's middleware is async only, so no other request is made to pass through it."""

from collections.abc import Callable

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from servestatic.middleware import ServeStaticMiddleware

View = Callable[[HttpRequest], HttpResponse]


def serve_static_files(get_response: View) -> View:
    files = ServeStaticMiddleware(sync_to_async(get_response))

    def middleware(request: HttpRequest) -> HttpResponse:
        is_static = request.path.startswith(settings.STATIC_URL)
        return async_to_sync(files.__call__)(request) if is_static else get_response(request)

    return middleware
