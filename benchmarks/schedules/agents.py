"""The agents of `benchmarks.schedules`: `clerk`, and 50 that share `SCHEDULES` schedules with the expression `CRON`."""

import os

from benchmarks.scale.agents import clerk, read
from sayso import Schedule, workflow

AGENTS = 50


def _report(ctx, input):
    ctx.call(read, tag="ticked", number=input)


def _schedules_of(agent):
    numbers = range(agent, int(os.environ["SCHEDULES"]), AGENTS)
    return [Schedule(os.environ["CRON"], input=number) for number in numbers]


agents = [clerk, *(workflow(name=f"report-{n}", schedule=_schedules_of(n))(_report) for n in range(AGENTS))]
