"""What a workflow can ask of the engine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload
from uuid import UUID

if TYPE_CHECKING:
    from sayso.agents import Runnable
    from sayso.builtin_tools import Outcome
    from sayso.files import File
    from sayso.tools import Tool

inside_workflow: ContextVar[bool] = ContextVar("inside_workflow", default=False)
inside_users_code: ContextVar[bool] = ContextVar("inside_users_code", default=False)
"""While it is set, the engine refuses to let Django reach Sayso's database."""

Result = TypeVar("Result")


def call_users_code(function: Callable[..., Result], /, *arguments: Any) -> Result:
    """Call a function of the user's, or one that leads to theirs, with `inside_users_code` set."""
    entered = inside_users_code.set(True)
    try:
        return function(*arguments)
    finally:
        inside_users_code.reset(entered)


class Context(Protocol):
    """A workflow's first argument.

    A workflow runs again from its top whenever its run resumes, and finished steps answer from the journal.
    So whatever touches the world, the clock or chance must go through here.
    """

    @property
    def context(self) -> dict[str, Any]:
        """What the run's caller vouches for."""

    @property
    def files(self) -> "list[File]":
        """The files that came with the request. A file's bytes are loaded only when its `data` is read."""

    def call(self, tool: "Tool", /, **args: Any) -> Any:
        """Run a tool as one step and return its result. Raises `Rejected` or `ToolError`."""

    def call_all(self, tool: "Tool", items: Iterable[Mapping[str, Any]], /) -> list[Any]:
        """Propose a call for each dict of arguments, so that people review them together, and return all the results.

        They are in the order of `items`, with a `Rejected` or a `ToolError` in place of each call that gave none.
        """

    def delegate(self, agent: "Runnable | str", input: Any) -> Any:
        """Run another agent as a child, and return its output. Raises `ChildFailed`."""

    def map(self, agent: "Runnable | str", inputs: Iterable[Any], concurrency: int = 10) -> "list[Outcome]":
        """Run a child for each input, and return once all have ended. One that waits takes up none of `concurrency`."""

    def undo(self, steps: Sequence[int | str] | None = None) -> dict[str, list[dict[str, str]]]:
        """Undo the writes that this run and its children have made so far, or those of `steps`, the newest first.

        It returns `{"undone": [...], "kept": [...]}`, with the `step` and `tool` of each write. It raises `ChildFailed`
        at the first undo that is refused or fails, and leaves the older writes alone.
        """

    def plan(self, steps: Sequence[str | tuple[str, str]]) -> None:
        """Set the plan that approvers and operators see: texts, or `(text, status)` with `todo`, `doing` or `done`."""

    def note(self, name: str, value: Any) -> None:
        """Keep a value on the run's scratchpad, as text."""

    @overload
    def ask(
        self,
        question: str,
        choices: Sequence[str] | None = None,
        to: str | Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> str: ...
    @overload
    def ask(
        self,
        question: str,
        *,
        answer: type[Result],
        to: str | Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> Result: ...
    @overload
    def ask(
        self, question: str, *, answer: Any, to: str | Sequence[str] | None = None, timeout: float | None = None
    ) -> Any: ...
    def ask(
        self,
        question: str,
        choices: Sequence[str] | None = None,
        to: str | Sequence[str] | None = None,
        timeout: float | None = None,
        *,
        answer: Any = str,
    ) -> Any:
        """Ask any approver, or those in the groups `to`. Raises `Rejected` after `timeout`, by default 72 hours.

        With a type as `answer`, they fill in a form that is made from it, and this returns a valid value of that type.
        """

    def sleep(self, seconds: float) -> None:
        """Wait as one step, through restarts and without holding a worker."""

    def patched(self, name: str) -> bool:
        """Return False while replaying steps that were taken before this call was added, and otherwise True."""

    def wait_for(
        self, key: str | int | UUID, timeout: float, senders: str | Sequence[str] | None = None, since: float = 0
    ) -> Any:
        """Return the data of the next signal with this key, or raise `TimedOut` after `timeout` seconds.

        It hears what the requester, an operator or the groups `senders` have sent since the conversation began, or
        `since` seconds before that.
        """

    def now(self) -> datetime:
        """When the latest step ended, or the run began, in UTC. It is the same on every replay."""
