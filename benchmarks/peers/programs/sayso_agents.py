"""Sayso: the agents that `sayso worker` loads."""

from benchmarks.peers.programs import work
from sayso import Budget, Happened, NotHappened, tool, workflow


@tool(effect="read")
def read(number: int, marked: bool) -> str:
    return work.step(number, marked)


@tool
def write(number: int, marked: bool) -> str:
    return work.step(number, marked)


@tool(effect="read")
def die_once(flag: str):
    work.die_once(flag)


@tool
def asked_write(order_id: int) -> str:
    return work.step(0, True)


@tool
def bulk_write(order_id: int) -> str:
    return work.step(0, False)


@tool
def pay(ledger: str, order: int) -> str:
    return work.pay(ledger, order)


@tool
def pay_and_check(ledger: str, order: int) -> str:
    return work.pay(ledger, order)


@pay_and_check.reconcile
def _(ledger: str, order: int):
    return Happened("paid") if work.was_paid(ledger, order) else NotHappened()


@workflow(budget=Budget(steps=100_000))
def repeat(ctx, input):
    step, steps = {"read": read, "write": write}[input["effect"]], input["steps"]
    for number in range(steps):
        ctx.call(step, number=number, marked=work.is_marked(number, steps))


@workflow
def mortal(ctx, flag):
    ctx.call(die_once, flag=flag)


@workflow
def ask(ctx, input):
    ctx.call(asked_write, order_id=input["order"])


@workflow(budget=Budget(steps=100_000))
def ask_all(ctx, input):
    ctx.call_all(bulk_write, [{"order_id": each} for each in input])


@workflow
def charge(ctx, input):
    """Every other order goes through the tool that can check for itself."""
    return ctx.call(pay_and_check if input["order"] % 2 else pay, **input)
