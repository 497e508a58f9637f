"""Tools that work in a workspace, and ways to look at what a run's workspace holds."""

import subprocess

from runs.models import Run
from runs.workspaces.reading import WorkspaceReader
from sayso import ToolCall, Workspace, tool, workflow


@tool(effect="workspace")
def sh(line: str, call: ToolCall) -> str:
    """Run a shell line in the workspace."""
    return subprocess.run(["sh", "-c", line], cwd=call.workspace, check=True, capture_output=True, text=True).stdout


@tool(effect="workspace")
def put(path: str, text: str, call: ToolCall) -> None:
    """Add text to the end of a file."""
    with (call.workspace / path).open("a") as file:
        file.write(text)


@tool(effect="read")
def look(call: ToolCall) -> dict:
    """Give the text of every file in the workspace."""
    root = call.workspace
    return {str(path.relative_to(root)): path.read_text() for path in sorted(root.rglob("*")) if path.is_file()}


def calling(*calls, name="coder", **options):
    """A workflow with a workspace that makes these calls, each `(tool, arguments)`, and returns their results."""

    @workflow(name=name, workspace=Workspace(**options))
    def agent(ctx):
        return [ctx.call(each, **args) for each, args in calls]

    return agent


def reader(run):
    return WorkspaceReader(Run.objects.get(id=run.id))


def saved(run, step=None):
    """The text of each file in the run's snapshot."""
    files = reader(run)
    return {path: files.read(node).decode() for path, node in files.files_at(step).items() if node.kind == "file"}
