"""An approval's page stays small whatever its run has read, and the rest of each value is one request away."""

import re
import tracemalloc

import pytest

from approvals.answering import deciding
from people.accounts import add_user
from people.roles import COMMAND_LINE
from sayso import Agent, Budget, tool, workflow
from tests.support.engine import Script, call

LIMIT = 300_000
INVISIBLE = "\u200b"  # A page spells each one out, in 33 bytes.


@tool
def pay(to: str) -> str:
    return f"Paid {to}"


def reading(value):
    @tool(effect="read")
    def read(number: int):
        return value

    @workflow
    def reader(ctx, input):
        for number in range(30):
            ctx.call(read, number=number)
        ctx.call(pay, to="Ann")

    return reader


def rest_links(response):
    return re.findall(r'<a class="rest" href="([^"]+)"', response.text)


def page_of(engine, client):
    return client.get(engine.pending()[0].approval.get_absolute_url())


def test_large_results_are_neither_shown_nor_held_whole(engine, signed_in):
    engine.run(reading("word " * 200_000 + "END"))
    client = signed_in("abe")
    page_of(engine, client)  # Imports and templates are loaded once, and are not the page's own memory.
    tracemalloc.start()
    page = page_of(engine, client)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(page.content) < LIMIT, peak < 15_000_000, len(rest_links(page))) == (True, True, 30)
    part, words = client.get(rest_links(page)[0]), 0
    while more := rest_links(part):
        assert len(part.content) < LIMIT
        words, part = words + part.text.count("word "), client.get(more[0])
    assert (words + part.text.count("word "), "END" in part.text) == (200_000, True)


@pytest.mark.parametrize("value", [[{"a": 1}] * 3000, INVISIBLE * 5000], ids=["many items", "invisible text"])
def test_results_that_swell_when_they_are_shown_are_cut_too(engine, signed_in, value):
    engine.run(reading(value))
    assert len(page_of(engine, signed_in("abe")).content) < LIMIT


def test_every_other_part_of_the_page_is_cut_and_can_be_fetched(engine, signed_in):
    long = "<" * 30_000
    plan = call("update_plan", steps=[{"text": INVISIBLE * 999 + "x"}] * 100)
    script = Script(*[long] * 12, plan, [long, call("pay", to="Ann")])
    agent, run = Agent("support", model=script.model, tools=[pay], plan=True, budget=Budget(tokens=10**8)), None
    engine.load(agent)
    for _ in range(13):
        run = engine.work(engine.start(agent, long, continues=run and run.id, context={"note": long}))
    for _ in range(25):
        engine.start(agent, INVISIBLE * 9000 + "x", continues=run.id)
    for _ in range(45):
        deciding.comment(engine.cast.fay, engine.pending()[0].approval.id, INVISIBLE * 3999 + "x")
    client = signed_in("abe")
    page = page_of(engine, client)
    assert len(page.content) < LIMIT
    kinds = {(link.split("/")[4] == run.id, link.split("/")[-2]): link for link in rest_links(page)}
    assert {field for _, field in kinds} == {"input", "output", "words", "args", "Arguments", "Context"}
    assert {client.get(link).status_code for link in kinds.values()} == {200}


def test_what_the_same_run_put_to_others_is_neither_on_the_page_nor_behind_it(engine, signed_in):
    @tool
    def wire(to: str) -> str:
        return f"Sent to {to}"

    add_user(COMMAND_LINE, "sue", roles=["approver"], groups=["support"])
    policies = """policies: [{name: wires, tools: [wire], then: ask, approvers: [finance]},
                             {name: payments, tools: [pay], then: ask, approvers: [support]}]"""
    script = Script(call("wire", to="Vaduz"), ["Paying. " * 5000, call("pay", to="Ann"), call("wire", to="Vaduz 2")])
    run = engine.run(Agent("support", model=script.model, tools=[wire, pay]), policies=policies)
    deciding.comment(engine.cast.fay, engine.pending()[0].approval.id, "Vaduz again?")
    engine.decide("fay", "approve", reason="Vaduz is fine")
    engine.work(run)
    client = signed_in("sue")
    page, address = page_of(engine, client), engine.pending()[0].approval.get_absolute_url()
    assert ("Vaduz" in page.text, "2 requests were put to other people" in page.text) == (False, True)
    assert client.get(run.get_absolute_url()).status_code == 404
    assert {client.get(link).status_code for link in re.findall(r'<a [^>]*href="(/[^"]+)"', page.text)} == {200}
    for seq in range(1, run.head_seq + 2):
        for field in ("args", "words", "result", "parts", "Data", "Arguments"):
            assert "Vaduz" not in client.get(f"{address}values/{run.id}/{seq}/{field}/").text, (seq, field)


def test_no_value_of_another_conversation_is_served(engine, signed_in):
    @workflow
    def payer(ctx, input):
        ctx.call(pay, to="Ann")

    first, second = engine.run(payer), engine.work(engine.start(payer))
    address = engine.pending(first)[0].approval.get_absolute_url()
    statuses = [signed_in("abe").get(f"{address}values/{run.id}/1/input/").status_code for run in (first, second)]
    assert statuses == [200, 404]
