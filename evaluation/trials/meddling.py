"""The places at which a drill can interfere with a trial."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from approvals.models import Approval
from sayso import Tool, ToolCall

if TYPE_CHECKING:
    from evaluation.trials.trial import Trial


class Meddler:
    """This one lets everything be. Override what should go wrong."""

    def tool(self, trial: "Trial", tool: Tool, args: dict[str, Any], call: ToolCall, proceed: Callable[[], Any]) -> Any:
        """Makes one attempt, on the tool's own thread. `proceed` has the effect and gives the recorded result.

        To be slow, shorten `timeout` and call `trial.hang()`, before or after `proceed`.
        """
        return proceed()

    def timeout(self, tool: Tool) -> float:
        """In real seconds. A stand-in answers at once, and a busy machine must not make it seem slow."""
        return max(tool.timeout, 30)

    def model(self, trial: "Trial", name: str) -> None:
        """Comes before each request to a model. What it raises, the provider is taken to have raised."""

    def point(self, trial: "Trial", name: str) -> None:
        """Comes at each of the worker's `runs.faults` points. Raise `sandbox.driver.Crash` to die there."""

    def waiting(self, trial: "Trial", approval: Approval) -> None:
        """Comes once for each approval, before the case answers it. `trial.driver.wait` moves the clock."""
