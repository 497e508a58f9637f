"""Gets a suspended workflow out of a loop that catches everything, like `while True: try: ctx.call(...) except: ...`.

Such a loop would keep its worker's thread for good. No call can raise its way out, but a trace function can: it raises
on the next line that runs, which is the `except` itself and so lies outside the `try`.
"""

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
    frames, frame = [], inspect.currentframe()
    while frame is not None and frame.f_code is not call_workflow.__code__:
        frames.append(frame)
        frame = frame.f_back
    if frame is None:
        return
    for each in frames:
        if not str(each.f_globals.get("__name__")).startswith(("runs.engine.", "sayso.context", "contextlib")):
            each.f_trace = _suspend
    sys.settrace(lambda *_: None)


def _suspend(frame: FrameType, event: str, arg: Any) -> Any:
    if event == "line":
        raise Suspended
    return _suspend
