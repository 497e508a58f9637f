"""What a step costs the database."""

from itertools import pairwise

import pytest
from django.db import connection

from sayso import tool, workflow
from tests.support.engine import ALLOW_ALL

pytestmark = pytest.mark.both_databases
# On SQLite they are BEGIN, UPDATE, INSERT and SELECT.
STATEMENTS_IN_AN_APPEND = {"postgresql": 1, "sqlite": 4}


@pytest.mark.parametrize(("effect", "appends"), [("read", 1), ("write", 2)])
def test_a_step_makes_no_query_but_its_appends(engine, db, effect, appends):
    queries, counts = [], []

    def log(execute, sql, *rest):
        queries.append(sql)
        return execute(sql, *rest)

    @tool(effect=effect)
    def step(number: int) -> None:
        counts.append(len(queries))

    @workflow
    def repeat(ctx):
        for number in range(12):
            ctx.call(step, number=number)

    engine.load(repeat, policies=ALLOW_ALL)
    with connection.execute_wrapper(log):
        engine.work(engine.start(repeat))
    # The fewest, since a worker also reads its lease and the circuit breakers again whenever some time has passed.
    assert min(after - before for before, after in pairwise(counts)) == appends * STATEMENTS_IN_AN_APPEND[db]
