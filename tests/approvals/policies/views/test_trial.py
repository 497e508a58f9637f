"""Trying a call against a draft, from the tool's own form or from a past run."""

import json
from html import unescape

import pytest

from approvals.policies import store
from runs.models import PublishedTool
from sayso import tool, workflow
from tests.support.forms import Page, browser_of, form_on

PIN = "pin-90210"


@tool(secret=["pin"])
def pay(to: str, amount: float, pin: str, memo: str = "", tags: list[str] = ()) -> str:
    """Pay someone."""
    return "paid"


@workflow
def paying(ctx, input):
    return ctx.call(pay, to=input, amount=30, pin=PIN, memo=f"use {PIN}")


CALL = {"arg-to": "bob", "arg-amount": "$19.50", "arg-pin": "1"}


@pytest.fixture
def draft(engine):
    """`draft(when)` gives the form of an unsaved `allow` with that condition, ready to try a call."""
    engine.load(paying, policies="policies: []")

    def open_form(when):
        form = form_on(browser_of("ada"), "/policies/edit/", "Save policy")
        return form_in(form.send("Try a call", name="mine", tools="pay", then="allow", mode="text", when=when))

    return open_form


def form_in(response):
    return Page(response).form("Save policy")


def decider(response):
    return response.context["trial"].verdict.match.rule.name


def test_a_typed_call_is_tried_against_the_draft_which_is_kept_and_not_saved(draft):
    form, before = draft("args.amount < 20"), store.current()
    tried = form.send("See which", **CALL)
    assert (decider(tried), decider(form.send("See which", **CALL | {"arg-amount": "20"}))) == ("mine", "")
    assert (form_in(tried).values["when"], store.current()) == (["args.amount < 20"], before)


@pytest.mark.parametrize(
    ("when", "change", "deciders"),
    [
        ("'finance' in requester.groups", {"requester": "fay"}, ["", "mine"]),
        ("origin.to == 'request'", {"origin-to": "request"}, ["", "mine"]),
        ("origin.memo == 'default'", {"arg-memo": "hi"}, ["mine", ""]),
        ("true", {"tainted": "on"}, ["mine", ""]),
        ("run.context.customer.spent > 1000", {"run.context.customer.spent": "1,000.50"}, ["", "mine"]),
        ("run.context.id == '7' && args.amount > 1", {"run.context.id": "7"}, ["", "mine"]),
        ("run.context.vip == true", {"run.context.vip": "Yes"}, ["", "mine"]),
        ("run.labels.plan == 'pro'", {"run.labels.plan": "pro"}, ["", "mine"]),
    ],
)
def test_whatever_a_condition_reads_can_be_given(draft, when, change, deciders):
    form = draft(when)
    assert [decider(form.send("See which", **typed)) for typed in (CALL, CALL | change)] == deciders


def test_adding_to_a_list_in_the_call_does_not_save_the_policy(draft):
    form, before = draft("true"), store.current()
    assert "arg-tags-0" in form_in(form.send("Add to tags")).controls
    assert store.current() == before


def test_nothing_is_tried_against_a_draft_with_a_mistake(draft):
    page = draft("args.amount <").send("See which", **CALL).text
    assert ("not complete yet" in page, "No policy matches" in page) == (True, False)


def test_a_past_call_is_tried_with_its_real_facts_and_its_secrets_stay_hidden(draft, engine):
    engine.run(paying, "bob@example.com", context={"note": f"is {PIN}"})
    form = draft("origin.to == 'request' && args.amount < 50 && size(args.pin) == 9 && run.context.note.endsWith('0')")
    taken = form.send(next(words for words, fields in form.buttons if "use_past" in fields))
    again = form_in(taken).send("See which")
    varied = form_in(taken).send("See which", **{"arg-amount": "50"})
    assert [decider(page) for page in (taken, again, varied)] == ["mine", "mine", ""]
    assert (form_in(taken).values["requester"], form_in(taken).values["arg-to"]) == (["rae"], ["bob@example.com"])
    assert not any(PIN in page.text for page in (taken, again, varied))


def test_an_older_run_is_found_by_its_address(draft, engine):
    first, _ = engine.run(paying, "ann"), engine.run(paying, "bob")
    form = form_in(draft("true").send("Show its calls", past_run=f"https://sayso.example/runs/{first.id}/"))
    assert [fields["use_past"] for _, fields in form.buttons if "use_past" in fields] == [f"{first.id}-0"]


def test_a_tool_that_describes_no_arguments_takes_json(draft):
    PublishedTool.objects.filter(name="pay").update(schema_json=json.dumps({"type": "object"}), outside=True)
    assert decider(draft("args.n == 1").send("See which", args='{"n": 1}')) == "mine"


def test_a_value_that_the_tool_would_refuse_is_marked(draft):
    assert "“lots” cannot be read" in unescape(draft("true").send("See which", **CALL | {"arg-amount": "lots"}).text)
