"""What is known of Claude Code's own tools: which only read, how to show a call, and what a failure means."""

import difflib
from functools import partial
from typing import Any

from sayso_client.actions import Report
from sayso_client.calls import Preview, Previewer, Traits

CONVERSATIONAL = {"AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite", "ToolSearch"}
"""These touch nothing outside the conversation, and some need Claude's own prompt. They are left to Claude."""
_READS = {"Read", "Glob", "Grep"}
# An address or a query can carry data out, so these two are not reads, which need no approval by default.
_WEB = {"WebFetch", "WebSearch"}
_ALL_OR_NOTHING = {"Write", "Edit", "NotebookEdit"}
_LONGEST_CALL_SECONDS = 660


def traits(name: str, folder: str) -> Traits:
    effect: Any = "read" if name in _READS else "write"
    timeout = 6 * 3600 if name in ("Agent", "Task") else _LONGEST_CALL_SECONDS
    previews: dict[str, Previewer] = {"Bash": partial(_bash, folder), "Write": _write, "Edit": _edit}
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


def _write(file_path: str = "", content: str = "", **_: Any) -> Preview:
    return Preview(f"Write {file_path}", code=("text", content))


def _edit(file_path: str = "", old_string: str = "", new_string: str = "", **more: Any) -> Preview:
    lines = difflib.unified_diff(old_string.split("\n"), new_string.split("\n"), "before", "after", lineterm="")
    where = ", everywhere that this text occurs" if more.get("replace_all") else ""
    return Preview(f"Edit {file_path}{where}", code=("diff", "\n".join(lines)))
