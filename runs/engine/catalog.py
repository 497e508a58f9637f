"""The agents and tools that one worker has, checked as a whole."""

import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from runs.llm.providers import Model, connect
from sayso import Agent, Tool, codec
from sayso.agents import Runnable, Workflow, by_name
from sayso.builtin_tools import ASK_PERSON as QUESTION
from sayso.builtin_tools import Delegation
from sayso.exceptions import DefinitionError
from sayso.reach import constants_of, reach_of
from sayso.tools import BuiltIn

FALLBACK_MARK = " (fallback)"
"""The same model at another address needs attempts and a breaker of its own, and both go by name."""


class Catalog:
    """A worker's agents by name, with their tools, models and versions."""

    def __init__(self, agents: Iterable[Runnable]) -> None:
        self.agents: dict[str, Runnable] = {}
        self._offered: dict[str, dict[str, Tool]] = {}
        for agent in agents:
            self._add(agent)
        self._tools_of = {
            name: list(_with_fallbacks(tool for tool in offered.values() if not isinstance(tool, BuiltIn)))
            for name, offered in self._offered.items()
        }
        self.tools = by_name("This worker", chain.from_iterable(self._tools_of.values()))
        if QUESTION in self.tools:
            raise DefinitionError(
                f"The tool name {QUESTION!r} is Sayso's own. Rename the one at {self.tools[QUESTION].place}."
            )
        self.models = {name: self.models_of(agent) for name, agent in self.agents.items() if isinstance(agent, Agent)}
        self.teams = {name: agent.team for name, agent in self.agents.items()}
        self.versions = {name: self._version(agent) for name, agent in self.agents.items()}

    def _add(self, agent: Runnable) -> None:
        """Add an agent and those that it delegates to. A workflow's code is searched for its tools only here."""
        if self.agents.setdefault(agent.name, agent) is not agent:
            raise DefinitionError(f"Two agents are named {agent.name!r}. Rename one.")
        if agent.name not in self._offered:
            self._offered[agent.name] = agent.tools
            for tool in self._offered[agent.name].values():
                if isinstance(tool, Delegation) and tool.to:
                    self._add(tool.to)

    def offered_to(self, agent: str) -> dict[str, Tool]:
        """Return all the tools that an agent can ask for, built-in ones included, by name."""
        return self._offered[agent]

    def tools_of(self, agent: str) -> list[Tool]:
        """Return an agent's own tools, with their fallbacks and undos."""
        return self._tools_of[agent]

    def as_called(self, tool: Tool) -> Tool:
        """Return the tool on which attempts and hooks are really called. An evaluation returns a stand-in."""
        return tool

    def models_of(self, agent: Agent) -> list[Model]:
        return _models(agent)

    def _version(self, agent: Runnable) -> str:
        """Return a hash of the prompt, the model, its settings, the tools, schedules, team and workflow's source."""
        offered = self.offered_to(agent.name)
        parts: list[object] = [[name, tool.effect, tool.description, tool.schema] for name, tool in offered.items()]
        parts += [text_of(agent), [model.name for model in self.models.get(agent.name, [])]]
        parts += [agent.settings] if isinstance(agent, Agent) and agent.settings else []
        parts += sorted(schedule.fingerprint.hex() for schedule in agent.schedules)
        parts += [["workspace", agent.workspace.ignore]] if agent.workspace else []
        parts += [["team", agent.team]] if agent.team else []
        for tool in self.tools_of(agent.name):
            promises = [tool.untrusted, tool.reversible, tool.secret, tool.key is not None, tool.agent]
            parts += [[tool.name, *promises]] if any(promises) else []
            parts += [[undo.name, undo.description]] if (undo := tool.undone_by) else []
            parts += [[spare.name, spare.effect, spare.schema]] if (spare := tool.fallback) else []
        if isinstance(agent, Workflow):
            helpers = reach_of(agent.function).helpers
            parts += [*map(_source_of, helpers), *constants_of([agent.function, *helpers])]
        return hashlib.sha256(codec.fingerprint(parts)).hexdigest()[:12]


def text_of(agent: Runnable) -> str:
    """Return a model's instructions, or else the source of its instructions function or of a workflow."""
    function = agent.function if isinstance(agent, Workflow) else getattr(agent, "instructions_function", None)
    return _source_of(function) if function else getattr(agent, "instructions", "")


def _source_of(function: Callable[..., Any]) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(function)
    return ""


def fallback_name(name: str, first: str) -> str:
    return name[:170] + FALLBACK_MARK if name == first else name


def _models(agent: Agent) -> list[Model]:
    first = connect(agent, agent.model)
    if not agent.fallback_model:
        return [first]
    second = connect(agent, agent.fallback_model)
    return [first, replace(second, name=fallback_name(second.name, first.name))]


def _with_fallbacks(tools: Iterable[Tool]) -> Iterator[Tool]:
    for tool in tools:
        yield tool
        yield from _with_fallbacks(filter(None, [tool.fallback, tool.undone_by]))
