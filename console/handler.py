"""Runs a request's middleware and view in one go, on a thread that serves the next request too.

Django's own handler changes threads at every layer, and opens SQLite afresh for each request.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase

from runs.database import share_connection

THREADS = 20
"""As many as PostgreSQL's pool has connections."""


class Handler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        threads = ThreadPoolExecutor(THREADS, "sayso-request")
        self._on_a_thread = sync_to_async(self._answer, thread_sensitive=False, executor=threads)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """Django starts one more thread for each request, which only a page that streams its answer has use for."""
        serve = self.handle if scope["path"].startswith("/api/") else super().__call__
        await serve(scope, receive, send)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        return await self._on_a_thread(request)

    def _answer(self, request: HttpRequest) -> HttpResponseBase:
        try:
            return self.get_response(request)
        finally:
            share_connection()
