"""Writes the log as lines or as JSON. An exception's text may quote a payload, so only its type and frames are kept."""

import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime

from runs.engine.jobs import current_run

log = logging.getLogger(__name__)


class Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record)
        run = f" [run {fields['run']}]" if "run" in fields else ""
        line = f"{self.formatTime(record)} {record.levelname} {record.name}{run}: {fields['message']}"
        return f"{line}\n{fields['traceback']}" if "traceback" in fields else line

    def fields(self, record: logging.LogRecord) -> dict[str, str]:
        message, error = record.getMessage(), record.exc_info[1] if record.exc_info else None
        route = getattr(getattr(record, "request", None), "resolver_match", None)
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            # After its first line, asyncio prints the task with its result or exception.
            "message": message.partition("\n")[0] if record.name == "asyncio" else message,
            "run": str(getattr(record, "run", "") or current_run.get() or (route and route.kwargs.get("run_id")) or ""),
            "error": _kind(error) if error else "",
            "traceback": "".join(_frames(error, set())).rstrip() if error else "",
        }
        return {name: value for name, value in fields.items() if value or name == "message"}


class Json(Lines):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self.fields(record))


def capture_uncaught() -> None:
    """Send warnings and uncaught exceptions to the log. Python would print them in full and in its own form."""
    logging.captureWarnings(True)
    sys.excepthook = lambda kind, error, _: log.critical("The process failed.", exc_info=error)
    threading.excepthook = _thread_failed


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        log.error("The thread %s failed.", failure.thread and failure.thread.name, exc_info=failure.exc_value)


def _frames(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    for earlier in (cause, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())):
        if earlier and id(earlier) not in seen:
            yield from _frames(earlier, seen)
            yield "\nThat led to:\n\n"
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    yield f"{_kind(error)}\n"


def _kind(error: BaseException) -> str:
    """Return an exception's type, with the code that the system or the database gave it."""
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", None)
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        code = os.strerror(error.errno)
    return f"{name} ({code})" if code else name
