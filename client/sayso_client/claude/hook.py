"""Answers Claude's hook events. A hook that fails lets the tool run, so here every failure is a denial."""

import asyncio
import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Final

from sayso_client.actions import Report
from sayso_client.calls import Call, Effect, Preview, Previewer, ToolTraits, Traits
from sayso_client.claude import edits
from sayso_client.client import Client
from sayso_client.errors import STARTED_EARLIER, Failed, Pending, Rejected, SaysoError
from sayso_client.notes import Notes
from sayso_client.performing import clear
from sayso_client.plain import digest, text_of
from sayso_client.threads import Message

# What is known of Claude Code's own tools: which only read, how to show a call, and what a failure means.

CONVERSATIONAL = {"AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite", "ToolSearch"}
"""These touch nothing outside the conversation, and some need Claude's own prompt. They are left to Claude."""
_READS = {"Read", "Glob", "Grep"}
# An address or a query can carry data out, so these two are not reads, which need no approval by default.
_WEB = {"WebFetch", "WebSearch"}
_ALL_OR_NOTHING = {"Write", "Edit", "MultiEdit", "NotebookEdit"}
_LONGEST_CALL_SECONDS = 660


def traits(name: str, folder: str) -> Traits:
    effect: Any = "read" if name in _READS else "write"
    timeout = 6 * 3600 if name in ("Agent", "Task") else _LONGEST_CALL_SECONDS
    previews: dict[str, Previewer] = {"Bash": partial(_bash, folder), **edits.previews(folder)}
    return Traits(effect, preview=previews.get(name), timeout=timeout, untrusted=name in _WEB)


def outcome(event: dict[str, Any], traits: Traits) -> Report:
    if event["hook_event_name"] == "PostToolUse":
        return Report(True, event.get("tool_response"))
    name, error = event["tool_name"], str(event.get("error"))
    is_whole = not event.get("is_interrupt")
    if is_whole and (name in _WEB or (name == "Bash" and error.startswith("Exit code"))):
        return Report(True, error)  # The request went out or the command ran. A failure would say that neither did.
    return Report(False, error=error, unknown=traits.effect != "read" and not (is_whole and name in _ALL_OR_NOTHING))


def _bash(folder: str, /, command: str = "", **_: Any) -> Preview:
    """Claude may change folder while the call waits, and the same words then do something else."""
    return Preview(f"Run a shell command in {folder}", code=("sh", command), basis={"folder": folder})


def conversation(path: str | None) -> list[Message]:
    """The format is Claude's own and the file may be half written, so what cannot be read is left out."""
    messages: list[Message] = []
    with suppress(OSError), Path(path or "").open("rb") as lines:
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                if entry["type"] in ("user", "assistant") and not (entry.get("isMeta") or entry.get("isSidechain")):
                    messages.append({"role": entry["type"], "content": text_of(entry["message"]["content"])})
    return messages


EVENTS: Final = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
GRACE_SECONDS = 15


class Hook:
    def __init__(self, client: Client, tools: Mapping[str, Effect | Traits] | None, *, wait: float, defer: bool):
        self._client, self._tools, self._wait, self._defer = client, dict(tools or {}), wait, defer
        ToolTraits(tools)  # A mistake in them is told now, and not at the first call.
        self.seconds = wait + GRACE_SECONDS
        """The longest that an answer takes."""

    async def answer(self, event: dict[str, Any]) -> dict[str, Any]:
        if event["hook_event_name"] not in EVENTS or event["tool_name"] in CONVERSATIONAL:
            return {}
        if event["hook_event_name"] != "PreToolUse":
            await self._report(event)
            return {}
        try:
            return await self._ask(event)
        except Exception as error:
            return denial(str(error))

    async def _ask(self, event: dict[str, Any]) -> dict[str, Any]:
        name, args, notes = event["tool_name"], dict(event["tool_input"]), Notes()
        thread = self._client.current_thread(event["session_id"])
        # Claude gives a repeated call a new id, so an open call is known by what it asks for.
        identity = digest(thread.id, name, args)
        note = notes.read(identity) or notes.write(identity, {"key": event["tool_use_id"]})
        call = Call(
            thread=thread,
            key=note["key"],
            tool=name,
            args=args,
            traits=self._traits(event),
            messages=conversation(event.get("transcript_path")),
        )
        claim_key = uuid.uuid4().hex
        try:
            action = await asyncio.wait_for(clear(self._client.aio, call, claim_key, self._wait), self.seconds)
        except Pending as pending:
            return _decision("defer" if self._defer else "deny", str(pending))
        except (Rejected, Failed) as stop:
            notes.drop(identity)
            return _decision("deny", str(stop))
        except (SaysoError, asyncio.TimeoutError) as error:
            cause = str(error) or "Sayso did not answer in time."
            return _decision("deny", f"{STARTED_EARLIER} {cause}") if note.get("started") else denial(cause)
        if action.granted and call.traits.effect != "read":
            notes.write(identity, note | {"started": True})
        else:
            notes.drop(identity)
        if not action.granted:
            return _decision("deny", f"This call has already run, and was not run again. Its result: {action.result}")
        notes.write(_running(event), {"action": action.id, "claim_key": claim_key, "identity": identity})
        edit = {"updatedInput": action.args, "additionalContext": call.edit_note(action)} if action.edited else {}
        return _decision("allow", f"Allowed by Sayso: {action.url}", **edit)

    async def _report(self, event: dict[str, Any]) -> None:
        notes = Notes()
        if note := notes.read(_running(event)):
            report = outcome(event, self._traits(event))
            await self._client.aio.report(note["action"], note["claim_key"], report)
            notes.drop(_running(event))
            if not report.unknown:  # Otherwise the same call must go on meeting this action, until it is settled.
                notes.drop(note["identity"])

    def _traits(self, event: dict[str, Any]) -> Traits:
        return ToolTraits(self._tools, lambda name: traits(name, event["cwd"]))[event["tool_name"]]


def denial(cause: str) -> dict[str, Any]:
    return _decision("deny", f"This call did not run, because it could not be cleared with Sayso. {cause}")


def _decision(decision: str, reason: str, **more: Any) -> dict[str, Any]:
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": output | more}


def _running(event: dict[str, Any]) -> str:
    return digest(event["session_id"], event["tool_use_id"])
