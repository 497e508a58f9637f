"""Which run a thread is working for, so that whatever it logs can say so."""

from contextvars import ContextVar

current_run: ContextVar[str] = ContextVar("current_run", default="")
