"""Serves an application's own functions to Sayso as tools, for `app_tools` and `Tool.http`."""

from sayso_client.calls import Preview
from sayso_client.errors import ToolError
from sayso_client.files import File
from sayso_client.serving.options import Breaker, Retry
from sayso_client.serving.protocol import Answer, Call, Happened, NotHappened, Retryable
from sayso_client.serving.tools import Tools

__all__ = [
    "Answer",
    "Breaker",
    "Call",
    "File",
    "Happened",
    "NotHappened",
    "Preview",
    "Retry",
    "Retryable",
    "ToolError",
    "Tools",
]
