"""The path of every guarded call: propose, wait, claim, run, report. Only a granted claim leads to the tool."""

import math
import time
import uuid
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from sayso_client.actions import Action, Report
from sayso_client.api import Api
from sayso_client.calls import Call
from sayso_client.errors import Failed, Pending, Rejected, SaysoError, ToolError, Unavailable, Unknown

_MAX_CLAIMS = 20
_FRESH_SECONDS = 10
_running: ContextVar[Action] = ContextVar("sayso_action")


@dataclass(frozen=True)
class Done:
    action: Action
    value: Any
    """The tool's own return value if it ran now, and otherwise the JSON that Sayso has kept of it."""

    @property
    def replayed(self) -> bool:
        return not self.action.granted


def current_action() -> Action:
    """Inside a guarded tool, the action that it is carrying out."""
    try:
        return _running.get()
    except LookupError:
        raise LookupError("current_action() works only inside a guarded tool.") from None


async def clear(api: Api, call: Call, claim_key: str, wait: float | None) -> Action:
    """The action, granted to `claim_key` or already done. Anything else raises."""
    deadline = time.monotonic() + (math.inf if wait is None else wait)
    asked = time.monotonic()
    action = await api.propose(call, claim_key)
    if action.state == "failed" and call.traits.effect == "read":  # Whoever repeats a failed read wants a new try.
        action = await api.propose(replace(call, key=uuid.uuid4().hex), claim_key)
    for _ in range(_MAX_CLAIMS):
        if action.granted:
            return await _still_granted(api, call, action, claim_key, asked)
        if action.waiting and (left := deadline - time.monotonic()) > 0:
            action = await api.wait(action.id, left)
        if action.state != "allowed":
            return require_done(action)
        asked = time.monotonic()
        action = await api.claim(call, action, claim_key)
    raise Unavailable(f"Sayso keeps allowing action {action.id} and refusing its claim.")


async def _still_granted(api: Api, call: Call, action: Action, claim_key: str, asked: float) -> Action:
    """Confirm a grant that was slow to arrive, as on a blocked event loop.

    If its claim has lapsed meanwhile, a person may have said that the call did not happen, so it must not begin.
    """
    while time.monotonic() - asked > min(call.traits.timeout, _FRESH_SECONDS):
        asked = time.monotonic()
        if not await api.holds_claim(action.id, claim_key):
            reason = "It never began: its claim had ended by the time that the program could start it."
            await api.report(action.id, claim_key, Report(False, error=reason))
            raise Failed(replace(action, state="failed", granted=False, reason=reason))
    return action


def require_done(action: Action) -> Action:
    if action.state == "done":
        return action
    stops = {"pending": Pending, "claimed": Unknown, "unknown": Unknown, "failed": Failed}
    raise stops.get(action.state, Rejected)(action)


async def perform(
    api: Api,
    call: Call,
    run: Callable[[dict[str, Any]], Awaitable[Any]],
    wait: float | None,
    judge: Callable[[Any], Report] = lambda value: Report(True, value),
    is_harmless: Callable[[BaseException], bool] = lambda error: False,
) -> Done:
    """`run` gets the approved arguments. A `ToolError`, or one that `is_harmless`, means that nothing happened."""
    claim_key = uuid.uuid4().hex
    action = await clear(api, call, claim_key, wait)
    if not action.granted:
        return Done(action, action.result)
    token = _running.set(action)
    try:
        value = await run(action.args)
    except GeneratorExit:
        raise
    except BaseException as error:
        unknown = call.traits.effect != "read" and not (isinstance(error, ToolError) or is_harmless(error))
        report = Report(False, error=f"{type(error).__name__}: {error}", unknown=unknown)
        await api.report(action.id, claim_key, report, once=not isinstance(error, Exception))
        if unknown and isinstance(error, SaysoError):  # That of a guarded call within it would say that it did not run.
            raise Unknown(replace(action, state="unknown", granted=False, reason=report.error)) from error
        raise
    finally:
        _running.reset(token)
    await api.report(action.id, claim_key, judge(value))
    return Done(action, value)
