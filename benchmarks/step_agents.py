"""The agent whose long run `benchmarks/run_page.py` looks at."""

from sayso import Budget, tool, workflow


@tool
def allowed_write(number: int) -> str:
    return "x" * 1024


@workflow(budget=Budget(steps=100_000))
def repeat(ctx, input):
    for number in range(input["times"]):
        ctx.call(allowed_write, number=number)
