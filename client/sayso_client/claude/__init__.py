"""Claude Code and the Claude Agent SDK: hooks that ask before a tool runs, and report after it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sayso_client.calls import Effect, Traits
from sayso_client.claude.hook import EVENTS, Hook
from sayso_client.client import Client

if TYPE_CHECKING:
    from claude_agent_sdk.types import HookEvent, HookMatcher

__all__ = ["sayso_hooks"]


def sayso_hooks(
    client: Client,
    tools: Mapping[str, Effect | Traits] | None = None,
    *,
    matcher: str | None = None,
    wait: float = 3600,
    defer: bool = False,
) -> dict[HookEvent, list[HookMatcher]]:
    """For `ClaudeAgentOptions(hooks=...)`.

    After `wait` seconds without a decision Claude is told to call again, or with `defer` the query ends, to be resumed.
    """
    from claude_agent_sdk import HookMatcher

    hook = Hook(client, tools, wait=wait, defer=defer)

    async def callback(event: Any, tool_use_id: str | None, context: Any) -> Any:
        return await hook.answer(event)

    return {
        name: [HookMatcher(matcher, [callback], hook.seconds + 5, "block" if name == "PreToolUse" else None)]
        for name in EVENTS
    }
