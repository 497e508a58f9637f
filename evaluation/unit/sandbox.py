"""One test's installation."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from approvals.policies import files as policy_files
from approvals.policies.rules import Rule
from evaluation.cases import files, shape
from evaluation.sandbox import cast
from evaluation.sandbox.driver import Driver
from evaluation.trials.agents import Recorded
from evaluation.trials.replies import Script, ScriptedModel
from evaluation.trials.stage import open_stage
from evaluation.trials.standins import stand_in
from evaluation.trials.verdict import judge
from evaluation.unit.conversation import Conversation
from runs.control import starting
from runs.engine.catalog import Catalog
from runs.loop.providers import Model
from sayso import Agent, Tool, ToolCall, codec
from sayso.agents import Runnable
from sayso.errors import suggest
from sayso.testing.script import ScriptedCall, ScriptedDecision

Replies = Sequence[Any]


class Sandbox:
    """Its runs share one database, so limits, business keys and breakers carry over from one to the next."""

    def __init__(self) -> None:
        self._requester = cast.assemble()
        self._rules: Sequence[Rule] | None = None

    def policies(self, given: str | Path) -> None:
        """Put policies in force, from YAML text or a file."""
        is_text = isinstance(given, str) and not given.lower().endswith((".yaml", ".yml"))
        self._rules = (
            policy_files.parse(str(given)) if is_text else policy_files.parse(Path(given).read_bytes(), str(given))
        )
        cast.adopt(self._rules)

    def run(
        self,
        agent: Runnable,
        input: Any = None,
        *,
        model: Replies | Mapping[str, Replies] | None = None,
        decisions: Iterable[ScriptedDecision] = (),
        tools: Mapping[str | Tool, Any] | None = None,
        agents: Iterable[Runnable] = (),
        context: dict[str, Any] | None = None,
        labels: dict[str, str] | None = None,
    ) -> Conversation:
        """Runs it until it ends, or waits for a decision that is not in `decisions`."""
        if not isinstance(agent, Runnable):
            raise TypeError(f"{agent!r} is not an agent. Give an Agent(...), or a function with @workflow on it.")
        given = model if isinstance(model, Mapping) else {} if model is None else {agent.name: model}
        scripts = {name: [*map(_reply, [each] if isinstance(each, str) else each)] for name, each in given.items()}
        results = {name if isinstance(name, str) else name.name: result for name, result in (tools or {}).items()}
        catalog, complaints = _Scripted([agent, *agents], scripts, results), list[str]()
        for name in tools or {}:
            if isinstance(name, str) and name not in catalog.tools:  # The real tool would run in its place.
                raise TypeError(f"`tools` names {name!r}, which no agent has. {suggest(name, catalog.tools)}")
        driver = Driver(catalog)
        script = Script(driver, lambda lease: scripts[lease.run.agent], complaints)
        for name in scripts:
            if name not in catalog.models:
                raise TypeError(
                    f"`model` has replies for {name!r}, which has no model. {suggest(name, catalog.models)}"
                )
            catalog.models[name] = [ScriptedModel(catalog.models[name][0].name, script)]
        driver.worker.publish()
        request = starting.Request(agent.name, codec.plain(input), context, labels or {})
        return Conversation(driver, self._requester, request, complaints).decide(*decisions)

    def check(self, cases: str | Path, *agents: Runnable, recorded: bool = True) -> None:
        """Plays case files as `sayso eval` does, and fails the test unless all of them pass."""
        __tracebackhide__ = True
        found = files.read([cases])
        problems = [str(each) for each in found.malformed]
        with open_stage((Recorded if recorded else Catalog)(agents), self._rules) as stage:
            for each in found.cases:
                problems += [f"{each.place}: {problem}" for problem in judge(stage.play(each.case)).problems]
        if problems:
            raise AssertionError("\n".join(problems))


class _Scripted(Recorded):
    def __init__(self, agents: Iterable[Runnable], scripted: Collection[str], results: dict[str, Any]) -> None:
        self._scripted, self._results = scripted, results
        super().__init__(agents)

    def models_of(self, agent: Agent) -> list[Model]:
        return super().models_of(agent)[:1] if agent.name in self._scripted else Catalog.models_of(self, agent)

    def as_called(self, tool: Tool) -> Tool:
        if tool.name not in self._results:
            return tool
        given = self._results[tool.name]

        def invoke(args: dict[str, Any], call: ToolCall) -> Any:
            if isinstance(given, BaseException):
                raise given
            return given(**args) if callable(given) else copy.deepcopy(given)

        return stand_in(tool, invoke, {})


def _reply(given: Any) -> shape.Reply:
    parts = given if isinstance(given, list | tuple) else [given]
    calls = [{"tool": each.tool, "args": codec.plain(each.args)} for each in parts if isinstance(each, ScriptedCall)]
    said = [codec.as_text(codec.decode(codec.encode(each))) for each in parts if not isinstance(each, ScriptedCall)]
    return shape.Reply.model_validate({"say": "\n\n".join(said), "calls": calls})
