"""The tables of runs."""

from runs.models import figures
from runs.models.journal import Event, Run
from runs.models.ledgers import BusinessKey, Circuit, Hold
from runs.models.published import AgentVersion, PublishedAgent, PublishedTool, Worker

__all__ = [
    "AgentVersion",
    "BusinessKey",
    "Circuit",
    "Event",
    "Hold",
    "PublishedAgent",
    "PublishedTool",
    "Run",
    "Worker",
    "figures",
]
