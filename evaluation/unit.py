"""The sandbox and the runs that `sayso.testing` gives to a unit test."""

import copy
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from approvals.answering.deciding import Answer
from approvals.answering.granting import GrantRequest
from approvals.gate import BACKENDS
from approvals.models import Approval, ApprovalState
from approvals.policies import files
from approvals.policies.rules import Rule
from approvals.selectors.details import ApprovalDetail, approval_details
from evaluation.cases import shape
from evaluation.cases.files import read
from evaluation.cases.workspaces import checked_files
from evaluation.sandbox import driver
from evaluation.sandbox.driver import MAX_WAITS, Driver
from evaluation.sandbox.workspaces import SavedFiles, StartingFiles, starting_from
from evaluation.scores.conduct import Conduct
from evaluation.scores.trace import Call, TraceReader
from evaluation.trials.stage import open_stage
from evaluation.trials.standins import RecordedCatalog, Script, ScriptedModel, stand_in
from evaluation.trials.verdict import score_trial
from people.roles import Actor
from runs import starting
from runs.control import operating, undoing
from runs.engine.catalog import Catalog
from runs.files import intake
from runs.llm.providers import Model
from runs.models import Run
from sayso import Agent, Tool, ToolCall, codec
from sayso.agents import Runnable
from sayso.builtin_tools import signal_key
from sayso.exceptions import suggest
from sayso.files import File
from sayso.options import UNDO_SUFFIX
from sayso.testing.script import ScriptedCall, ScriptedDecision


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
    problems: dict[str, str]
    """For a question that is asked again: what its type's validators found wrong with the last answer, by place."""

    @classmethod
    def of(cls, detail: ApprovalDetail) -> Self:
        row, shown = detail.approval, detail.shown
        problems = shown["refused"]["problems"] if "refused" in shown else {}
        return cls(
            row.id, row.kind, row.tool, shown["args"], detail.title, row.policy, row.group_list, row.quorum, problems
        )


class Conversation:
    """A run in a test: what it has done so far, and the ways to take it further."""

    def __init__(
        self,
        driver: Driver,
        requester: Actor,
        request: starting.RunRequest,
        complaints: list[str],
        signals: Mapping[str | int, Any],
        starting_files: StartingFiles,
        stops: Mapping[str, str],
    ) -> None:
        self._starting_files, self._stops = starting_files, dict(stops)
        self._unsent = {signal_key(key): data for key, data in signals.items()}
        self._driver, self._requester, self._request, self._complaints = driver, requester, request, complaints
        self._turns = [starting.start(requester, request).id]
        self._go_on()

    def decide(self, *decisions: ScriptedDecision) -> Self:
        """Give each decision to the oldest approval that waits, as many times as its policy wants."""
        __tracebackhide__ = True
        for each in decisions:
            if not self.pending:
                raise AssertionError(f"Nothing waits for the decision {each.decision!r}: {self!r}")
            args = self.pending[0].args | codec.plain(each.changes) if each.decision == "edit" else None
            approval = Approval.objects.get(id=self.pending[0].id)
            grant = None if each.grant is None else GrantRequest(**each.grant)
            driver.answer(approval, Answer(each.decision, each.reason, args, each.result, each.answer, grant=grant))
            self._go_on()
        return self

    def reply(self, input: Any, *, files: Iterable[File | str | Path] = (), if_waiting: str = "queue") -> Self:
        """Send the next turn of the conversation. With `if_waiting="interrupt"`, it ends a turn that still waits."""
        request = replace(
            self._request,
            input=codec.plain(input),
            continues=self._turns[-1],
            files=_read(files),
            if_waiting=if_waiting,
        )
        self._turns.append(starting.start(self._requester, request, backends=BACKENDS).id)
        return self._go_on()

    def cancel(self) -> Self:
        """Cancel the latest turn, as its requester."""
        operating.cancel(self._requester, self._turns[-1], BACKENDS)
        return self._go_on()

    def undo(self, steps: Sequence[int | str] | None = None) -> Self:
        """Undo the latest turn's writes as an operator, and return the run that does so."""
        undo = copy.copy(self)
        undo._turns = [undoing.undo(driver.operator(), self._turns[-1], steps).id]
        return undo._go_on()

    def signal(self, key: str | int, data: Any = None, *, agent: Runnable | str = "", group: str | None = None) -> Self:
        """Send a signal as the requester or a member of `group`, by default to the agent that waits for the key."""
        waiting = [run.agent for run, began in driver.signal_waits() if began.data["key"] == signal_key(key)]
        name = (agent if isinstance(agent, str) else agent.name) or [*waiting, self._request.agent][0]
        driver.send_signal(name, key, codec.plain(data), group)
        return self._go_on()

    def wait(self, seconds: float) -> Self:
        """Let time pass, so that approvals escalate and expire, and waits for signals time out."""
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
    def workspace(self) -> SavedFiles:
        """The workspace's files as they stand, by path."""
        if not (saved := SavedFiles(list(Run.objects.filter(id__in=self._turns).order_by("id")))).exists:
            raise AssertionError(f"The run has no workspace: {self!r}")
        return saved

    @property
    def changed(self) -> list[str]:
        """The paths of the files that were added, changed or removed since the conversation began."""
        return self.workspace.changed

    @property
    def scores(self) -> dict[str, float]:
        return {name: score.value for name, score in Conduct(self.trace).scores().items()}

    def __repr__(self) -> str:
        calls = ", ".join(f"{call} {call.state}" for call in self.calls)
        return f"<{self.state} run of {self._request.agent}: [{calls}] {self.error or repr(self.output)}>"

    def _go_on(self) -> Self:
        """Run until the conversation ends, or needs a person or a signal.

        Sleeps, delays and backoffs take no time. The clock stands while a person or a signal is wanted.
        """
        __tracebackhide__ = True
        waiting = Approval.objects.filter(state=ApprovalState.PENDING, run__conversation=self._turns[0])
        for _ in range(MAX_WAITS):
            with starting_from(self._driver.worker.catalog, self._starting_files):
                self._driver.work()
            own = [(run, began) for run, began in driver.signal_waits() if run.conversation == self._turns[0]]
            waits = [(began.data["key"], run) for run, began in own]
            self.waiting_for = [key for key, _ in waits]
            if scripted := {key: run.agent for key, run in waits if key in self._unsent}:
                for key, agent in scripted.items():
                    driver.send_signal(agent, key, codec.plain(self._unsent.pop(key)), None)
                continue
            if self._stop_delayed():
                continue
            if waiting.exists() or waits or not (timer := self._driver.next_timer()):
                break
            self._driver.wait_until(timer)
        self.trace = TraceReader().trace(Run.objects.filter(id__in=self._turns).order_by("id"))
        self.pending = [Pending.of(each) for each in approval_details(waiting.select_related("run").order_by("id"))]
        if self._complaints:
            raise AssertionError(f"{self._complaints[0]} Add a reply to `model`. {self!r}")
        return self

    def _stop_delayed(self) -> bool:
        """Stop the first delayed call of a tool in `stops`, and return whether there was one."""
        for each in driver.delayed_calls() if self._stops else []:
            if each.call.run.conversation == self._turns[0] and each.call.tool in self._stops:
                driver.stop(each.call, self._stops.pop(each.call.tool))
                return True
        return False


Replies = Sequence[Any]


class Sandbox:
    """One test's installation.

    Its runs share one database, so limits, business keys and breakers carry over from one to the next.
    """

    def __init__(self) -> None:
        self._requester = driver.create_users()
        self._rules: Sequence[Rule] | None = None

    def policies(self, given: str | Path) -> None:
        """Put policies in force, from YAML text or a file."""
        is_text = isinstance(given, str) and not given.lower().endswith((".yaml", ".yml"))
        self._rules = files.parse(str(given)) if is_text else files.parse(Path(given).read_bytes(), str(given))
        driver.set_policies(self._rules)

    def run(
        self,
        agent: Runnable,
        input: Any = None,
        *,
        model: Replies | Mapping[str, Replies] | None = None,
        decisions: Iterable[ScriptedDecision] = (),
        signals: Mapping[str | int, Any] | None = None,
        stops: Mapping[str | Tool, str] | None = None,
        tools: Mapping[str | Tool, Any] | None = None,
        agents: Iterable[Runnable] = (),
        context: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
        files: Iterable[File | str | Path] = (),
        workspace: Mapping[str, Any] | str | Path | None = None,
    ) -> Conversation:
        """Run an agent until it ends, or waits for something that is not in `decisions` or `signals`."""
        if not isinstance(agent, Runnable):
            raise TypeError(f"{agent!r} is not an agent. Give an Agent(...), or a function with @workflow on it.")
        given = model if isinstance(model, Mapping) else {} if model is None else {agent.name: model}
        scripts = {name: [*map(_reply, [each] if isinstance(each, str) else each)] for name, each in given.items()}
        results = {name if isinstance(name, str) else name.name: result for name, result in (tools or {}).items()}
        catalog, complaints = _Scripted([agent, *agents], scripts, results), list[str]()
        for name in tools or {}:
            if isinstance(name, str) and name not in catalog.tools:  # The real tool would run in its place.
                raise TypeError(f"`tools` names {name!r}, which no agent has. {suggest(name, catalog.tools)}")
        stopped = {name if isinstance(name, str) else name.name: reason for name, reason in (stops or {}).items()}
        for name in stopped.keys() - catalog.tools.keys():
            raise TypeError(f"`stops` names {name!r}, which no agent has. {suggest(name, catalog.tools)}")
        driver = Driver(catalog)
        script = Script(driver, lambda lease: scripts[lease.run.agent], complaints)
        for name in scripts:
            if name not in catalog.models:
                raise TypeError(
                    f"`model` has replies for {name!r}, which has no model. {suggest(name, catalog.models)}"
                )
            catalog.models[name] = [ScriptedModel(catalog.models[name][0].name, script)]
        driver.worker.publish()
        request = starting.RunRequest(agent.name, codec.plain(input), context, labels or {}, files=_read(files))
        conversation = Conversation(
            driver, self._requester, request, complaints, signals or {}, _starting(workspace), stopped
        )
        return conversation.decide(*decisions)

    def check(self, cases: str | Path, *agents: Runnable, recorded: bool = True) -> None:
        """Play case files as `sayso eval` does, and fail the test unless all of them pass."""
        __tracebackhide__ = True
        found = read([cases])
        problems = [str(each) for each in found.malformed]
        with open_stage((RecordedCatalog if recorded else Catalog)(agents), self._rules) as stage:
            for each in found.cases:
                problems += [f"{each.place}: {problem}" for problem in score_trial(stage.play(each.case)).problems]
        if problems:
            raise AssertionError("\n".join(problems))


class _Scripted(RecordedCatalog):
    def __init__(self, agents: Iterable[Runnable], scripted: Collection[str], results: dict[str, Any]) -> None:
        self._scripted, self._results = scripted, results
        super().__init__(agents)

    def models_of(self, agent: Agent) -> list[Model]:
        return super().models_of(agent)[:1] if agent.name in self._scripted else Catalog.models_of(self, agent)

    def as_called(self, tool: Tool) -> Tool:
        # The real undo must not reverse what only a stand-in did.
        if self._results.keys().isdisjoint([tool.name, tool.name.removesuffix(UNDO_SUFFIX)]):
            return tool
        given = self._results.get(tool.name)

        def invoke(args: dict[str, Any], call: ToolCall) -> Any:
            if isinstance(given, BaseException):
                raise given
            if not callable(given):
                return copy.deepcopy(given)
            return given(**args, **({"call": call} if "call" not in args and _takes_call(given) else {}))

        return stand_in(tool, invoke, {})


def _takes_call(function: Callable[..., Any]) -> bool:
    try:
        return "call" in inspect.signature(function).parameters
    except ValueError:  # A built-in such as dict has no signature.
        return False


def _starting(workspace: Mapping[str, Any] | str | Path | None) -> StartingFiles:
    if isinstance(workspace, str | Path):
        if not Path(workspace).is_dir():
            raise ValueError(f"`workspace` takes a folder or a dict of files, and there is no folder {workspace}.")
        return Path(workspace).absolute()
    return None if workspace is None else checked_files(workspace)


def _read(files: Iterable[File | str | Path]) -> list[File]:
    return [each if isinstance(each, File) else intake.read(each) for each in files]


def _reply(given: Any) -> shape.RecordedReply:
    parts = given if isinstance(given, list | tuple) else [given]
    calls = [{"tool": each.tool, "args": codec.plain(each.args)} for each in parts if isinstance(each, ScriptedCall)]
    said = [codec.as_text(codec.decode(codec.encode(each))) for each in parts if not isinstance(each, ScriptedCall)]
    return shape.RecordedReply.model_validate({"say": "\n\n".join(said), "calls": calls})
