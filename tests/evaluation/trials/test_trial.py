import json

import pytest

from approvals.policies import files
from evaluation.sandbox.driver import Crash
from evaluation.trials.trial import FaultInjector
from runs.models import Run
from sayso import Agent, Breaker, Retry, Retryable, Tool, ToolError, Unverified, tool, workflow
from tests.evaluation.trials import elsewhere
from tests.support.engine import Script, call
from tests.support.services import JsonServer
from tests.support.shop import Shop

GOODWILL = """
    agent: goodwill
    input: 30
    results:
      - {tool: get_order, result: {id: A1}}
      - {tool: refund, preview: Refund it, result: {refunded: 30}}
"""


class Listener(JsonServer):
    def __init__(self):
        self.heard = []
        super().__init__()

    def answer(self, path, body):
        self.heard.append(path)
        return 200, {}


class Trouble(FaultInjector):
    """The tool `main` is down, and the answer of the first `post` is lost."""

    def tool(self, trial, tool, args, call, proceed):
        if tool.name == "main":
            raise Retryable("down")
        result = proceed()
        if tool.name == "post":
            raise ConnectionResetError
        return result


def test_no_real_tool_or_hook_is_called_however_it_is_reached(play):
    reached = []

    def real(name):
        return lambda *args, **more: reached.append(name)

    spare = Tool(name="spare", schema={}, function=real("fallback"))
    main = Tool(name="main", schema={}, function=real("main"), fallback=spare, breaker=Breaker(failures=1))
    for each in (main, spare):
        for hook in ("preview", "reconcile", "verify", "redact"):
            getattr(each, hook)(real(hook))

    with Listener() as server:
        urls = {name: f"{server.url}/{name}" for name in ("url", "preview_url", "reconcile_url")}
        post = Tool.http(name="post", schema={}, signing_key="whsec_" + "A" * 44, **urls)

        @workflow
        def everything(ctx):
            made_late = Tool(name="late", schema={}, function=real("late"))
            return [ctx.call(main), ctx.call(post), ctx.call(elsewhere.wipe, disk="a"), ctx.call(made_late)]

        case = """
            agent: everything
            input:
            results: [{tool: spare, result: 1}, {tool: post, result: 2},
                      {tool: wipe, result: c}, {tool: late, result: 4}]
            expect: {output: [1, 2, c, 4]}
        """
        assert play(case, everything, injector=Trouble()).problems == []
    assert (reached, elsewhere.reached, server.heard) == ([], [], [])
    assert [effect.tool for effect in play.trial.ledger] == ["spare", "post", "wipe", "late"]


def test_a_call_with_no_recorded_result_fails_the_case_even_if_the_agent_copes(play):
    shop = Shop()
    verdict = play(GOODWILL.replace("preview:", "args: {amount: 31}, preview:"), shop.goodwill)
    assert verdict.problems == ['refund(order_id="A1", amount=30.0, notify=true) has no recorded result.']
    assert (shop.reads, shop.keys, play.trial.ledger) == (0, [], [])


@pytest.mark.both_databases
def test_the_installation_is_left_untouched_and_still_works(play, engine):
    shop = Shop()
    before = engine.run(shop.goodwill)
    assert play(GOODWILL, shop.goodwill).passed
    assert list(Run.objects.all()) == [before]
    engine.decide("abe", "approve")
    assert engine.work(before).state == "completed"


@pytest.mark.parametrize(
    ("decision", "output", "landed"),
    [
        ("refund, decision: reject, reason: Too much", "Rejected by approver: Too much", []),
        ("refund, decision: edit, edit: {amount: 7}", {"refunded": 30}, [7]),
        ("refund, decision: expire", "Rejected by None: Nobody decided before the deadline.", []),
        ("refund, decision: approve, after: 4d", "Rejected by None: Nobody decided before the deadline.", []),
        ("refund, decision: deny, reason: Never", "Rejected by None: Never", []),
        ("get_order, decision: reject", None, []),
    ],
)
def test_the_decisions_of_the_case_are_given(play, decision, output, landed):
    play(f"{GOODWILL}    decisions: [{{tool: {decision}}}]", Shop().goodwill)
    assert (play.trial.trace.output, [effect.args["amount"] for effect in play.trial.ledger]) == (output, landed)


def test_policies_get_the_approvers_that_they_want(play):
    rules = files.parse("policies: [{name: two, tools: [refund], then: ask, approvers: [finance], quorum: 2}]")
    assert play(GOODWILL, Shop().goodwill, policies=rules).passed
    assert ([each.quorum for each in play.trial.answered], len(play.trial.ledger)) == ([2], 1)


def test_a_cases_approver_signs_where_a_policy_wants_a_passkey(play):
    rules = files.parse("policies: [{name: signed, tools: [refund], then: ask, confirm: passkey}]")
    assert (play(GOODWILL, Shop().goodwill, policies=rules).passed, len(play.trial.ledger)) == (True, 1)


def test_results_come_in_turn_and_time_is_the_cases_own(play):
    @tool(effect="read", retry=Retry(delay=0))
    def status() -> str: ...

    @workflow
    def poller(ctx):
        seen = []
        for _ in range(4):
            try:
                seen.append(ctx.call(status))
            except ToolError as error:
                seen.append(error.result if isinstance(error, Unverified) else str(error))
            ctx.sleep(86400)
        return [*seen, ctx.now().date()]

    case = """
        agent: poller
        at: 2024-05-15T09:00:00Z
        input:
        results: [{tool: status, error: Down}, {tool: status, result: odd, unverified: Odd}, {tool: status, result: up}]
        expect: {output: [Down, odd, up, up, 2024-05-19]}
    """
    assert play(case, poller).problems == []


def test_a_crash_inside_a_write_is_settled_from_the_ledger(play):
    class Crasher(FaultInjector):
        def point(self, trial, name):
            if name == "after:tool" and trial.ledger and not trial.driver.crashes:
                raise Crash

    assert play(GOODWILL, Shop().goodwill, injector=Crasher()).passed
    assert ([each.kind for each in play.trial.answered], len(play.trial.ledger)) == (["action", "outcome"], 1)


def test_a_live_model_is_asked_and_a_recorded_one_needs_no_key(play):
    case = "{agent: helper, input: Hi, follow_ups: [Bye], replies: [Recorded], expect: {output: Live}}"
    assert play(case, Agent("helper", model=Script("Live").model), recorded=False).passed
    problems = play(case, Agent("helper", model="openai-chat:gpt-4o")).problems
    assert problems[0] == "The model of helper was asked for reply 2, and has 1."
    assert play.trial.trace.answers[0][0] == "Recorded"


def test_a_live_provider_is_given_real_time_to_recover(play, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr("evaluation.trials.standins.sleep", sleep)
    agent = Agent("helper", model=Script(ConnectionError(), "Back.").model, retry=Retry(delay=8))
    assert play("{agent: helper, input: Hi, follow_ups: [Again]}", agent, recorded=False).passed
    assert [seconds >= 4 for seconds in waits] == [True]


def test_a_trimmed_conversation_keeps_its_place_among_the_replies(play):
    replies = [{"say": "long " * 50, "calls": {"tool": "get_order", "args": {"order_id": each}}} for each in "ABCD"]
    results = [{"tool": "get_order", "result": {}}]
    case = json.dumps({"agent": "helper", "input": "Hi", "results": results, "replies": [*replies, "End"]})
    assert play(case, Agent("helper", model="any:thing", tools=Shop().tools, window=100)).problems == []
    assert (play.trial.trace.output, play.trial.trace.steps) == ("End", 9)


def test_a_case_that_does_not_fit_its_agent_says_why(play):
    shop = Shop()
    assert "Did you mean 'goodwill'?" in play("{agent: godwill, input: 1}", shop.goodwill).problems[0]
    edit = f"{GOODWILL}    decisions: [{{tool: refund, decision: edit, edit: {{amount: lots}}}}]"
    assert "amount" in play(edit, shop.goodwill).problems[0]
    looping = Agent("looping", model=Script(call("get_order", order_id="A1")).model, tools=shop.tools)
    assert "paused" in play(GOODWILL.replace("goodwill", "looping"), looping, recorded=False).problems[0]
