"""Asking for changes on the pages and through the API, and what the next approver is shown of it."""

import pytest

from approvals.policies.history.backtest import past_calls
from sayso import Preview, Rejected, tool, workflow
from tests.support.api import problem
from tests.support.diffs import changed
from tests.support.engine import output
from tests.support.forms import browser_of, form_on
from tests.support.shop import Shop

NOTE = "Keep the <old> column."


def migration(engine, versions):
    """Start a workflow that proposes one and the same call, whose diff is the next version after each request."""

    @tool
    def commit(message: str) -> None:
        """Commit the files."""

    commit.preview(lambda: Preview("Commit", diff={"up.sql": (None, versions[0]), "same.py": ("a\n", "b\n")}))

    @workflow
    def coder(ctx, input):
        for _ in range(3):
            try:
                return ctx.call(commit, message="Migrate")
            except Rejected:
                continue
        return None

    return engine.run(coder, policies="policies: [{name: any, then: ask, approvers: [finance]}]")


def send_back(engine, reason=NOTE):
    [detail] = engine.pending()
    form = form_on(browser_of("fay"), detail.approval.get_absolute_url(), "Send it back")
    return form.send("Send it back", reason=reason, follow=True)


def earlier_try(engine, who):
    page = browser_of(who).get(engine.pending()[0].approval.get_absolute_url()).text
    return page, page.partition('id="earlier-try"')[2].partition("What it <span")[0]


def test_the_next_approver_sees_the_request_and_what_differs_since(engine):
    versions = ["drop old\nadd new\n"]
    migration(engine, versions)
    assert "Changes requested by fay" in send_back(engine).text
    versions[0] = "add new\n"
    engine.work()
    page, section = earlier_try(engine, "fin")
    assert ("fay asked for changes" in section, "Keep the &lt;old&gt; column." in section) == (True, True)
    assert (changed(section), "same.py" in section, "Rejected before" in page) == (["−drop old"], False, False)


@pytest.mark.full
def test_a_try_in_which_nothing_differs_says_so(engine):
    migration(engine, ["add new\n"])
    send_back(engine)
    engine.work()
    assert "the same as then" in earlier_try(engine, "fin")[1]


def test_a_request_that_was_put_to_others_is_not_quoted(engine):
    migration(engine, ["add new\n"])
    send_back(engine)
    engine.set_policies("policies: [{name: any, then: ask}]")
    engine.work()
    page, section = earlier_try(engine, "abe")
    assert ("other people turned down" in section, "Keep the" in page) == (True, False)


def test_a_blank_request_is_refused_with_its_form_open(engine):
    migration(engine, ["add new\n"])
    refused = send_back(engine, " ")
    assert (refused.status_code, 'id="revising" hx-preserve open' in refused.text) == (422, True)


@pytest.fixture
def batch(engine):
    shop = Shop()

    @workflow
    def both(ctx, input):
        ends = ctx.call_all(shop.refund, [{"order_id": order, "amount": 1} for order in ("A1", "B2")])
        return [[each.revise, each.reason] for each in ends]

    return engine.run(both), [each.approval for each in engine.pending()]


def test_a_batch_page_sends_one_back_and_drops_another_each_with_its_own_words(engine, batch):
    run, (first, second) = batch
    form = form_on(browser_of("abe"), f"/approvals/batches/{first.batch}/", "Review your choices")
    picks = {f"pick-{first.id}": "revise", f"pick-{second.id}": "reject", "confirmed": "1", "reason": "No."}
    assert (form.send("Review your choices", **picks).status_code, len(engine.pending())) == (422, 2)
    assert "Sent back 1, dropped 1" in form.send("Review your choices", **picks, changes="Less.").text
    assert output(engine.work(run)) == [[True, "Less."], [False, "No."]]


def test_the_api_asks_for_changes_singly_and_in_bulk(engine, api, batch):
    _, (first, second) = batch
    abe, path = api("abe"), f"/approvals/{first.id}/decisions"
    assert "Say what should change" in problem(abe.post(path, {"decision": "revise"}), 422)
    single = abe.post(path, {"decision": "revise", "reason": "Less."}).json()
    [bulk] = abe.post("/approvals/decisions", {"ids": [second.id], "decision": "revise", "reason": "?"}).json()["items"]
    assert [(each["state"], each["revise"]) for each in (single, bulk["approval"])] == [("rejected", True)] * 2


def test_a_backtest_counts_a_request_for_changes_as_an_objection(engine, batch):
    engine.decide("abe", "revise", engine.pending()[0], reason="Less.")
    assert [each.objected for each in past_calls()] == [True, False]
