"""The SQL for the runs that an approver sees, against the same rule in plain Python."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.models import Approval
from approvals.selectors import access
from people.roles import Actor, Role
from runs.journal.events import COPIED
from runs.models import Event, Run
from runs.selectors.access import visible_runs

FAY = Actor("fay", frozenset([Role.APPROVER]), frozenset(["finance", "a_b"]), user_id=1)


def moment(minutes):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minutes)


def made_up(chance, conversations):
    """Conversations of turns and children, which ask various people. Some begin with a copy of another's approval."""
    runs, approvals, copies = [], [], []
    for _ in range(conversations):
        family = []
        for _ in range(chance.randint(1, 4)):
            id, at = f"{len(runs):020}", moment(chance.randrange(10))
            run = Run(id=id, conversation=family[0].id if family else id, created_at=at, updated_at=at, state="failed")
            if family and chance.random() < 0.5:
                run.parent = chance.choice(family)
                run.lineage = f"{run.parent.lineage or run.parent_id}-{len(family)}"
            elif family:
                run.continues = family[0]
            if not family and approvals and chance.random() < 0.15:
                copy = Event(run=run, seq=1, version=1, type=COPIED, at=at, approval=chance.choice(approvals).id)
                copies.append(copy)
            for step in range(chance.choice([0, 1, 1, 2])):
                approvals.append(asked(chance, run, step, f"{len(approvals):020}", not family))
            family.append(run)
            runs.append(run)
    for model, rows in ((Run, runs), (Approval, approvals), (Event, copies)):
        model.objects.bulk_create(rows)
    return runs, approvals, copies


def asked(chance, run, step, id, is_first):
    kind, is_open, at = chance.choice(["action"] * 5 + ["outcome"]), chance.random() < 0.5, moment(0)
    row = Approval(id=id, run=run, step=step, seq=1, kind=kind, created_at=at, urgent_at=at)
    row.standalone = is_first and chance.random() < 0.7  # Release 0.1.0 leaves it unset.
    row.state, row.closed_at = ("pending", None) if is_open else ("approved", moment(chance.randrange(10)))
    row.expires_at = None if kind == "outcome" else at
    row.groups = chance.choice(["", "", "|finance|", "|legal|finance|", "|axb|"])
    row.barred, row.put_to = chance.choice([""] * 7 + ["|fay|"]), chance.choice(["|fay|", "|faye|"])
    return row


def is_theirs(approval):
    is_asked = not approval.groups or (approval.pending and not FAY.groups.isdisjoint(approval.group_list))
    return (is_asked and "|fay|" not in approval.barred) or "|fay|" in approval.put_to


def is_shown(run, approvals, copies):
    asks = [each for each in approvals if each.kind != "outcome"]
    copied = {each.approval for each in copies if each.run_id == run.conversation}
    if any(each.id in copied and not is_theirs(each) for each in asks):
        return False
    alongside = [each for each in asks if each.run.conversation == run.conversation]
    quoted = [
        each
        for each in alongside
        if each.run == run
        or each.run.lineage.startswith(f"{run.lineage or run.id}-")
        or (run.continues_id and each.run_id < run.id)
    ]
    if any(each.run == run for each in alongside) and all(map(is_theirs, quoted)):
        return True
    was_open = any(each.pending or each.closed_at >= run.created_at for each in alongside)
    return was_open and all(map(is_theirs, alongside))


@pytest.mark.both_databases
@pytest.mark.parametrize("recent", [5000, 100])
def test_an_approver_sees_exactly_the_runs_that_the_rule_gives(db, monkeypatch, recent):
    monkeypatch.setattr(access, "RECENT_RUNS", recent)
    runs, approvals, copies = made_up(random.Random(1), 150)
    expected = {run.id for run in runs if is_shown(run, approvals, copies)}
    assert len(runs) / 5 < len(expected) < len(runs) * 4 / 5
    assert set(visible_runs(FAY).values_list("id", flat=True)) == expected


@pytest.mark.on_postgresql
def test_a_page_of_recent_runs_makes_no_pass_over_all_approvals(db):
    if db == "sqlite":
        pytest.skip("It reads PostgreSQL's plan.")
    runs, approvals, _ = made_up(random.Random(1), 400)
    Approval.objects.filter(run__conversation__lt=runs[-40].conversation).update(standalone=True)
    connection.cursor().execute("ANALYZE runs_run, approvals_approval")
    with CaptureQueriesContext(connection) as queries:
        assert len(visible_runs(FAY).order_by("-id")[:5]) == 5
    cursor = connection.cursor()
    cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {queries[-1]['sql']}")
    assert approvals_read(cursor.fetchone()[0][0]["Plan"]) < len(approvals) / 2


def approvals_read(node):
    rows = (node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"]
    return rows * (node.get("Relation Name") == "approvals_approval") + sum(map(approvals_read, node.get("Plans", [])))
