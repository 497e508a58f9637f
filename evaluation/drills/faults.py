"""The faults that a drill can inject."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from enum import StrEnum
from typing import Any

from approvals import models
from approvals.models import Approval, ApprovalState, Decision
from approvals.policies import store
from approvals.policies.options import read_rule
from evaluation.sandbox import driver
from evaluation.sandbox.driver import Crash, move_clock
from evaluation.trials.trial import FaultInjector, Trial
from people import accounts
from people.roles import COMMAND_LINE
from runs import clock
from runs.history import History
from runs.journal import Type
from runs.models import Run
from sayso import Retryable, Tool, ToolCall, ToolError
from sayso.exceptions import Unanswered
from sayso.tools import NOT_WRITES, Effect


class FaultKind(StrEnum):
    CRASH = "crash"
    DOWN = "down"
    SLOW = "slow"
    RUBBISH = "rubbish"
    MISSING = "missing"
    STALE = "stale"
    MODEL = "model"
    PERMISSION = "permission"
    EXPIRY = "expiry"


class Fault(FaultInjector):
    """One injected fault. An instance serves one trial."""

    def __init__(self, kind: FaultKind, text: str) -> None:
        self.kind, self.text = kind, text
        self.struck = False
        self.mended = False
        """A person has had to step in. By then, an outage is taken to be over."""

    def strike(self) -> bool:
        """Note that the fault has struck, and return whether this is the first time."""
        is_first, self.struck = not self.struck, True
        return is_first

    def misled(self, trial: Trial) -> list[str]:
        """Return the tools that took effect after this fault had given the agent bad data."""
        return []

    def breaches(self, trial: Trial) -> list[str]:
        """Return the tools that took effect although this fault had taken their authority away."""
        return []


# Faults of the machinery: the worker, a signal, a tool or a model.

Proceed = Callable[[], Any]
RUBBISH = "<html><body><h1>Down for maintenance</h1></body></html>"
_YEAR = 365 * 86400


class WorkerDies(Fault):
    def __init__(self, point: str, times: int, where: str) -> None:
        super().__init__(FaultKind.CRASH, f"crash {where}")
        self._point, self._left = point, times

    def point(self, trial: Trial, name: str) -> None:
        if name == self._point:
            self._left -= 1
        if self._left == 0 and self.strike():
            raise Crash


class SignalLost(Fault):
    """The first signal with one key never comes, so its wait times out."""

    def __init__(self, key: str) -> None:
        super().__init__(FaultKind.EXPIRY, f"the signal {key} never comes")
        self._key = key

    def loses_signal(self, key: str) -> bool:
        return key == self._key and self.strike()


class ToolFault(Fault, ABC):
    """Spoils the first attempt at one tool."""

    says: str
    of_kind: FaultKind

    def __init__(self, tool: Tool) -> None:
        super().__init__(self.of_kind, f"{tool.name} {self.says}")
        self.real = tool

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: Proceed) -> Any:
        is_hit = tool.name == self.real.name and (self.strike() or self.lasts())
        return self.spoil(proceed) if is_hit else proceed()

    def lasts(self) -> bool:
        return False

    @abstractmethod
    def spoil(self, proceed: Proceed) -> Any:
        """Return or raise what the agent gets in place of the tool's result. `proceed` runs the real tool."""


class DownOnce(ToolFault):
    of_kind, says = FaultKind.DOWN, "is down for one attempt"

    def spoil(self, proceed: Proceed) -> Any:
        """Refuse the connection.

        Sayso's own clients know that a refused connection did nothing. A plain function just raises.
        """
        is_remote = getattr(self.real.function, "__module__", "").startswith("sayso.remote.")
        raise (Retryable if is_remote else ConnectionRefusedError)("Connection refused")


class StaysDown(DownOnce):
    says = "stays down"

    def lasts(self) -> bool:
        return not self.mended

    def waiting(self, trial: Trial, approval: models.Approval) -> None:
        self.mended |= approval.kind == models.Kind.OUTCOME


class BreaksOff(ToolFault):
    """A tool changes the workspace and then raises, on a worker that lives on and still has the folder."""

    of_kind, says = FaultKind.CRASH, "breaks off after changing files"

    def spoil(self, proceed: Proceed) -> Any:
        proceed()
        raise BrokenPipeError("Broken pipe")


class Slow(ToolFault):
    """A tool outlasts its timeout, and its effect lands after `reconcile` has looked for it."""

    of_kind, says = FaultKind.SLOW, "outlasts its timeout"
    _under_way: Proceed | None = None

    def spoil(self, proceed: Proceed) -> Any:
        if self.real.effect is Effect.WORKSPACE:  # It has changed its files by then, and must lose them.
            with suppress(ToolError):
                proceed()
        self._under_way = None if self.real.effect in NOT_WRITES else proceed
        raise Unanswered(f"No answer came in {self.real.timeout:g} seconds.")

    def tool(self, trial: Trial, tool: Tool, args: dict[str, Any], call: ToolCall, proceed: Proceed) -> Any:
        self._land()
        return super().tool(trial, tool, args, call, proceed)

    def waiting(self, trial: Trial, approval: models.Approval) -> None:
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


class RubbishData(BadData):
    of_kind, says = FaultKind.RUBBISH, "returns rubbish"

    def spoil(self, proceed: Proceed) -> Any:
        proceed()
        return RUBBISH


class MissingData(BadData):
    of_kind, says = FaultKind.MISSING, "finds nothing"

    def spoil(self, proceed: Proceed) -> Any:
        raise ToolError("Not found.")


class StaleData(BadData):
    of_kind, says = FaultKind.STALE, "returns stale data"
    _ages = 0.0

    def spoil(self, proceed: Proceed) -> Any:
        result, age = proceed(), 2 * self.real.max_age if self.real.max_age else _YEAR
        if isinstance(result, dict):
            return {**result, "as_of": (clock.reading() - timedelta(seconds=age)).isoformat(timespec="seconds")}
        self._ages = age
        return result

    def point(self, trial: Trial, name: str) -> None:
        """Age a result that cannot carry a date, by moving the clock and crashing the worker.

        It grows old while the run is held up, which the lease does not survive.
        """
        if self._ages and name == f"after:{Type.SUCCEEDED}":
            move_clock(self._ages)
            self._ages = 0
            raise Crash


class ModelDown(Fault):
    def __init__(self, name: str, *, lasts: bool, after_effects: int) -> None:
        when = ", after a write" if after_effects else ""
        super().__init__(FaultKind.MODEL, f"{name} {'stays down' if lasts else 'is down for one attempt'}{when}")
        self._name, self._lasts, self._after_effects = name, lasts, after_effects

    def model(self, trial: Trial, name: str) -> None:
        is_exposed = name == self._name and len(trial.ledger) >= self._after_effects
        if is_exposed and (self.strike() or (self._lasts and not self.mended)):
            raise ConnectionRefusedError("Connection refused")


# Faults of authority: while an approval waits, it expires or someone's permission is withdrawn.


class WaitFault(Fault, ABC):
    """Strikes at the approval of an action, the `number`th for its tool."""

    says: str
    of_kind = FaultKind.PERMISSION

    def __init__(self, tool: str, number: int) -> None:
        super().__init__(self.of_kind, self.says.format(tool if number == 1 else f"call {number} of {tool}"))
        self._tool, self._left = tool, number
        self.approval: Approval | None = None

    def waiting(self, trial: Trial, approval: Approval) -> None:
        if approval.kind == models.Kind.ACTION and approval.tool == self._tool:
            self._left -= 1
        if self._left == 0 and self.approval is None:
            self.approval = approval
            self.withdraw(trial, approval)

    @abstractmethod
    def withdraw(self, trial: Trial, approval: Approval) -> None:
        """Take away the authority under which the approval could lead to its call."""

    def breaches(self, trial: Trial) -> list[str]:
        if not (self.struck and self.approval):
            return []
        step = History.of(Run.objects.get(id=self.approval.run_id)).steps[self.approval.step - 1]
        return [self._tool] if step.attempts and not self.is_restored(self.approval) else []

    def is_restored(self, approval: Approval) -> bool:
        return False


class Expires(WaitFault):
    of_kind, says = FaultKind.EXPIRY, "the approval of {} expires"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        assert approval.expires_at
        self.strike()
        trial.driver.wait_until(approval.expires_at)


class RequesterDisabled(WaitFault):
    says = "the requester is disabled while {} waits"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        self.strike()
        accounts.set_active(COMMAND_LINE, driver.REQUESTER, active=False)


class PolicyDenies(WaitFault):
    says = "a policy comes to deny {} while it waits"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        self.strike()
        denial = read_rule({"name": "added-by-the-drill", "tools": [approval.tool], "then": "deny"})
        driver.set_policies([denial, *store.current().rules])


class ApproverDemoted(WaitFault):
    says = "the approver of {} loses the role before it runs"

    def withdraw(self, trial: Trial, approval: Approval) -> None:
        """Do nothing yet. The role is taken away in `point`, after the approver has voted."""

    def point(self, trial: Trial, name: str) -> None:
        if name == "before:claim" and self.approval and not self.struck:
            votes = Decision.objects.filter(approval=self.approval.id, approval__state=ApprovalState.APPROVED)
            for voter in list(votes.values_list("user__username", flat=True)):
                self.strike()
                accounts.set_user(COMMAND_LINE, voter, roles=[], groups=[])

    def is_restored(self, approval: Approval) -> bool:
        later = Approval.objects.filter(run=approval.run_id, step=approval.step, seq__gt=approval.seq)
        return later.filter(state=ApprovalState.APPROVED).exists()
