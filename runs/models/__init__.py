"""The tables of runs."""

from runs.models import figures
from runs.models.actions import Action, Thread
from runs.models.journal import Event, Run
from runs.models.ledgers import BusinessKey, Circuit, Hold, SharedResult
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
    "figures",
]
