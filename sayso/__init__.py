"""What an agent file imports. Importing it loads neither Django nor a model SDK."""

from sayso.agents import Agent, workflow
from sayso.calls import Happened, NotHappened, ToolCall
from sayso.context import Context
from sayso.delegation import ChildFailed, Outcome, Write
from sayso.errors import Rejected, Retryable, ToolError, Unverified
from sayso.options import Breaker, Budget, Retry
from sayso.previews import File, Preview
from sayso.questions import ask_person
from sayso.remote.mcp import mcp_tools
from sayso.tools import Tool, tool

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
    "Tool",
    "ToolCall",
    "ToolError",
    "Unverified",
    "Write",
    "ask_person",
    "mcp_tools",
    "tool",
    "workflow",
]
