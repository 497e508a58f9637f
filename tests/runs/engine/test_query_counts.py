"""What a step costs the database."""

from itertools import pairwise

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.driver import drive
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


def test_a_run_costs_three_reads_and_its_row_beside_its_appends(engine, db):
    @workflow
    def idle(ctx):
        return None

    engine.run(idle)
    with CaptureQueriesContext(connection) as queries:
        drive(engine.worker, engine.start(idle).id)
    # The agent, the run and its events are read. It is created, claimed and completed, the first in a transaction.
    transactions = {"postgresql": 2, "sqlite": 3}[db]
    assert len(queries) <= 3 + 1 + 3 * STATEMENTS_IN_AN_APPEND[db] + transactions
