import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.control.forking import ForkOptions, fork
from runs.views import children
from sayso import ToolError, tool, workflow
from tests.support.pages import link, poll, words

POLICIES = "policies: [{name: small, when: args.amount < 100, then: allow}]"


@tool
def pay(amount: int) -> str:
    if amount == 13:
        raise ToolError("The account is closed.")
    return "paid"


@workflow
def invoice(ctx, input):
    return ctx.call(pay, amount=input)


@workflow
def supplier(ctx, input):
    return [each.state for each in ctx.map(invoice, input)]


@workflow
def month(ctx, input):
    return [each.output for each in ctx.map(supplier, input)]


@pytest.mark.both_databases
def test_the_tree_leads_to_every_descendant_and_its_approval(engine, signed_in, monkeypatch):
    monkeypatch.setattr(children, "PAGE", 2)
    engine.load(month, supplier, invoice, policies=POLICIES)
    run, client = engine.work(engine.start(month, [[1, 2, 3, 4], [13], [500]])), signed_in("rae")
    [asking] = engine.pending()
    page = client.get(run.get_absolute_url())
    seen = words(page)
    assert "Waiting for approval: pay (500) , in the child invoice" in seen
    assert link(page, "Review it") == asking.approval.get_absolute_url()
    assert "Steps 3, which count as 1 of 100" in seen
    assert "pay in its children 4 done 1 failed" in seen
    assert "All 3 Need a person 1 Flagged 1 Waiting 1 Completed 2" in seen
    assert "The child supplier completed, flagged write failed" in words(client.get(link(page, "Went wrong")))

    tree = client.get(link(page, "Children"))
    assert re.findall(r"invoice (\d+)", words(tree)) == ["1", "2", "3", "13"]
    assert "The account is closed." in words(tree)
    assert "step 4 invoice 4" in words(client.get(f"{link(tree, 'All 4 of its')}?page=2"))
    waiting = client.get(link(tree, "Need a person"))
    assert (re.findall(r"invoice (\d+)", words(waiting)), "Review it" in words(waiting)) == (["500"], True)

    leaf = client.get(asking.approval.run.get_absolute_url())
    assert "Delegated to invoice" in words(client.get(link(leaf, "Child of supplier, at step 1"), follow=True))
    assert link(leaf, "The whole tree") == link(page, "Children")

    assert poll(client, page).status_code == 204
    engine.decide("abe", "approve")
    assert "Review it" not in words(poll(client, page))


@pytest.mark.both_databases
def test_the_pages_of_a_parent_take_a_constant_number_of_queries(engine, signed_in):
    engine.load(supplier, invoice)
    client = signed_in("val")

    def queries(count):
        address = engine.work(engine.start(supplier, [500] * count)).get_absolute_url()
        with CaptureQueriesContext(connection) as made:
            seen = [words(client.get(address + page)) for page in ("", "children/", "waterfall/")]
        assert f"{count - 5} more" in seen[0]
        return len([query for query in made if "people_installation" not in query["sql"]])

    assert queries(6) == queries(15)


def test_a_map_counts_once_in_a_fork_too(engine, signed_in, cast):
    @workflow
    def idle(ctx, input):
        return input

    @workflow
    def batch(ctx, input):
        ctx.map(idle, range(4))
        ctx.sleep(0)

    engine.load(batch, idle)
    first = engine.work(engine.start(batch))
    second = engine.work(fork(cast.opal, first.id, ForkOptions(5)))
    for run in (first, second, engine.work(fork(cast.opal, second.id, ForkOptions(5)))):
        assert "Steps 5, which count as 2 of 100" in words(signed_in("val").get(run.get_absolute_url()))
