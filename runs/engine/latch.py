"""Keeps a suspended workflow suspended, whatever its `except` and `finally` blocks try."""

from types import TracebackType

from runs.engine import isolation, unwinding
from runs.engine.lease import Suspended
from sayso.context import inside_users_code, inside_workflow
from sayso.errors import DefinitionError

# More uses of a suspended context than `finally` blocks account for.
_STUBBORN = 5


class Latch:
    """Surrounds each use of the engine by a workflow. Once the engine has raised anything, all raise `Suspended`."""

    def __init__(self) -> None:
        self.caught: BaseException | None = None
        self._ignored = 0

    def check(self) -> None:
        if self.caught:
            self._ignored += 1
            if self._ignored >= _STUBBORN:
                unwinding.break_out()
            raise Suspended
        if not inside_workflow.get():
            raise DefinitionError("ctx can be used only by its own workflow, on that workflow's thread.")

    def __enter__(self) -> None:
        self.check()
        isolation.refuse_transaction()
        inside_users_code.set(False)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        inside_users_code.set(True)
        if error is not None:
            self.caught = error
            raise Suspended from None
