"""What an agent file imports. Importing it loads neither Django nor a model SDK."""

from sayso.agents import Agent, workflow
from sayso.builtin_tools import ChildFailed, Outcome, Write, ask_person, wait_for_signal
from sayso.calls import Happened, NotHappened, Preview, ToolCall
from sayso.context import Context
from sayso.exceptions import Rejected, Retryable, TimedOut, ToolError, Unverified
from sayso.files import File
from sayso.options import Breaker, Budget, Retry
from sayso.remote.apps import app_tools
from sayso.remote.mcp import mcp_tools
from sayso.schedules import Schedule
from sayso.tools import Tool, tool
from sayso.workspaces import Workspace

__all__ = [
    "Agent",
    "Breaker",
    "Budget",
    "ChildFailed",
    "Context",
    "File",
    "Happened",
    "NotHappened",
    "Outcome",
    "Preview",
    "Rejected",
    "Retry",
    "Retryable",
    "Schedule",
    "TimedOut",
    "Tool",
    "ToolCall",
    "ToolError",
    "Unverified",
    "Workspace",
    "Write",
    "app_tools",
    "ask_person",
    "mcp_tools",
    "tool",
    "wait_for_signal",
    "workflow",
]
