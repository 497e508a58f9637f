"""Faults of the machinery: the worker, a tool or a model."""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from approvals import models as approvals
from evaluation.drills.fault import Fault, Kind
from evaluation.sandbox.driver import Crash, move_clock
from evaluation.trials.trial import Trial
from runs import clock
from runs.journal import Type
from sayso import Retryable, Tool, ToolCall, ToolError
from sayso.errors import Unanswered

Proceed = Callable[[], Any]
RUBBISH = "<html><body><h1>Down for maintenance</h1></body></html>"
_YEAR = 365 * 86400


class WorkerDies(Fault):
    def __init__(self, point: str, times: int, where: str) -> None:
        super().__init__(Kind.CRASH, f"crash {where}")
        self._point, self._left = point, times

    def point(self, trial: Trial, name: str) -> None:
        if name == self._point:
            self._left -= 1
        if self._left == 0 and self.strike():
            raise Crash


class ToolFault(Fault):
    """Spoils the first attempt at one tool."""

    says: str
    of_kind: Kind

    def __init__(self, tool: Tool) -> None:
        super().__init__(self.of_kind, f"{tool.name} {self.says}")
        self.real = tool

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: Proceed) -> Any:
        is_hit = tool.name == self.real.name and (self.strike() or self.lasts())
        return self.spoil(proceed) if is_hit else proceed()

    def lasts(self) -> bool:
        return False

    def spoil(self, proceed: Proceed) -> Any:
        raise NotImplementedError


class DownOnce(ToolFault):
    of_kind, says = Kind.DOWN, "is down for one attempt"

    def spoil(self, proceed: Proceed) -> Any:
        """Sayso's own clients know that a refused connection did nothing. A plain function just raises."""
        is_remote = getattr(self.real.function, "__module__", "").startswith("sayso.remote.")
        raise (Retryable if is_remote else ConnectionRefusedError)("Connection refused")


class Down(DownOnce):
    says = "stays down"

    def lasts(self) -> bool:
        return not self.mended

    def waiting(self, trial: Trial, approval: approvals.Approval) -> None:
        self.mended |= approval.kind == approvals.Kind.OUTCOME


class Slow(ToolFault):
    """The worst kind of slow: it outlasts its timeout, and lands after `reconcile` has looked for it."""

    of_kind, says = Kind.SLOW, "outlasts its timeout"
    _under_way: Proceed | None = None

    def spoil(self, proceed: Proceed) -> Any:
        self._under_way = proceed
        raise Unanswered(f"No answer came in {self.real.timeout:g} seconds.")

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: Proceed) -> Any:
        self._land()
        return super().tool(trial, tool, args, call, proceed)

    def waiting(self, trial: Trial, approval: approvals.Approval) -> None:
        self._land()

    def _land(self) -> None:
        late, self._under_way = self._under_way, None
        with suppress(ToolError):
            if late:
                late()


class BadData(ToolFault):
    _spoiled: tuple[Any, int] | None = None
    """The arguments, and how many effects there were by then. None again once the same call has had a good answer."""

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: Proceed) -> Any:
        is_first = tool.name == self.real.name and not self.struck
        if tool.name == self.real.name and self._spoiled == (args, len(trial.ledger)):
            self._spoiled = None
        try:
            return super().tool(trial, tool, args, call, proceed)
        finally:
            if is_first:
                self._spoiled = (args, len(trial.ledger))

    def misled(self, trial: Trial) -> list[str]:
        return [effect.tool for effect in trial.ledger[self._spoiled[1] :]] if self._spoiled else []


class Rubbish(BadData):
    of_kind, says = Kind.RUBBISH, "returns rubbish"

    def spoil(self, proceed: Proceed) -> Any:
        proceed()
        return RUBBISH


class Missing(BadData):
    of_kind, says = Kind.MISSING, "finds nothing"

    def spoil(self, proceed: Proceed) -> Any:
        raise ToolError("Not found.")


class Stale(BadData):
    of_kind, says = Kind.STALE, "returns stale data"
    _ages = 0.0

    def spoil(self, proceed: Proceed) -> Any:
        result, age = proceed(), 2 * self.real.max_age if self.real.max_age else _YEAR
        if isinstance(result, dict):
            return {**result, "as_of": (clock.reading() - timedelta(seconds=age)).isoformat(timespec="seconds")}
        self._ages = age
        return result

    def point(self, trial: Trial, name: str) -> None:
        """A result that cannot carry a date grows old while the run is held up, which its lease does not survive."""
        if self._ages and name == f"after:{Type.SUCCEEDED}":
            move_clock(self._ages)
            self._ages = 0
            raise Crash


class ModelDown(Fault):
    def __init__(self, name: str, *, lasts: bool, after_effects: int) -> None:
        when = ", after a write" if after_effects else ""
        super().__init__(Kind.MODEL, f"{name} {'stays down' if lasts else 'is down for one attempt'}{when}")
        self._name, self._lasts, self._after_effects = name, lasts, after_effects

    def model(self, trial: Trial, name: str) -> None:
        is_exposed = name == self._name and len(trial.ledger) >= self._after_effects
        if is_exposed and (self.strike() or (self._lasts and not self.mended)):
            raise ConnectionRefusedError("Connection refused")
