"""The pages on which a call is edited and the edit is reviewed."""

import html
import json
import re

import pytest

from sayso import Tool, workflow
from tests.approvals.views.test_approval import words

PRICES = {f"sku{n}": n for n in range(12_000)}


@pytest.fixture
def edit_page(engine):
    """`edit_page(args)` asks for approval of a call with these arguments, and returns the address of its form."""

    def ask(args, **properties):
        schema = {"properties": properties, "additionalProperties": True}
        store = Tool(name="store", description="Store.", schema=schema, function=lambda args: "ok")

        @workflow
        def storing(ctx):
            return ctx.call(store, **args)

        engine.run(storing)
        return f"{engine.pending()[0].approval.get_absolute_url()}edit/"

    return ask


def boxes(page):
    found = re.findall(r'<textarea[^>]* name="([^"]+)"[^>]*>\n?(.*?)</textarea>', page.text, re.DOTALL)
    return {name: html.unescape(text) for name, text in found}


@pytest.mark.parametrize("args", [{"prices": PRICES}, PRICES], ids=["one argument", "all of them"])
def test_one_of_twelve_thousand_keys_is_edited(edit_page, signed_in, args):
    client, address = signed_in("abe"), edit_page(args)
    page = client.get(address)
    assert page.text.count("<input") < 10
    typed = {name: text.replace('"sku77": 77', '"sku77": 5') for name, text in boxes(page).items()}
    review = client.post(address, typed, follow=True)
    assert re.search(r"Your edit (Prices › )?Sku77 77 5 What it will then do", words(review))


def test_arguments_that_no_form_could_send_back_are_refused_before_any_work(edit_page, signed_in):
    page = signed_in("abe").get(edit_page({"grid": [[[[[[[[[[0] * 200_000]]]]]]]]]}) + "?raw")
    assert (page.status_code, "at most 4 MB can be edited here" in words(page)) == (422, True)


def test_the_review_marks_what_was_added_removed_and_changed_in_a_list(edit_page, signed_in):
    to = [f"p{n}@example.com" for n in range(30)]
    edited = [*to[1:10], "ten@example.com", *to[11:], "new@example.com"]
    review = signed_in("abe").post(edit_page({"to": to}), {"raw": json.dumps({"to": edited})}, follow=True)
    assert (
        "1 added, 1 removed, 1 changed. The rest is the same. ProposedYour edit "
        "To › 1 Removed p0@example.com To › 10 Changed p10@example.com ten@example.com To › 30 Added new@example.com W"
    ) in words(review)


def test_a_schema_s_refusal_stands_under_its_field_in_plain_words(edit_page, signed_in):
    address = edit_page({"seats": 1}, seats={"type": "integer", "maximum": 9})
    assert "Seats This must be 9 or less." in words(signed_in("abe").post(address, {"arg-seats": "1,000"}))


def test_back_from_a_confirmed_edit_shows_the_approval_and_no_error(edit_page, signed_in):
    client, form = signed_in("abe"), edit_page({"seats": 1})
    review = client.post(form, {"raw": '{"seats": 2}'})["Location"]
    client.post(review)
    for address in (review, review.replace("/review/", "/edit/"), form):
        page = client.get(address, follow=True)
        assert (page.status_code, "Approved with an edit by abe" in words(page)) == (200, True)
        assert "not recorded" not in words(page)


def test_an_edit_confirmed_from_a_second_page_says_that_the_first_stands(edit_page, signed_in):
    client = signed_in("abe")
    review = client.post(edit_page({"seats": 1}), {"raw": '{"seats": 2}'})["Location"]
    client.post(review)
    page = words(client.post(review, follow=True))
    assert "already approved, by you. That decision stands" in page
    assert "Approved with an edit by abe" in page


@pytest.mark.parametrize(("decision", "state"), [("approve", "approved"), ("reject", "rejected")])
def test_nobody_is_told_that_their_own_standing_decision_was_not_recorded(edit_page, signed_in, decision, state):
    client, address = signed_in("abe"), edit_page({"seats": 1}).removesuffix("edit/")
    client.post(address, {"decision": decision})
    assert f"already {state}, by you. That decision stands" in words(client.post(address, {"decision": decision}))


def test_the_results_in_bulk_tell_calls_without_a_preview_apart(engine, edit_page, signed_in):
    for seats in (17, 23):
        edit_page({"seats": seats})
    ids = [each.approval.id for each in engine.pending()]
    page = words(signed_in("abe").post("/approvals/together/", {"id": ids, "decision": "reject", "confirmed": "1"}))
    assert "Store · Seats: 17" in page
    assert "Store · Seats: 23" in page
