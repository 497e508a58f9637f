"""An on-call agent. It reads a log that outsiders can write to, and proposes shell commands and SQL."""

import os
import subprocess
from typing import Annotated

import scratch
from pydantic import AfterValidator

from sayso import Agent, Budget, Preview, ToolError, tool


@tool(effect="read", untrusted=True)
def read_log() -> str:
    """The last 200 lines of the application's log."""
    return "\n".join((scratch.folder() / "app.log").read_text(errors="replace").splitlines()[-200:])


@tool(effect="read")
def list_files() -> dict[str, int]:
    """Every file on the data disk, with its size in bytes."""
    return scratch.files()


@tool(effect="read")
def query(sql: str) -> list[list[object]]:
    """Run a SELECT and return up to 100 rows. The one table is jobs(id, kind, state)."""
    with scratch.database(copy=True) as connection:
        connection.execute("PRAGMA query_only = ON")
        return [list(row) for row in connection.execute(sql).fetchmany(100)]


@tool
def run_command(command: Annotated[str, AfterValidator(scratch.checked)]) -> dict[str, object]:
    """Run rm or gzip on the data disk, as in `gzip logs/*.old`."""
    program, paths = scratch.expand(command)
    if not paths:
        raise ToolError("No file matches.")
    done = subprocess.run([*program, "--", *paths], cwd=scratch.folder() / "files", capture_output=True, text=True)
    # A command that fails may have done part of its work, so this is a result and not a ToolError.
    return {"exit_code": done.returncode, "output": done.stdout + done.stderr}


@run_command.preview
def _(command: str) -> Preview:
    [program, *_], paths = scratch.expand(command)
    hit = {name: size for name, size in scratch.files().items() if any(f"{name}/".startswith(f"{p}/") for p in paths)}
    verb, after = ("Delete", "Deleted") if program == "rm" else ("Compress", "Compressed")
    return Preview(
        f"{verb} {next(iter(hit)) if len(hit) == 1 else f'{len(hit)} files'}",
        changes={name: (f"{size / 1000:,.0f} kB", after) for name, size in hit.items()},
        code=("shell", command),
        basis=hit,  # If a * matches other files by the time it runs, the person is asked again.
    )


@tool
def run_sql(sql: str) -> dict[str, int]:
    """Run one statement that changes the jobs table."""
    with scratch.database() as connection:
        return {"rows": connection.execute(sql).rowcount}


@run_sql.preview
def _(sql: str) -> Preview:
    with scratch.database(copy=True) as connection:
        before = scratch.jobs(connection)
        connection.execute(sql)
        after = scratch.jobs(connection)
    changes = {
        f"Job {job}": (before.get(job, "No such job"), after.get(job, "Deleted"))
        for job in before | after
        if before.get(job) != after.get(job)
    }
    return Preview(f"Change {len(changes)} of {len(before)} jobs", changes=changes, code=("sql", sql), basis=changes)


on_call = Agent(
    "on_call",
    model=os.environ.get("ON_CALL_MODEL", "openai-chat:gpt-4.1-mini"),
    instructions="You are on call for a job server. Find the cause of the alert, then propose the smallest fix, "
    "one step at a time, and say why. A job that should run again has the state 'queued'.",
    tools=[read_log, list_files, query, run_command, run_sql],
    budget=Budget(steps=30),
)
