"""The agents that `benchmarks/steps.py` times. Their tools do nothing but tell the time, so all the cost is Sayso's."""

import time

from sayso import Budget, tool, workflow


def _result():
    return {"at": time.time(), "filler": "x" * 1024}


@tool(effect="read")
def read(number: int) -> dict:
    return _result()


@tool
def allowed_write(number: int) -> dict:
    return _result()


@tool
def asked_write() -> dict:
    return _result()


@workflow(budget=Budget(steps=100_000))
def repeat(ctx, input):
    """Returns when its first and its last call began."""
    step = {"read": read, "allowed_write": allowed_write}[input["tool"]]
    times = [ctx.call(step, number=number)["at"] for number in range(input["times"])]
    return [times[0], times[-1]]


@workflow
def ask(ctx):
    return ctx.call(asked_write)["at"]
