"""Resuming with today's call, in the engine, the API and the console."""

from contextlib import suppress

import pytest
from django.urls import reverse

from approvals.gate import BACKENDS
from approvals.models import Approval
from runs.control import forking, operating
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from sayso import Rejected, Retry, Retryable, ToolError, workflow
from sayso.exceptions import Conflict
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL, events, history, output
from tests.support.pages import words
from tests.support.post import Post, decide, resume


@pytest.fixture
def post():
    return Post()


def letter(post, **more):
    @workflow
    def letter(ctx):
        with suppress(Rejected, ToolError):
            return ctx.call(post.send, to="a", **more)

    return letter


def doing(function):
    @workflow(name="letter")
    def changed(ctx):
        return function(ctx)

    return changed


def outdated(engine, post, decision="approve", **answer):
    """A run whose call was decided, and has since gained an argument."""
    run = engine.run(letter(post))
    engine.decide("ada", decision, engine.pending(run)[0], **answer)
    engine.load(letter(post, body="Please."))
    assert engine.work(run).reason == "code_changed"
    return run


@pytest.mark.both_databases
def test_todays_call_is_a_new_proposal_and_the_old_approval_is_withdrawn(engine, post):
    run = resume(engine, outdated(engine, post), afresh=True)
    assert ([each.state for each in Approval.objects.order_by("step")], post.sent) == (["withdrawn", "pending"], [])
    engine.decide("ada", "approve")
    assert (output(engine.work(run)), post.bodies, run.flags) == ("sent to a", ["Please."], "")


def test_an_edit_does_not_carry_over(engine, post):
    resume(engine, outdated(engine, post, "edit", args={"to": "z", "body": "Edited."}), afresh=True)
    [asked] = engine.pending()
    assert (asked.shown["args"], asked.decisions) == ({"to": "a", "body": "Please."}, [])


def test_a_vote_towards_a_quorum_does_not_carry_over(engine, post):
    run = engine.run(letter(post), policies="policies: [{name: two, then: ask, quorum: 2}]")
    engine.decide("ada", "approve")
    engine.load(letter(post, body="Please."))
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    resume(engine, resume(engine, run), afresh=True)
    engine.decide("abe", "approve")
    assert (engine.work(run).state, post.sent, engine.pending()[0].voters) == ("waiting", [], ["abe"])


def test_a_rejection_stays_on_the_record_and_todays_call_is_asked(engine, post):
    run = resume(engine, outdated(engine, post, "reject", reason="Rude."), afresh=True)
    assert (history(run).steps[0].outcome["reason"], len(engine.pending())) == ("Rude.", 1)


def test_the_record_says_who_replaced_what(engine, post, signed_in):
    run = resume(engine, outdated(engine, post), afresh=True)
    page = words(signed_in("opal").get(run.get_absolute_url()))
    assert "opal set step 1 aside" in page
    assert "opal resumed the run with today's call" in page
    old = words(signed_in("ada").get(Approval.objects.get(step=1).get_absolute_url()))
    assert "opal resumed the run with today's call in place of this one. It did not run." in old


@pytest.mark.parametrize("fault", [None, Retryable(), OSError(), ToolError()])
def test_a_call_that_was_attempted_is_never_replaced(engine, fault):
    post = Post(retry=Retry(delay=600))
    post.faults["a"] = fault

    def steps(ctx, **more):
        with suppress(ToolError):
            ctx.call(post.send, to="a", **more)
        ctx.sleep(600)

    run = engine.run(doing(steps), policies=ALLOW_ALL)
    engine.load(doing(lambda ctx: steps(ctx, body="Please.")))
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    before = resume(engine, engine.work(run)).head_seq
    with pytest.raises(Conflict, match=r"Step 1 \(send\) has already been carried out or attempted.*ctx.patched"):
        resume(engine, run, afresh=True)
    assert (engine.work(run).reason, run.head_seq) == ("code_changed", before)


def test_a_step_is_not_replaced_if_a_later_one_was_attempted(engine, post):
    def steps(ctx, note):
        ctx.note("n", note)
        ctx.call(post.send, to="a")
        ctx.sleep(60)

    run = engine.run(doing(lambda ctx: steps(ctx, "old")), policies=ALLOW_ALL)
    engine.load(doing(lambda ctx: steps(ctx, "new")))
    with pytest.raises(Conflict, match="Step 2"):
        resume(engine, engine.after(run, minutes=2), afresh=True)


def test_in_a_batch_only_the_changed_items_are_replaced(engine, post):
    run = engine.run(post.mailing(*"abcd"))
    decide(engine, "approve", "b")
    engine.work()
    decide(engine, "approve", "a", "d")
    engine.load(post.mailing(*"xbcd"))
    resume(engine, engine.work(run), afresh=True)
    assert ([each.shown["args"]["to"] for each in engine.pending()], post.sent) == (["c", "x"], ["b", "d"])
    assert {each.approval.batch for each in engine.pending()} == {f"{run.id}-1"}
    decide(engine, "approve")
    assert output(engine.work(run)) == [f"sent to {name}" for name in "xbcd"]


def test_a_batch_whose_sent_item_has_changed_is_refused(engine, post):
    run = engine.run(post.mailing(*"ab"))
    decide(engine, "approve", "a")
    engine.work()
    decide(engine, "approve", "b")
    engine.load(post.mailing(*"xy"))
    with pytest.raises(Conflict, match="Step 1"):
        resume(engine, engine.work(run), afresh=True)


@pytest.mark.parametrize(
    "old",
    [
        lambda ctx, post: ctx.sleep(60),
        lambda ctx, post: ctx.ask("Which?"),
        lambda ctx, post: ctx.wait_for("paid", 60),
        lambda ctx, post: ctx.call_all(post.send, [{"to": "x"}, {"to": "y"}]),
    ],
    ids=["sleep", "question", "wait", "batch"],
)
def test_any_wait_gives_way_to_todays_call(engine, post, old, signed_in):
    run = engine.run(doing(lambda ctx: old(ctx, post)))
    engine.load(letter(post))
    operating.pause(engine.cast.opal, run.id, BACKENDS)
    resume(engine, resume(engine, run), afresh=True)
    assert "set step 1 aside" in words(signed_in("opal").get(run.get_absolute_url()))
    engine.decide("ada", "approve")
    assert (output(engine.work(run)), post.sent) == ("sent to a", ["a"])


def test_a_question_that_was_answered_in_its_old_words_is_asked_again(engine):
    run = engine.run(doing(lambda ctx: ctx.ask("Keep it?")))
    engine.load(doing(lambda ctx: ctx.ask("Delete it?")))
    engine.decide("ada", "answer", answer="Yes")
    resume(engine, engine.work(run), afresh=True)
    engine.decide("ada", "answer", answer="No")
    assert output(engine.work(run)) == "No"


def test_code_that_now_returns_there_finishes_the_run(engine, post):
    run = outdated(engine, post)
    engine.load(doing(lambda ctx: "nothing to send"))
    assert (output(resume(engine, resume(engine, run), afresh=True)), post.sent) == ("nothing to send", [])


def test_code_that_now_raises_there_has_no_call_to_offer(engine, post):
    run = outdated(engine, post)
    engine.load(doing(lambda ctx: 1 / 0))
    with pytest.raises(Conflict, match="Today's code raises an error here"):
        resume(engine, resume(engine, run), afresh=True)


def test_a_worker_with_the_old_code_does_not_get_the_run_back(engine, post):
    @workflow(name="letter")
    def polite(ctx):
        return ctx.call(post.send, to="a", body="Please.")

    run = engine.run(letter(post))
    engine.decide("ada", "approve")
    engine.load(polite)
    engine.work(run)
    old = LocalWorker(Catalog([letter(post)]), BACKENDS)
    old.publish()
    old.beat()
    resume(engine, run, afresh=True)
    assert [each.shown["args"]["body"] for each in engine.pending()] == ["Please."]


def test_a_fork_passes_over_the_step_that_was_replaced(engine, post):
    run = resume(engine, outdated(engine, post), afresh=True)
    fork = engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(2, result="given")))
    assert output(fork) == "given"


def test_a_secret_of_todays_call_is_masked_wherever_the_pause_is_shown(engine, signed_in, api):
    plain, post = Post(), Post(secret=["body"])
    run = engine.run(letter(plain))
    engine.decide("ada", "approve")
    engine.load(letter(post, body="hunter2-pin"))
    engine.work(run)
    shown = [signed_in("opal").get(run.get_absolute_url()), *map(api("opal").get, (f"/runs/{run.id}/events", "/runs"))]
    assert [("code_changed" in each.text.replace(" ", "_"), "hunter2" in each.text) for each in shown] == [
        (True, False)
    ] * 3


def test_the_page_compares_the_calls_and_resumes_with_todays(engine, post, signed_in):
    run, opal = outdated(engine, post), signed_in("opal")
    assert "Recorded send step 1 To a Today send To a Body Please." in words(opal.get(run.get_absolute_url()))
    seen = events(run, "run.paused")[-1].seq
    assert opal.post(run.get_absolute_url(), {"action": "afresh", "pause": seen}).status_code == 302
    engine.work()
    assert len(engine.pending()) == 1


def test_a_page_from_before_the_latest_pause_replaces_nothing(engine, post, signed_in):
    run = outdated(engine, post)
    seen = events(run, "run.paused")[-1].seq
    engine.load(letter(post, body="Now!"))
    resume(engine, run)
    refused = signed_in("opal").post(run.get_absolute_url(), {"action": "afresh", "pause": seen})
    assert (refused.status_code, events(run, "call.replaced")) == (409, [])


def test_the_list_resumes_several_and_says_why_it_leaves_one_out(engine, post, signed_in):
    runs, opal = [outdated(engine, post), outdated(engine, post)], signed_in("opal")
    operating.pause(engine.cast.opal, (other := engine.start(letter(post))).id, BACKENDS)
    assert "Resume with today's call…" in words(opal.get("/runs/"))
    form = {"action": "afresh", "id": [each.id for each in (*runs, other)]}
    page = words(opal.post(reverse("operate_together"), form))
    assert "Resume these 2 runs with today's call?" in page
    assert "the code now does send(to='a', body='Please.')" in page
    assert "Only a run that is paused as code_changed" in page
    assert "2 of 3 resumed" in words(opal.post(reverse("operate_together"), form | {"confirmed": "1"}))
    engine.work()
    assert len(engine.pending()) == 2


def test_the_api_resumes_one_or_several(engine, post, api):
    one, two, opal = outdated(engine, post), outdated(engine, post), api("opal")
    assert opal.post(f"/runs/{one.id}/resume", {"afresh": True}).json()["state"] == "queued"
    done = opal.post("/runs/bulk", {"action": "resume", "afresh": True, "ids": [one.id, two.id]}).json()
    assert [each["status"] for each in done["items"]] == [409, 200]
    engine.work()
    assert len(engine.pending()) == 2


def test_the_api_refuses_afresh_where_it_means_nothing(engine, post, api):
    run, opal = outdated(engine, post), api("opal")
    assert "either" in problem(opal.post(f"/runs/{run.id}/resume", {"afresh": True, "result": 1}), 422)
    assert "only with" in problem(opal.post("/runs/bulk", {"action": "cancel", "afresh": True, "ids": [run.id]}), 422)
    problem(api("rae").post(f"/runs/{run.id}/resume", {"afresh": True}), 403)
    assert engine.work(run).reason == "code_changed"
