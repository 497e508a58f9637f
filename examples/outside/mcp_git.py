"""An MCP client reaches mcp-server-git through the proxy. Needs sayso-client[mcp] and mcp-server-git.

It makes a branch in the repository that is named on the command line.
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

repository = sys.argv[1]
server = [sys.executable, "-m", "mcp_server_git", "--repository", repository]
proxy = ["-m", "sayso_client", "mcp", "--agent", "git", "--read", "git_status", "--wait", "5", "--", *server]


async def main() -> None:
    async with Client(StdioServerParameters(command=sys.executable, args=proxy, env=dict(os.environ))) as git:
        while True:
            result = await git.call_tool("git_create_branch", {"repo_path": repository, "branch_name": "from-an-agent"})
            print(*(part.text for part in result.content), flush=True)
            if "has not run yet" not in result.content[0].text:
                break


asyncio.run(main())
