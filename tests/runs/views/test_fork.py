"""The state at a step, the fork form, and two runs side by side."""

from runs.models import Run
from runs.states import StepKind
from runs.steps import Step
from runs.views.compare import aligned
from sayso import Agent, Budget, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call, history
from tests.support.pages import link, text_of, words
from tests.support.shop import Shop, then_raise


@tool(effect="read", secret=["pin"])
def unlock(pin: str) -> str:
    return f"Opened with {pin}"


def test_a_step_shows_what_the_run_had_just_before_it(engine, signed_in):
    shop, plan = Shop(), call("update_plan", steps=[{"text": "Refund it", "status": "doing"}])
    script = Script([plan, call("unlock", pin="swordfish")], call("refund", order_id="A1", amount=5), "Done.")
    tools = [shop.refund, unlock]
    agent = Agent(
        "support", model=script.model, instructions="Be kind.", tools=tools, plan=True, budget=Budget(steps=20)
    )
    address, client = engine.run(agent, "My pin is swordfish").get_absolute_url(), signed_in("val")
    first, last = (words(client.get(f"{address}steps/{number}/")) for number in (1, 5))
    assert ("Refund it Doing" in first, "Opened with" in first, "Steps 20 of 20" in first) == (False, False, True)
    for part in ("Be kind.", "My pin is", "Result: Opened with", "Refund it Doing", "Steps 16 of 20", "scripted"):
        assert part in last
    assert "Approvals pending during it Refund $5.00 on order A1" in last
    assert "swordfish" not in first + last
    assert "Fork from here" not in last


def test_the_fork_form_changes_only_what_was_changed_and_keeps_what_it_refuses(engine, signed_in):
    script = Script(call("unlock", pin="swordfish"), "Open.")
    agent = Agent("support", model=script.model, instructions="Be kind.\nBe brief.\n", tools=[unlock])
    run, client = engine.run(agent, "My pin is\nswordfish"), signed_in("opal")
    address = f"{run.get_absolute_url()}fork/"
    page = client.get(f"{address}?step=2")
    form = {name: text.replace("\n", "\r\n") for name, text in page.context["form"].items()}
    assert ("Step 2 here: unlock" in words(page), "swordfish" in page.text) == (True, False)
    for change, cause in [
        ({"input": form["input"] + " please"}, "holds a hidden value"),
        ({"step": "9"}, "must be from 1 to 3"),
        ({"step": "two"}, "Write it in digits"),
        ({"step": "1", "result": "Open."}, "step 1 is none"),
    ]:
        refused = client.post(address, form | {"instructions": "A long thought"} | change)
        assert (refused.status_code, cause in text_of(refused.text), "A long thought" in refused.text) == (
            422,
            True,
            True,
        )

    form |= {"result": '{"open": false}', "csrfmiddlewaretoken": str(page.context["csrf_token"])}
    clicked, landed = client.post(address, form), client.post(address, form, follow=True)
    assert clicked.url == landed.request["PATH_INFO"]
    fork = engine.work(Run.objects.get(forked_from=run))
    assert (history(fork).input, history(fork).fork.keys()) == ("My pin is\nswordfish", {"began", "step", "by"})
    assert script.told == [{"status": "succeeded", "result": '{"open": false}', "message": script.told[0]["message"]}]
    assert "Forked by opal, to go on afresh from step 2" in words(landed)
    assert "Requested by rae, forked by opal" in words(landed)
    assert 'Pin: •••••• → {"open": false}' in words(landed)
    assert link(landed, "Forked from") == run.get_absolute_url()
    assert link(client.get(run.get_absolute_url()), "Fork 1") == fork.get_absolute_url()

    compared = words(client.get(link(landed, "Compare")))
    assert "They part at step 2 Step 1 is the same in both" in compared
    assert ("Differs in result" in compared, "swordfish" in compared) == (True, False)


def test_an_input_that_is_edited_for_a_fork_keeps_its_line_endings(engine, signed_in):
    run = engine.run(Agent("support", model=Script("Hello.").model), "Dear shop,\r\nit leaks.")
    signed_in("opal").post(f"{run.get_absolute_url()}fork/", {"step": "1", "input": "Dear shop,\r\nit drips."})
    assert history(Run.objects.get(forked_from=run)).created.data["input"] == "Dear shop,\r\nit drips."


def test_a_run_with_a_write_in_doubt_says_why_it_cannot_be_forked(engine, signed_in):
    shop = Shop()
    shop.faults = [then_raise]
    refused = signed_in("opal").post(
        f"{engine.run(shop.goodwill, policies=ALLOW_ALL).get_absolute_url()}fork/", {"step": 1}
    )
    assert (refused.status_code, "not known whether step 2 happened" in refused.text) == (409, True)


def test_any_two_runs_are_compared_if_both_may_be_seen(engine, signed_in):
    @workflow
    def opener(ctx, input):
        return [ctx.call(Shop().get_order, order_id=each) for each in input]

    engine.load(opener)
    mine, twin, other = (engine.start(opener, ["A1", "B2"]) for _ in range(3))
    theirs = engine.start(opener, ["A1", "A1", "B2"], by="max")
    engine.work()
    address, client = f"{mine.get_absolute_url()}compare/", signed_in("rae")
    assert (other.id in (offer := client.get(address).text), theirs.id in offer) == (True, False)
    assert client.get(address, {"with": theirs.id}).status_code == 404
    assert "steps are the same" in words(client.get(address, {"with": f" http://host/runs/{twin.id.upper()}/?at=3"}))
    seen = words(signed_in("val").get(address, {"with": theirs.id}))
    assert all(part in seen for part in ("part at step 2", "Differs in arguments, result", "Only in this run"))


def test_a_step_that_one_run_alone_took_does_not_shift_the_rest():
    def steps(*tools):
        return [Step(number, StepKind.TOOL, number, tool=name) for number, name in enumerate(tools, 1)]

    pairs = aligned(steps("a", "c", "d"), steps("a", "b", "c", "e"))
    assert [[step and step.tool for step in pair.sides] for pair in pairs] == [
        ["a", "a"],
        [None, "b"],
        ["c", "c"],
        ["d", "e"],
    ]
