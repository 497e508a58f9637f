"""Django's PostgreSQL backend, made to tell a busy pool from a server that is down. Django dictates the name `base`."""

from contextvars import ContextVar

someone_waits = ContextVar("someone_waits", default=False)
"""Set while a request is served. A worker does better to sit out a short outage, and keep its runs."""
