"""The tables of runs."""

from runs.models import stats
from runs.models.chat import ChatToken
from runs.models.journal import Blob, Event, Run, SearchTerm
from runs.models.ledgers import Action, BusinessKey, Circuit, Hold, SharedResult, Thread
from runs.models.published import AgentVersion, Listing, PublishedAgent, PublishedTool, Worker
from runs.models.schedules import PublishedSchedule, Tick
from runs.models.signals import Hearing, Listener, Signal

__all__ = [
    "Action",
    "AgentVersion",
    "Blob",
    "BusinessKey",
    "ChatToken",
    "Circuit",
    "Event",
    "Hearing",
    "Hold",
    "Listener",
    "Listing",
    "PublishedAgent",
    "PublishedSchedule",
    "PublishedTool",
    "Run",
    "SearchTerm",
    "SharedResult",
    "Signal",
    "Thread",
    "Tick",
    "Worker",
    "stats",
]
