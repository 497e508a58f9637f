"""What is known of Claude Code's own tools: which only read, how to show a call, and what a failure means."""

import difflib
from typing import Any

from sayso_client.actions import Report
from sayso_client.calls import Preview, Previewer, Traits

CONVERSATIONAL = {"AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "TodoWrite", "ToolSearch"}
"""These touch nothing outside the conversation, and some need Claude's own prompt. They are left to Claude."""
_READS = {"Read", "Glob", "Grep"}
# An address or a query can carry data out, so these two are not reads, which need no approval by default.
_WEB = {"WebFetch", "WebSearch"}
_ALL_OR_NOTHING = {"Write", "Edit", "NotebookEdit", *_WEB}
_LONGEST_CALL_SECONDS = 660


def traits(name: str) -> Traits:
    effect: Any = "read" if name in _READS else "write"
    timeout = 6 * 3600 if name in ("Agent", "Task") else _LONGEST_CALL_SECONDS
    return Traits(effect, preview=_PREVIEWS.get(name), timeout=timeout, untrusted=name in _WEB)


def outcome(event: dict[str, Any], traits: Traits) -> Report:
    if event["hook_event_name"] == "PostToolUse":
        return Report(True, event.get("tool_response"))
    name, error = event["tool_name"], str(event.get("error"))
    if name == "Bash" and error.startswith("Exit code") and not event.get("is_interrupt"):
        return Report(True, error)  # The command ran to its end, and a failure would say that nothing happened.
    return Report(False, error=error, unknown=traits.effect != "read" and name not in _ALL_OR_NOTHING)


def _bash(command: str = "", **_: Any) -> Preview:
    return Preview("Run a shell command", code=("sh", command))


def _write(file_path: str = "", content: str = "", **_: Any) -> Preview:
    return Preview(f"Write {file_path}", code=("text", content))


def _edit(file_path: str = "", old_string: str = "", new_string: str = "", **more: Any) -> Preview:
    lines = difflib.unified_diff(old_string.split("\n"), new_string.split("\n"), "before", "after", lineterm="")
    where = ", everywhere that this text occurs" if more.get("replace_all") else ""
    return Preview(f"Edit {file_path}{where}", code=("diff", "\n".join(lines)))


_PREVIEWS: dict[str, Previewer] = {"Bash": _bash, "Write": _write, "Edit": _edit}
