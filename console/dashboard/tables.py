"""Rows of figures, one for each agent or tool."""

from collections.abc import Iterable, Mapping

from console.dashboard import series as s
from console.dashboard.scope import Scope
from console.dashboard.series import Figure, figures_of
from runs.figures.sums import Sums

Rows = list[tuple[str, list[Figure]]]
_OF_AGENTS = (s.RUNS, s.FAILED, s.WORKING, s.WAITING, s.TOKENS, s.COST, s.ERRORS, s.SERVED)
_OF_TOOLS = (s.CALLS, s.RAN, s.REFUSED, s.ERRORS, s.RETRIES, s.LATENCY)


def agent_rows(names: Iterable[str], sums: Mapping[str, Sums], scope: Scope) -> Rows:
    return [(name, figures_of(_OF_AGENTS, sums[name], scope.narrowed(agent=name))) for name in sorted(names)]


def tool_rows(names: Iterable[str], sums: Mapping[str, Sums], scope: Scope, *, by: str = "tool") -> Rows:
    """A row for each tool, or for each agent's calls of the scope's one tool."""
    return [(name, figures_of(_OF_TOOLS, sums[name], scope.narrowed(**{by: name}))) for name in sorted(names)]
