"""Workflows that change one file in each step, with a workspace of each size and with none."""

import os
import time
from pathlib import Path

from sayso import Budget, ToolCall, Workspace, tool, workflow

SOURCES = Path(os.environ["BENCHMARK_SOURCES"])


def append_line(folder, number):
    """Returns when it began."""
    began = time.time()
    with (folder / "0" / f"{number % 100}.txt").open("a") as file:
        file.write(f"{number}\n")
    return began


@tool(effect="workspace")
def edit(number: int, call: ToolCall) -> float:
    return append_line(call.workspace, number)


@tool(effect="read")
def edit_unsaved(number: int) -> float:
    return append_line(SOURCES / "plain", number)


@workflow(budget=Budget(steps=10_000))
def plain(ctx, steps: int):
    return [ctx.call(edit_unsaved, number=number) for number in range(steps)]


def editing(size):
    @workflow(name=f"files{size}", budget=Budget(steps=10_000), workspace=Workspace(SOURCES / str(size)))
    def agent(ctx, steps: int):
        return [ctx.call(edit, number=number) for number in range(steps)]

    return agent


small, large = editing(1000), editing(10_000)
