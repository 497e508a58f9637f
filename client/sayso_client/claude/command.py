"""`sayso-client hook claude-code`: one event on standard input, and its answer on standard output."""

import asyncio
import json
import os
import re
import shlex
import sys
from argparse import Namespace
from typing import Any

from sayso_client.claude.hook import EVENTS, GRACE_SECONDS, Hook, denial
from sayso_client.client import Client

OLDEST = "2.1.295"
"""The first Claude Code that honours `onFailure`."""
_OLDEST_TO_DEFER = (2, 1, 358)


def run(options: Namespace) -> int:
    if options.settings:
        print(json.dumps(_settings(options), indent=2))
        print(f"These need Claude Code {OLDEST} or later. An older one runs a tool whose hook fails.", file=sys.stderr)
        return 0
    event = None
    try:
        event = json.loads(sys.stdin.buffer.read())
        client = Client(options.url, agent=options.agent, patience=10)
        hook = Hook(
            client, dict.fromkeys(options.read, "read"), wait=options.wait, defer=options.defer and _can_defer()
        )
        answer = asyncio.run(hook.answer(event))
    except (Exception, KeyboardInterrupt) as error:  # Exit code 1 would let the tool run.
        if isinstance(event, dict) and event.get("hook_event_name") in EVENTS[1:]:
            print(f"sayso-client: the outcome was not reported. {error}", file=sys.stderr)
            return 1
        strange = event is None or isinstance(error, LookupError | TypeError)
        answer = denial(f"The hook's input is not an event of Claude Code: {error}." if strange else str(error))
    print(json.dumps(answer))
    return 0


def _can_defer() -> bool:
    """Whether Claude is known to honour `defer`. One that ignores it goes on to run the tool.

    An interactive session ignores it, and so does an older headless one for a message with several calls. Claude sets
    these variables for its hooks. The entry point alone proves nothing, since a session inherits it from its parent.
    """
    version = re.match(r"claude-code_(\d+)-(\d+)-(\d+)", os.environ.get("AI_AGENT", ""))
    return (
        os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"
        and os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")
        and version is not None
        and tuple(map(int, version.groups())) >= _OLDEST_TO_DEFER
    )


def _settings(options: Namespace) -> dict[str, Any]:
    words = ["sayso-client", "hook", "claude-code", "--agent", options.agent, "--wait", f"{options.wait:g}"]
    if options.url:
        words += ["--url", options.url]
    if options.defer:
        words.append("--defer")
    words += [word for name in options.read for word in ("--read", name)]
    hook = {"type": "command", "command": shlex.join(words), "timeout": round(options.wait) + 2 * GRACE_SECONDS}
    hooks = {name: hook | ({"onFailure": "block"} if name == "PreToolUse" else {}) for name in EVENTS}
    return {"hooks": {name: [{"matcher": "*", "hooks": [each]}] for name, each in hooks.items()}}
