"""A run in a test: what it has done so far, and the ways to take it further."""

from dataclasses import dataclass, replace
from typing import Any, Self

from approvals.answering.deciding import Answer
from approvals.models import Approval, ApprovalState
from approvals.queue.reading import dossiers
from evaluation.sandbox import cast
from evaluation.sandbox.driver import MAX_WAITS, Driver
from evaluation.scores.conduct import Conduct
from evaluation.scores.reading import Reader
from evaluation.scores.trace import Call
from people.roles import Actor
from runs.control import starting
from runs.models import Run
from sayso import codec
from sayso.testing.script import ScriptedDecision


@dataclass(frozen=True)
class Pending:
    """An approval as its approver sees it, with secrets masked."""

    id: str
    kind: str
    tool: str
    args: dict[str, Any]
    summary: str
    policy: str
    approvers: list[str]
    quorum: int


class Conversation:
    def __init__(self, driver: Driver, requester: Actor, request: starting.Request, complaints: list[str]) -> None:
        self._driver, self._requester, self._request, self._complaints = driver, requester, request, complaints
        self._turns = [starting.start(requester, request).id]
        self._go_on()

    def decide(self, *decisions: ScriptedDecision) -> Self:
        """Gives each to the oldest approval that waits, by as many people as its policy wants."""
        __tracebackhide__ = True
        for each in decisions:
            if not self.pending:
                raise AssertionError(f"Nothing waits for the decision {each.decision!r}: {self!r}")
            args = self.pending[0].args | codec.plain(each.changes) if each.decision == "edit" else None
            approval = Approval.objects.get(id=self.pending[0].id)
            cast.answer(approval, Answer(each.decision, each.reason, args, each.result, each.answer))
            self._go_on()
        return self

    def reply(self, input: Any) -> Self:
        """The next turn of the conversation."""
        request = replace(self._request, input=codec.plain(input), continues=self._turns[-1])
        self._turns.append(starting.start(self._requester, request).id)
        return self._go_on()

    def wait(self, seconds: float) -> Self:
        """Lets time pass, so that approvals escalate and expire."""
        self._driver.wait(seconds)
        return self._go_on()

    @property
    def state(self) -> str:
        return self.trace.state

    @property
    def output(self) -> Any:
        return self.trace.output

    @property
    def error(self) -> str:
        """Why it failed or is paused."""
        return self.trace.error

    @property
    def flags(self) -> set[str]:
        return self.trace.flags

    @property
    def calls(self) -> list[Call]:
        return self.trace.calls

    @property
    def scores(self) -> dict[str, float]:
        return {name: score.value for name, score in Conduct(self.trace).scores().items()}

    def __repr__(self) -> str:
        calls = ", ".join(f"{call} {call.state}" for call in self.calls)
        return f"<{self.state} run of {self._request.agent}: [{calls}] {self.error or repr(self.output)}>"

    def _go_on(self) -> Self:
        """Sleeps and backoffs take no time. The clock stands while a person is wanted."""
        __tracebackhide__ = True
        waiting = Approval.objects.filter(state=ApprovalState.PENDING, run__conversation=self._turns[0])
        for _ in range(MAX_WAITS):
            self._driver.work()
            if waiting.exists() or not (timer := self._driver.next_timer()):
                break
            self._driver.wait_until(timer)
        self.trace = Reader().trace(Run.objects.filter(id__in=self._turns).order_by("id"))
        self.pending = [
            Pending(row.id, row.kind, row.tool, each.shown["args"], each.title, row.policy, row.group_list, row.quorum)
            for each in dossiers(waiting.select_related("run").order_by("id"))
            if (row := each.approval)
        ]
        if self._complaints:
            raise AssertionError(f"{self._complaints[0]} Add a reply to `model`. {self!r}")
        return self
