"""The Claude Agent SDK with every tool behind Sayso. Needs sayso-client[claude], and Claude's own credentials."""

import asyncio

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query
from sayso_client import Client
from sayso_client.claude import sayso_hooks

options = ClaudeAgentOptions(
    hooks=sayso_hooks(Client(agent="claude-sdk")),
    tools=["Bash", "Read"],
    env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
)


async def main() -> None:
    print("Asking. Decide in Sayso's queue.")
    async for message in query(prompt="Use the shell to create an empty file called hello.txt.", options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(main())
