"""A coding agent. It edits its own copy of a repository freely, and a person reviews the whole diff."""

import os
import subprocess
import sys
from pathlib import Path

import repository
import script

from sayso import Agent, Budget, Preview, ToolCall, ToolError, Workspace, tool


def inside(call: ToolCall, path: str) -> Path:
    """A workspace is no sandbox, so each tool keeps the model's paths inside it, and out of git's own files."""
    found = (call.workspace / path).resolve()
    if not found.is_relative_to(call.workspace) or ".git" in str(found.relative_to(call.workspace)).lower().split("/"):
        raise ToolError(f"{path} is not a file of the project.")
    return found


def run(call: ToolCall, *command: str) -> dict[str, object]:
    """Run a program in the workspace. It gets none of the worker's variables, such as the model's key."""
    variables = {"PATH": os.environ["PATH"], "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        command, cwd=call.workspace, env=variables, input="", capture_output=True, errors="replace", timeout=100
    )
    # A command that fails has still run, so this is a result and not a ToolError.
    return {"exit_code": done.returncode, "output": (done.stdout + done.stderr)[-20_000:]}


@tool(effect="read")
def read_file(path: str, call: ToolCall) -> str:
    """The text of one file."""
    if not (file := inside(call, path)).is_file():
        raise ToolError(f"There is no file {path}.")
    try:
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise ToolError(f"{path} is not UTF-8 text.") from None


@tool(effect="workspace")
def write_file(path: str, text: str, call: ToolCall) -> str:
    """Create a file, or replace all of its text."""
    file = inside(call, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return f"Wrote {path}."


@tool(effect="workspace")
def edit_file(path: str, old: str, new: str, call: ToolCall) -> str:
    """Replace a piece of text that occurs exactly once in a file."""
    text = read_file(path, call)
    if (times := text.count(old)) != 1:
        raise ToolError(f"That text occurs {times} times in {path}. Give text that occurs once.")
    return write_file(path, text.replace(old, new), call)


@tool(effect="workspace", timeout=120)
def run_tests(call: ToolCall) -> dict[str, object]:
    """Run the project's tests."""
    return run(call, sys.executable, "-m", "unittest")


@tool(timeout=120)  # A shell can reach anything, so this is a write. policies.yaml lets the harmless lines through.
def run_command(command: str, call: ToolCall) -> dict[str, object]:
    """Run a shell line. `git ls-files`, `git status --short`, `git diff` and `git log --oneline` need no approval."""
    return run(call, "sh", "-c", command)


@run_command.preview
def _(command: str) -> Preview:
    return Preview("Run a shell command in the workspace", code=("sh", command))


@tool(effect="idempotent")  # The branch is named after the call's key, so a second attempt finds it.
def submit(title: str, call: ToolCall) -> dict[str, str]:
    """Ask for a review of all your changes. Once approved, they are committed to a new branch."""
    if not (changes := call.changes()):
        raise ToolError("No file has changed.")
    repository.create_branch(branch := f"agent/{call.key}", call.workspace, changes, title)
    return {"branch": branch}


@submit.preview
def _(title: str, call: ToolCall) -> Preview:
    return Preview(f"Commit “{title}” to a new branch", diff=call.changes())


coder = Agent(
    "coder",
    model=os.environ.get("CODING_MODEL") or script.model,
    instructions="You change a Python project as you are asked. Look at its files first, make the change, add tests "
    "and run them. When they pass, submit. If the reviewer asks for changes, make them and submit again.",
    tools=[read_file, write_file, edit_file, run_tests, run_command, submit],
    workspace=Workspace(source=repository.FOLDER, ignore=["__pycache__/", ".venv/"]),
    budget=Budget(steps=150),
)
