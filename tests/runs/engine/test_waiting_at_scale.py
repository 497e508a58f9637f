"""Runs that wait for approval cost the routines nothing, as PostgreSQL counts the pages that it reads."""

import pytest
from django.db import connection, transaction

from approvals.answering import drafts
from approvals.notifications.routing import route
from approvals.sweeper import do_chores, process_deadlines
from benchmarks.scale.copies import multiply
from console import observers
from runs import digests, sweeper
from runs.models import Run
from sayso import workflow
from tests.support.shop import Shop

PAGES_READ = (
    "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
)


def pages_read(routine):
    routine()  # The first turn of the watch looks for approvals that nobody can decide.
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

    routines = {
        "sweep": sweeper.Sweeper(engine.worker).sweep,
        "watch": process_deadlines,
        "chores": do_chores,
        "digest": lambda: digests.digest_due(observers.digesters()),
        "notices": route,
        "drafts": lambda: drafts.answer_due(engine.worker),
    }
    pages = {name: pages_read(routine) for name, routine in routines.items()}
    assert max(pages.values()) < 100, pages  # Planning reads a few dozen, and a scan of these runs over 200.
