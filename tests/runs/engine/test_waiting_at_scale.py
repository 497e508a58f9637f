"""Runs that wait for approval cost the routines nothing, as PostgreSQL counts the pages that it reads."""

import re

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from approvals.answering import drafts
from approvals.notifications.routing import route
from approvals.notifications.sender import Sender
from approvals.sweeper import do_chores, process_deadlines
from benchmarks.scale.copies import multiply
from console import observers
from runs import digests, sweeper
from runs.models import Run
from runs.search import indexing
from sayso import workflow
from tests.support.shop import Shop

PAGES_READ = (
    "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
)


def routines(engine):
    """Those that take a turn at least once a second."""
    return {
        "sweep": sweeper.Sweeper(engine.worker).sweep,
        "watch": process_deadlines,
        "rollout": engine.worker.follow_rollout,
        "digest": lambda: digests.digest_due(observers.digesters()),
        "index": indexing.index_due,
        "send": Sender("http://127.0.0.1").tick,
        "drafts": lambda: drafts.answer_due(engine.worker),
    }


def pages_read(routine):
    # A first turn does more, and only from the sixth does a prepared statement keep one plan.
    for _ in range(6):
        routine()
    with transaction.atomic(), connection.cursor() as cursor:
        before = cursor.execute(PAGES_READ).fetchone()[0]
        routine()
        return int(cursor.execute(PAGES_READ).fetchone()[0] - before)


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_no_routine_reads_the_runs_that_wait_for_approval_or_their_parents(engine):
    goodwill = Shop().goodwill
    parent = workflow(name="parent")(lambda ctx: ctx.delegate(goodwill, "Go."))
    engine.load(goodwill, parent)
    original = engine.work(engine.start(parent))
    engine.digest()
    route()
    multiply(connection.connection, original.id, range(2000))
    connection.cursor().execute("ANALYZE")
    assert Run.objects.filter(state="waiting").count() == 4002

    pages = {name: pages_read(routine) for name, routine in (routines(engine) | {"chores": do_chores}).items()}
    assert max(pages.values()) < 100, pages  # Planning reads a few dozen, and a scan of these runs over 200.


def test_at_rest_a_routine_only_probes(engine):
    engine.run(Shop().goodwill)
    engine.digest()
    counts = {}
    for name, routine in routines(engine).items():
        routine()
        with CaptureQueriesContext(connection) as queries:
            routine()
        counts[name] = len(queries)
        for sql in [query["sql"] for query in queries if connection.vendor == "sqlite"]:
            assert 'FROM "' not in sql  # As the ORM would write it.
            plan = [row[-1] for row in connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}")]
            assert [
                line
                for line in plan
                if re.search("^SCAN (?!.*USING)(runs_run|approvals_(?!delayed))|autoindex_runs_run", line)
            ] == []
    assert counts == {"sweep": 1, "watch": 6, "rollout": 2, "digest": 1, "index": 1, "send": 1, "drafts": 1}
