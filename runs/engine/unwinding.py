"""Gets a suspended workflow out of a loop that catches everything, like `while True: try: ctx.call(...) except: ...`.

Such a loop would keep its worker's thread for good. No call can raise its way out, but a trace function can: it raises
on the next line that runs, which is the `except` itself and so lies outside the `try`.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from runs.engine.lease import Suspended
from sayso.context import call_users_code


def call_workflow(function: Callable[..., Any], *arguments: Any) -> Any:
    """Marks where the workflow's frames begin, and puts a debugger's own trace function back afterwards."""
    tracer = sys.gettrace()
    try:
        return call_users_code(function, *arguments)
    finally:
        if sys.gettrace() is not tracer:
            sys.settrace(tracer)


def break_out() -> None:
    """Make the frames of the workflow on this thread raise `Suspended` at their next line."""
    if frames := _workflow_frames():
        for each in frames:
            each.f_trace = _suspend
        sys.settrace(lambda *_: None)


def call_site() -> str:
    """Return a name for the lines of the workflow's code that led to the present call."""
    lines = [(each.f_code.co_name, each.f_lineno - each.f_code.co_firstlineno) for each in _workflow_frames()]
    return hashlib.sha256(repr(lines).encode()).hexdigest()[:12]


def _workflow_frames() -> list[FrameType]:
    frames, frame = [], inspect.currentframe()
    while frame is not None and frame.f_code is not call_workflow.__code__:
        if not str(frame.f_globals.get("__name__")).startswith(("runs.engine.", "sayso.context", "contextlib")):
            frames.append(frame)
        frame = frame.f_back
    return frames if frame else []


def _suspend(frame: FrameType, event: str, arg: Any) -> Any:
    if event == "line":
        raise Suspended
    return _suspend
