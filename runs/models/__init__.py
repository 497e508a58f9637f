"""The tables of runs."""

from runs.models import stats
from runs.models.journal import Event, Run
from runs.models.ledgers import Action, BusinessKey, Circuit, Hold, SharedResult, Thread
from runs.models.published import AgentVersion, PublishedAgent, PublishedTool, Worker

__all__ = [
    "Action",
    "AgentVersion",
    "BusinessKey",
    "Circuit",
    "Event",
    "Hold",
    "PublishedAgent",
    "PublishedTool",
    "Run",
    "SharedResult",
    "Thread",
    "Worker",
    "stats",
]
