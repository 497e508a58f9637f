"""What a chat token can do in its conversation, and what it sees."""

import base64
import json
from functools import partial
from typing import Literal

import pytest
from asgiref.sync import async_to_sync
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage

from approvals.gate import BACKENDS
from runs.control import operating
from runs.models import Event, Run
from sayso import Agent, workflow
from sayso.exceptions import Forbidden
from tests.support.api import Api, Customer, problem
from tests.support.engine import Script, call, history, together


def streamed(customer, run):
    """Return the events of an ended run's stream, as names and data."""

    async def read(response):
        return b"".join([chunk async for chunk in response.streaming_content]).decode()

    blocks = async_to_sync(read)(customer.get(f"/runs/{run}/stream")).split("\n\n")[:-1]
    fields = [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]
    return [(each["event"], json.loads(each["data"])) for each in fields]


def all_that_it_sees(customer, run):
    """Without ids and times, which may hold any digits."""
    turns = [*customer.items("/runs"), customer.get(f"/runs/{run}").json()]
    return json.dumps(
        [[turn | {"id": "", "continues": "", "created_at": ""} for turn in turns], streamed(customer, run)]
    )


def note(size):
    return [{"name": "note.txt", "media_type": "text/plain", "data": base64.b64encode(b"x" * size).decode()}]


def costly(*texts):
    """A model that reports 1,000 tokens for each reply."""
    return Script(
        *(ModelResponse([TextPart(text)], usage=RequestUsage(input_tokens=990, output_tokens=10)) for text in texts)
    )


# Taking turns.


def test_every_turn_has_the_tokens_context_and_labels_and_its_issuer_as_requester(api, engine, greeter, cast):
    customer = Customer(api("rae"), context={"customer": "ana"}, labels={"site": "shop"})
    for run in (Run.objects.get(id=customer.say()), Run.objects.get(id=customer.say(agent="support"))):
        created = history(run).created
        assert (created.data["context"], run.labels) == ({"customer": "ana"}, {"site": "shop"})
        assert (run.requester_id, created.actor) == (cast.rae.user_id, "rae")
        assert created.data["via"].startswith("a chat token of token sayso_")


@pytest.mark.parametrize(
    "more",
    [
        {"context": {"customer": "ana"}},
        {"labels": {"a": "b"}},
        {"budget": {"steps": 9}},
        {"agent": "payrol"},
        {"agent": "payroll"},
    ],
)
def test_it_sets_nothing_that_the_server_fixed(api, greeter, more):
    detail = problem(Customer(api("rae"), context={"customer": "ana"}).attempt(**more), 403)
    assert "payroll" not in detail
    assert not Run.objects.exists()


def test_it_starts_no_second_conversation(api, greeter):
    customer = Customer(api("rae"))
    first = customer.say()
    assert first in problem(customer.attempt(continues=None), 409)


@pytest.mark.both_databases
def test_first_messages_at_once_start_one_conversation(api, greeter):
    token = Customer(api("rae")).token
    answers = together(*[lambda: Api(token).post("/runs", {"input": "Hi."}).status_code] * 4)
    assert (sorted(answers), Run.objects.count()) == ([201, 409, 409, 409], 1)


def test_continuing_an_early_turn_does_not_branch(api, engine, greeter):
    customer = Customer(api("rae"))
    first, second = customer.say(), customer.say()
    engine.work()
    assert customer.attempt(continues=first).json()["continues"] == second


@pytest.mark.both_databases
def test_two_tokens_that_write_at_once_do_not_branch(api, engine, greeter):
    server = api("rae")
    first = Customer(server).say()
    engine.work()
    assert len(set(together(*[Customer(server, continues=first).say for _ in range(3)]))) == 3
    assert Run.objects.values("continues").distinct().count() == 4


def test_it_interrupts_a_turn_that_waits(api, engine, refunder):
    customer = Customer(api("rae"))
    first = customer.say()
    engine.work()
    assert customer.get(f"/runs/{first}").json()["waiting_on"] == {"kind": "approval"}
    customer.say("Never mind.", if_waiting="interrupt")
    engine.work()
    states = [(turn["state"], turn["reason"]) for turn in customer.items("/runs")]
    assert (states, engine.pending()) == ([("completed", None), ("cancelled", "interrupted")], [])


def test_it_cancels_its_own_turn(api, engine, refunder):
    customer = Customer(api("rae"))
    run = customer.say()
    engine.work()
    assert customer.post(f"/runs/{run}/cancel").json()["state"] == "cancelled"
    assert engine.pending() == []


def test_an_admins_chat_token_cannot_undo_an_operators_pause(api, engine, refunder, cast):
    customer = Customer(api("ada"))
    run = customer.say()
    operating.pause(cast.opal, run, BACKENDS)
    for refused in (customer.post(f"/runs/{run}/cancel"), customer.attempt(if_waiting="interrupt")):
        assert "opal" not in problem(refused, 409)


def test_a_turn_that_staff_added_does_not_end_the_customers_chat(api, engine, greeter):
    customer = Customer(api("rae"))
    first = customer.say()
    api("ada").post("/runs", {"agent": "support", "input": "A private note.", "continues": first})
    assert "Someone else has added a turn" in problem(customer.attempt(), 409)
    engine.work()
    assert "without `if_waiting`" in problem(customer.attempt(if_waiting="interrupt"), 409)
    assert Run.objects.get(id=customer.say()).continues_id == first
    customer.say(if_waiting="interrupt")


def test_a_body_of_countless_values_is_refused_before_each_is_found_wrong(api, greeter):
    customer = Customer(api("rae"))
    for path, field in (("/runs", "files"), ("/agents/support/ag-ui", "messages")):
        assert "at most 50,000 values" in problem(customer.post(path, {field: [{}] * 50_000}), 413)


def test_the_issuer_cannot_approve_what_its_customer_asked_for(api, engine, refunder):
    engine.set_policies("policies: [{name: refunds, then: ask, self_approval: false}]")
    Customer(api("max")).say()
    engine.work()
    with pytest.raises(Forbidden):
        engine.decide("max", "approve")


def test_a_long_message_is_refused(api, greeter):
    assert "64 kB" in problem(Customer(api("rae")).attempt("x" * 70_000), 422)


# Idempotency keys.


def test_one_key_gives_each_customer_and_the_issuer_a_run_of_their_own(api, greeter):
    server = api("rae")
    own = server.post("/runs", {"agent": "support", "input": "Hi."}, headers={"Idempotency-Key": "1"}).json()["id"]
    customers = [Customer(server), Customer(server), Customer(server)]
    firsts = [each.say(words, key="1") for each, words in zip(customers, ("Hi.", "Hi.", "Other."), strict=True)]
    assert len({own, *firsts, *(each.say(key="2") for each in customers)}) == 7


def test_a_repeat_gives_the_same_run_and_costs_nothing(api, greeter):
    customer = Customer(api("rae"), budget={"turns": 2})
    first = customer.say(key="1")
    assert customer.say(key="1", continues=None) == first
    assert customer.say(key="2") == customer.say(key="2", continues=first)


def test_a_repeat_is_known_after_a_renewal(api, greeter):
    server = api("rae")
    customer = Customer(server)
    first, second = customer.say(), customer.say(key="2")
    assert Customer(server, continues=first).say(key="2") == second


# The budget.


@pytest.mark.both_databases
def test_messages_at_once_do_not_pass_the_budget_of_turns(api, greeter):
    customer = Customer(api("rae"), budget={"turns": 3})
    body = {"input": "Hi.", "continues": customer.say()}
    answers = together(*[lambda: Api(customer.token).post("/runs", body).status_code] * 4)
    assert sorted(answers) == [201, 201, 429, 429]


def test_files_count_against_the_budget(api, greeter):
    customer = Customer(api("rae"), budget={"file_bytes": 100})
    run = customer.say(files=note(60))
    assert "no room for these files" in problem(customer.attempt(files=note(41)), 429)
    customer.say(files=note(40))
    assert customer.get(f"/runs/{run}").json()["files"] == [{"name": "note.txt", "media_type": "text/plain"}]


def test_files_that_the_budget_could_never_hold_are_not_examined(api, greeter):
    damaged = [note(9)[0] | {"media_type": "image/webp"}]
    assert "no room" in problem(Customer(api("rae"), budget={"file_bytes": 0}).attempt(files=damaged), 429)


def test_no_turn_starts_once_the_tokens_are_spent(api, engine):
    engine.load(Agent("support", model=costly("Hello.").model))
    customer = Customer(api("rae"), budget={"tokens": 1000})
    customer.say()
    engine.work()
    assert problem(customer.attempt(), 429) == "This chat has become as long as it may."


def test_turns_that_queued_together_share_the_tokens(api, engine, cast):
    script = costly("Hello.")
    engine.load(Agent("support", model=script.model))
    customer = Customer(api("rae"), budget={"tokens": 2000})
    runs = [Run.objects.get(id=customer.say()) for _ in range(4)]
    engine.work(*runs)
    assert ([run.state for run in runs], len(script.requests)) == (["completed", "completed", "paused", "waiting"], 2)
    assert "Its chat token has used 2,000 of its 2,000 tokens" in history(runs[2]).stop.data["detail"]


def test_an_operator_can_give_a_paused_turn_tokens_of_its_own(api, engine, signed_in, cast):
    engine.load(Agent("support", model=costly("Hello.").model))
    run = engine.work(Run.objects.get(id=Customer(api("rae"), budget={"tokens": 1}).say()))
    assert 'name="budget-tokens"' in signed_in("opal").get(run.get_absolute_url()).text
    operating.resume(cast.opal, run.id, operating.ResumeOptions({"tokens": 5000}), BACKENDS)
    assert engine.work(run).state == "completed"


def test_children_spend_from_the_tokens(api, engine):
    script = costly("Hello.")
    helper = Agent("helper", model=script.model)

    @workflow
    def support(ctx, input):
        for _ in range(3):
            ctx.delegate(helper, input)

    engine.load(support, helper)
    Customer(api("rae"), budget={"tokens": 2000}).say()
    engine.work()
    assert (len(script.requests), Run.objects.filter(state="paused", agent="helper").count()) == (2, 1)


def test_no_turn_starts_once_the_cost_is_spent(api, engine, greeter):
    customer = Customer(api("rae"), budget={"cost": 0.5})
    Run.objects.filter(id=customer.say()).update(cost_micros=500_000)
    problem(customer.attempt(), 429)


# What it sees.


def test_it_reads_back_the_words_and_nothing_else(api, engine, refunder):
    customer = Customer(api("rae"), context={"tier": "golden"}, labels={"site": "webshop"})
    run = customer.say("Refund it.")
    engine.work()
    engine.decide("fay", "edit", args={"amount": 1234}, reason="Looks fraudulent.")
    engine.work()
    turn = customer.get(f"/runs/{run}").json()
    assert turn | {"created_at": ""} == {
        "id": run,
        "agent": "support",
        "state": "completed",
        "reason": None,
        "input": "Refund it.",
        "files": [],
        "replies": [{"step": 1, "text": "I will ask."}, {"step": 3, "text": "That is all."}],
        "output": "That is all.",
        "waiting_on": None,
        "continues": None,
        "created_at": "",
    }
    assert streamed(customer, run) == [
        ("text", {"step": 1, "delta": "I will ask."}),
        ("text", {"step": 3, "delta": "That is all."}),
        ("ended", {"state": "completed", "output": "That is all."}),
    ]


def test_it_is_not_told_why_a_run_failed(api, engine):
    @workflow
    def support(ctx, input):
        raise RuntimeError("db7.internal is down")

    engine.load(support)
    customer = Customer(api("rae"))
    run = customer.say()
    engine.work()
    seen = all_that_it_sees(customer, run)
    assert ("failed" in seen, "db7" in seen, "RuntimeError" in seen) == (True, False, False)


@pytest.mark.parametrize(("kind", "value"), [(dict[str, str], {"risk": "fraud"}), (Literal["fine", "fraud"], "fraud")])
def test_structured_output_is_hidden(api, engine, kind, value):
    args = value if isinstance(value, dict) else {"response": value}
    engine.load(Agent("support", model=Script(["Noted.", call("final_result", **args)]).model, output=kind))
    customer = Customer(api("rae"))
    run = customer.say()
    engine.work()
    assert api("rae").get(f"/runs/{run}").json()["output"] == value
    assert "fraud" not in all_that_it_sees(customer, run)


@pytest.mark.parametrize(("returned", "shown"), [("It is booked.", "It is booked."), ({"margin": 0.4}, None)])
def test_a_workflows_output_is_shown_only_if_it_is_text(api, engine, returned, shown):
    @workflow
    def support(ctx, input):
        return returned

    engine.load(support)
    customer = Customer(api("rae"))
    run = customer.say()
    engine.work()
    assert customer.get(f"/runs/{run}").json()["output"] == shown
    assert streamed(customer, run) == [("ended", {"state": "completed", "output": shown})]


def test_a_childs_words_are_hidden_even_if_it_is_the_same_agent(api, engine):
    @workflow
    def support(ctx, input):
        if input == "inner":
            return "Between us."
        ctx.delegate(support, "inner")
        return "Done."

    engine.load(support)
    customer = Customer(api("rae"))
    run = customer.say()
    engine.work()
    assert "Between us" not in all_that_it_sees(customer, run)
    problem(customer.get(f"/runs/{Run.objects.get(parent=run).id}"), 404)


def test_another_conversation_of_its_issuer_does_not_exist_for_it(api, engine, greeter):
    server = api("ada")
    other, fresh, busy = Customer(server).say(), Customer(server), Customer(server)
    busy.say()
    for customer in (fresh, busy):
        attempts = [partial(customer.get, f"/runs/{other}{part}") for part in ("", "/stream")]
        attempts += [partial(customer.post, f"/runs/{other}/cancel"), partial(customer.attempt, continues=other)]
        assert {problem(each(), 404) for each in attempts} == {problem(customer.get(f"/runs/{'0' * 20}"), 404)}
    assert (fresh.items("/runs"), [turn["id"] for turn in busy.items("/runs")]) == ([], [busy.last])


def test_an_altered_record_is_not_explained_to_it(api, greeter):
    customer = Customer(api("rae"))
    Event.objects.filter(run=customer.say()).update(payload=b"altered")
    assert problem(customer.get("/runs"), 409) == "This conversation cannot be read just now."
