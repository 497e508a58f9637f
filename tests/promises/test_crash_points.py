"""Kills the worker at every fault point in turn, and holds what follows against the shop's own ledger.

A run goes through stages, a new one with each refund and each request for approval. To save runs, the worker dies
once in every stage of each. Under `--full` it dies only once in a run.
"""

from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import pytest
from django.db import connection
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from runs import faults
from sayso import Agent, Retry, Retryable, workflow
from tests.support.engine import Crash, call, output
from tests.support.shop import Shop, then_raise


class Point(NamedTuple):
    name: str
    time: int
    """How often the run had passed it in this stage."""
    stage: tuple


POLICIES = """
policies:
  - {name: small, tools: [refund], when: args.amount < 10, then: allow, limit: {max: 1000, window: 1h}}
"""
# Allowed and busy at first, allowed with its answer lost, approved, edited to 25, rejected.
AMOUNTS = (1, 2, 20, 30, 40)
WROTE = Point("wrote", 0, ())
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


def answer(engine, shop, detail):
    if detail.approval.kind == "outcome":
        landed = detail.shown["key"] in [key for key, *_ in shop.refunds]
        engine.decide("opal", "happened" if landed else "not_happened", detail)
    elif detail.shown["args"]["amount"] == 30:
        engine.decide("abe", "edit", detail, args={"order_id": "A1", "amount": 25})
    else:
        engine.decide("abe", "reject" if detail.shown["args"]["amount"] == 40 else "approve", detail)


def play(engine, scenario, deaths=()):
    """Takes one run to its end. Returns the fault points that it passed, and `WROTE` where it wrote to the database."""
    make_agent, make_shop = scenario
    shop, passed, times, asked = make_shop(), [], Counter(), set()
    shop.faults = [Retryable(), None, then_raise]

    def hook(name):
        stage = (bool(shop.keys), len(shop.refunds), len(asked))
        times[name, stage] += 1
        passed.append(Point(name, times[name, stage], stage))
        if passed[-1] in deaths:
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
                for detail in engine.pending():
                    if detail.approval.kind == "action":
                        asked.add(detail.shown["args"]["amount"])
                    answer(engine, shop, detail)
        except Crash:
            engine.load(agent)
    faults.hook = None
    assert (shop.amounts, output(run), engine.pending()) == ([1, 2, 20, 25], "Done.", []), deaths
    return passed


def distinct(passed):
    """Dying after one thing or before the next leaves the same behind, unless something is written between them."""
    return [
        point
        for point, following in pairwise([*passed, WROTE])
        if point != WROTE and not (point.name.startswith("after:") and following.name.startswith("before:"))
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
    ("db", "name"),
    [
        ("postgresql", "workflow"),
        ("sqlite", "model"),
        ("sqlite", "idempotent"),
        pytest.param("sqlite", "workflow", marks=pytest.mark.full),
    ],
    indirect=["db"],
)
def test_a_crash_at_any_point_repeats_no_write_and_loses_none(engine, name, sized):
    engine.set_policies(POLICIES)
    points = play(engine, SCENARIOS[name])
    assert {"before:tool", "after:tool", "before:call.intended", "after:approval.closed"} <= {at.name for at in points}
    left = distinct(points)
    while left:
        firsts = [next(point for point in left if point.stage == stage) for stage in {point.stage for point in left}]
        deaths = sized(firsts, full=left[:1])
        engine.move_clock(hours=2)  # Past the window of the last run's business keys.
        died = set(deaths) & set(play(engine, SCENARIOS[name], deaths))
        assert left[0] in died  # A later point may have been missed because of an earlier death, and is tried again.
        left = [point for point in left if point not in died]
