"""Kills the worker at every fault point in turn, and holds what follows against the shop's own ledger."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise

import pytest
from django.db import connection
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from runs import faults
from sayso import Agent, Retry, Retryable, workflow
from tests.support.engine import Crash, call, output
from tests.support.shop import Shop, then_raise

POLICIES = """
policies:
  - {name: small, tools: [refund], when: args.amount < 10, then: allow, limit: {max: 1000, window: 1h}}
"""
# Allowed and busy at first, allowed with its answer lost, approved, edited to 25, rejected.
AMOUNTS = (1, 2, 20, 30, 40)
WROTE = ("wrote", 0)
OPTIONS = {"retry": Retry(attempts=4, delay=0), "breaker": None}


def as_workflow(shop):
    @workflow(name="refunding")
    def refunding(ctx):
        ctx.call(shop.get_order, order_id="A1")
        ctx.sleep(5)
        for amount in AMOUNTS:
            with suppress(Exception):
                ctx.call(shop.refund, order_id="A1", amount=amount)
        return "Done."

    return refunding


def as_model(shop):
    async def reply(messages, info):
        refunds = [call("refund", order_id="A1", amount=amount) for amount in AMOUNTS]
        return ModelResponse([TextPart("Done.")] if len(messages) > 1 else refunds)

    return Agent("refunding", model=FunctionModel(reply), tools=shop.tools)


def answer(engine, shop, dossier):
    if dossier.approval.kind == "outcome":
        landed = dossier.shown["key"] in [key for key, *_ in shop.refunds]
        engine.decide("opal", "happened" if landed else "not_happened", dossier)
    elif dossier.shown["args"]["amount"] == 30:
        engine.decide("abe", "edit", dossier, args={"order_id": "A1", "amount": 25})
    else:
        engine.decide("abe", "reject" if dossier.shown["args"]["amount"] == 40 else "approve", dossier)


def play(engine, scenario, dies_at=None):
    """Takes one run to its end. Returns the fault points that it passed, each with how often it had by then.

    Between them is `WROTE` wherever it wrote to the database.
    """
    make_agent, make_shop = scenario
    shop, passed, times = make_shop(), [], Counter()
    shop.faults = [Retryable(), None, then_raise]

    def hook(name):
        times[name] += 1
        passed.append((name, times[name]))
        if passed[-1] == dies_at:
            raise Crash

    def watch(execute, sql, *rest):
        if not sql.startswith(("SELECT", "BEGIN", "SAVEPOINT")):
            passed.append(WROTE)
        return execute(sql, *rest)

    engine.load(agent := make_agent(shop))
    run = engine.start(agent)
    faults.hook = hook
    for _ in range(30):
        try:
            with connection.execute_wrapper(watch):
                if engine.after(run, seconds=100).ended:
                    break
                for dossier in engine.pending():
                    answer(engine, shop, dossier)
        except Crash:
            engine.load(agent)
    faults.hook = None
    assert (shop.amounts, output(run), engine.pending()) == ([1, 2, 20, 25], "Done.", []), dies_at
    assert dies_at is None or dies_at in passed
    return passed


def distinct(passed):
    """Dying after one thing or before the next leaves the same behind, unless something is written between them."""
    return [
        point
        for point, following in pairwise([*passed, WROTE])
        if point != WROTE and not (point[0].startswith("after:") and following[0].startswith("before:"))
    ]


SCENARIOS = {
    "workflow": (as_workflow, lambda: Shop(**OPTIONS)),
    "model": (as_model, lambda: Shop(**OPTIONS).reconciling()),
    "idempotent": (
        as_workflow,
        lambda: Shop(effect="idempotent", key=lambda args: f"{args['amount']}", dedupe_window=250, **OPTIONS),
    ),
}


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("db", "name"), [*(("sqlite", name) for name in SCENARIOS), ("postgresql", "workflow")], indirect=["db"]
)
def test_a_crash_at_any_point_repeats_no_write_and_loses_none(engine, name):
    engine.set_policies(POLICIES)
    points = play(engine, SCENARIOS[name])
    assert {"before:tool", "after:tool", "before:call.intended", "after:approval.closed"} <= dict(points).keys()
    for point in distinct(points):
        engine.move_clock(hours=2)  # Past the window of the last run's business keys.
        play(engine, SCENARIOS[name], point)
