"""The `sayso-client` command. A mistake exits with 2, which Claude Code takes as "block the tool"."""

import argparse
import math
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        if options.command == "hook":
            from sayso_client.claude.command import run
        else:
            from sayso_client.mcp.command import run
        return run(options)
    except ModuleNotFoundError as error:
        print(f"sayso-client: {error.name} is missing. The proxy needs the extra: sayso-client[mcp].", file=sys.stderr)
    except (ValueError, OSError) as error:
        print(f"sayso-client: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 2


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sayso-client", description="Puts an agent behind Sayso. SAYSO_URL and SAYSO_TOKEN say where and as whom."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    hook = commands.add_parser("hook", help="answer one hook event of a coding agent")
    hook.add_argument("program", choices=["claude-code"])
    _add_shared(hook, agent="claude-code", wait=40)
    hook.add_argument("--read", action="append", default=[], metavar="TOOL", help="a further tool that only reads")
    hook.add_argument("--defer", action="store_true", help="when the wait ends, suspend the session if it is headless")
    hook.add_argument("--settings", action="store_true", help="print what to put in Claude's settings.json")

    proxy = commands.add_parser("mcp", help="put an MCP server behind Sayso")
    _add_shared(proxy, agent="mcp", wait=25)
    proxy.add_argument("--read", action="append", default=[], metavar="GLOB", help="tools that only read")
    proxy.add_argument(
        "--untrusted", action="append", default=[], metavar="GLOB", help="tools that give outsiders' text"
    )
    proxy.add_argument(
        "--trusted", action="append", default=[], metavar="GLOB", help="tools that do not, despite their openWorldHint"
    )
    proxy.add_argument("--atomic", action="append", default=[], metavar="GLOB", help="writes that fail with no effect")
    proxy.add_argument("--timeout", type=_seconds, default=60, help="seconds that a tool may take (default 60)")
    proxy.add_argument("--thread", help="the thread's id (default: a new one for each process)")
    proxy.add_argument("--listen", metavar="[HOST:]PORT", help="serve streamable HTTP at /mcp instead of stdio")
    proxy.add_argument("--header", action="append", default=[], metavar="'NAME: $VARIABLE'", help="for a server's URL")
    proxy.add_argument("server", nargs="+", metavar="URL | -- COMMAND")
    return parser


def _add_shared(parser: argparse.ArgumentParser, *, agent: str, wait: float) -> None:
    parser.add_argument("--url", help="Sayso's address (default: SAYSO_URL)")
    parser.add_argument("--agent", default=agent, help=f"the agent's name in Sayso (default {agent})")
    parser.add_argument("--wait", type=_seconds, default=wait, help=f"seconds to wait for a decision (default {wait})")


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
