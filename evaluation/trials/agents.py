"""Today's agents, loaded for trials: with their own models, another one, or none at all."""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from runs.engine import loading
from runs.engine.catalog import Catalog, fallback_name
from runs.loop.providers import Model, connect
from sayso import Agent
from sayso.agents import Runnable


class Recorded(Catalog):
    """Knows its models by name only, so it needs no key and no provider's SDK."""

    def models_of(self, agent: Agent) -> list[Model]:
        names = [_name(agent, model) for model in (agent.model, agent.fallback_model) if model]
        return [Model(fallback_name(name, names[0]) if index else name, None) for index, name in enumerate(names)]


class WithModel(Catalog):
    def __init__(self, agents: Iterable[Runnable], model: str) -> None:
        self._model = model
        super().__init__(agents)

    def models_of(self, agent: Agent) -> list[Model]:
        return [connect(agent, self._model)]


def load_agents(sources: Sequence[str], *, recorded: bool = False, model: str | None = None) -> Catalog:
    return loading.load(sources, Recorded if recorded else partial(WithModel, model=model) if model else Catalog)


def _name(agent: Agent, model: object) -> str:
    """As a worker would name it, so that the agent's version is the one that its runs have."""
    if isinstance(model, str):
        return re.sub(r"^openai-\w+:", "openai:", model.strip())
    return connect(agent, model).name
