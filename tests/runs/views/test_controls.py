"""The forms that pause and resume a run, sent as a browser sends them."""

import pytest

from approvals.gate import BACKENDS
from runs.control import operating
from runs.models import Run
from sayso import Agent, Budget, Retry, Retryable, ToolError, tool, workflow
from tests.runs.control.test_retrying import Bank
from tests.runs.control.test_trees import sleeping_tree, spending_tree
from tests.runs.engine.test_children import mapper_of, team
from tests.support.engine import ALLOW_ALL, Script, call, history, output
from tests.support.forms import Page, browser_of, form_on
from tests.support.pages import poll, text_of, words
from tests.support.shop import Shop


@pytest.fixture
def opal(cast):
    return browser_of("opal")


def resume_form(client, run):
    return form_on(client, run.get_absolute_url(), "Resume")


def paused_child():
    return Run.objects.filter(state="paused").earliest("id")


def test_a_plain_resume_grants_nothing_and_the_parents_budget_holds(engine, opal):
    run = spending_tree(engine, own=5000)
    child = paused_child()
    assert resume_form(opal, child).send("Resume").status_code == 302
    assert (engine.work(child).reason, child.input_tokens, history(child).budget) == ("budget", 0, {})
    assert history(run).budget == {}


def test_a_childs_form_raises_the_budget_that_paused_it(engine, opal):
    run = spending_tree(engine)
    resume_form(opal, paused_child()).send("Resume", **{f"shared-{run.id}-tokens": "3,000"})
    assert (engine.work(run).state, history(run).budget) == ("completed", {"tokens": 3000})


def test_a_child_can_be_given_tokens_of_its_own(engine, opal):
    spending_tree(engine)
    child = paused_child()
    resume_form(opal, child).send("Resume", **{"budget-tokens": "1,000"})
    assert (engine.work(child).state, Run.objects.filter(state="paused").count()) == ("completed", 1)


def test_a_waiting_parent_offers_to_raise_the_budget_that_paused_its_children(engine, opal):
    run = spending_tree(engine)
    answer = resume_form(opal, run).send("Resume those runs", follow=True, **{"budget-tokens": "3000"})
    assert "and 2 runs below it" in words(answer)
    assert engine.work(run).state == "completed"


def test_a_stale_form_leaves_a_colleagues_grant_alone(engine, opal, cast):
    run = engine.run(Shop().goodwill, budget={"steps": 1, "cost": 0.125})
    stale = resume_form(opal, run)
    resume_form(browser_of("ada"), run).send("Resume", **{"budget-steps": "1,000"})
    operating.pause(cast.ada, run.id, BACKENDS)
    stale.send("Resume", **{"budget-cost": "$2.50"})
    assert history(run).budget == {"steps": 1000, "cost": 2.5}


def test_a_refused_form_keeps_its_call_and_all_else_that_was_entered(engine, opal, cast):
    shop = Shop(retry=Retry(delay=60))
    shop.faults = [Retryable()]
    refunds = [call("refund", order_id="A1", amount=amount) for amount in (1, 2)]
    run = engine.run(Agent("support", model=Script(refunds, "Done.").model, tools=shop.tools), policies=ALLOW_ALL)
    operating.pause(cast.opal, run.id, BACKENDS)
    entered = {"step": ["3"], "result": ['{"by": "cheque"}'], "note": ["\nGo on."], "budget-steps": ["many"]}
    refused = resume_form(opal, run).send("Resume", **entered)
    again = Page(refused).form("Resume")
    assert (refused.status_code, {name: again.values[name] for name in entered}) == (422, entered)
    again.send("Resume", **{"budget-steps": "200"})
    assert [step.outcome.get("result") for step in history(run).steps[1:]] == [None, {"by": "cheque"}]


def test_what_was_entered_is_shown_if_a_colleague_resumed_first(engine, opal):
    run = engine.run(Bank().order, policies=ALLOW_ALL)
    late = resume_form(opal, run)
    resume_form(browser_of("ada"), run).send("Resume")
    refused = late.send("Resume", result="by cheque")
    assert (refused.status_code, "Your result for step 1: by cheque" in text_of(refused.text)) == (409, True)


def test_the_form_names_the_failed_step_and_what_was_done_after_it(engine, opal):
    run = engine.run(Bank().order, policies=ALLOW_ALL)
    page = words(opal.get(run.get_absolute_url()))
    assert "Resume from step 1, which failed After that step it also called tell , tell ." in page
    resume_form(opal, run).send("Resume", result="by cheque")
    assert output(engine.work(run)) == ["by cheque", False]


@pytest.mark.parametrize("how", ["resume", "fork"])
def test_a_corrected_result_has_the_type_that_the_tool_returns(engine, opal, how):
    @tool(effect="read")
    def reference() -> str:
        raise ToolError("down")

    @workflow
    def lookup(ctx):
        return ctx.call(reference)

    run = engine.run(lookup)
    if how == "resume":
        resume_form(opal, run).send("Resume", result="48213.10")
    else:
        form_on(opal, f"/runs/{run.id}/fork/", "Start").send("Start", result="48213.10")
    assert output(engine.work(Run.objects.latest("id"))) == "48213.10"


def test_pausing_says_how_many_runs_it_stopped_and_a_child_points_to_its_ancestor(engine, opal):
    _, run = sleeping_tree(engine)
    answer = form_on(opal, run.get_absolute_url(), "Pause").send("Pause", follow=True)
    assert "You paused the run and 4 runs below it." in words(answer)
    child = words(opal.get(Run.objects.latest("id").get_absolute_url()))
    assert ("first resume the paused run of boss" in child, "Resume the run" in child) == (True, False)


def test_resume_is_withdrawn_from_a_failed_child_when_its_parent_is_cancelled(engine, opal, cast):
    @workflow(budget=Budget(steps=5))
    def child(ctx, n):
        ctx.sleep(60 / n)

    run = team(engine, mapper_of(child), child, input=[0, 1])
    failed = run.children.get(state="failed")
    page = opal.get(failed.get_absolute_url())
    assert "Resume the run" in page.text
    operating.cancel(cast.opal, run.id, BACKENDS)
    update = poll(opal, page).text
    assert ("innerHTML:#controls" in update, "Resume the run" in update) == (True, False)
    review = form_on(opal, "/runs/", "Resume the ticked").send("Resume the ticked", id=failed.id)
    assert "was cancelled" in words(review).split("Left out")[1]


def test_runs_are_paused_in_bulk_from_the_list(engine, opal):
    sleeping_tree(engine)
    listed = form_on(opal, "/runs/", "Pause the ticked")
    assert not any("Resume" in label for label, _ in listed.buttons)
    confirming = listed.send("Pause the ticked", id=listed.controls["id"].choices)
    assert "5 of 5 paused" in words(Page(confirming).form("Pause 5 runs").send("Pause", follow=True))
    assert set(Run.objects.values_list("state", flat=True)) == {"paused"}
