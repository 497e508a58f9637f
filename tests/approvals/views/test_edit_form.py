import json
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from approvals.edit_form import EditForm
from runs.redaction.masking import Mask
from sayso import tool
from sayso.exceptions import Invalid

AIRLINE = Path(__file__).resolve().parents[4] / "shared" / "data" / "airline"


class Leg(BaseModel):
    flight: str
    day: date


@tool
def book(
    legs: list[Leg], price: Decimal, cabin: Literal["economy", "business"], seats: int, note: str | None, insured: bool
): ...


ARGS = {
    "legs": [{"flight": "H1", "day": "2030-01-01"}, {"flight": " H2\0", "day": "2030-01-02"}],
    "price": "10.10",
    "cabin": "economy",
    "seats": 1,
    "note": "one\r\ntwo\n",
    "insured": False,
}


def submitted(schema, args, editable=None, **typed):
    """The form as a browser would send it back, with some fields retyped."""
    shown = {"schema": schema, "secret": [], "terms": {"editable": editable}}
    nodes = list(EditForm(shown, args, Mask()).root.walk())
    posted = {node.key: node.text.replace("\r\n", "\n").replace("\n", "\r\n") for node in nodes if node.input}
    posted |= {node.key: node.item_ids for node in nodes if node.kind == "list"}
    return EditForm(shown, args, Mask(), posted | {key.replace("_", "-"): text for key, text in typed.items()})


def edited(name, described, value, typed, **others):
    """What one retyped field becomes, or what is said about it."""
    form = submitted({"properties": {name: described}}, {name: value} | others)
    shown = {"schema": {"properties": {name: described}}, "secret": [], "terms": {"editable": None}}
    posted = {node.key: node.text for node in form.root.walk() if node.input} | {f"arg-{name}": typed}
    node = EditForm(shown, {name: value} | others, Mask(), posted).root.children[0]
    return node.error or node.value


@pytest.mark.parametrize(
    ("name", "kind", "typed", "others", "outcome"),
    [
        ("amount", "number", "$45.50", {}, 45.5),
        ("amount", "number", "45.50 €", {}, 45.5),
        ("seats", "integer", "1,000", {}, 1000),
        ("amount", "number", "1,000", {"currency": "usd"}, 1000),
        ("amount", "number", "1,000", {}, "“1,000” can mean 1000 or 1. Write 1000, or 1."),
        ("seats", "integer", "2.5", {}, "“2.5” is not a whole number. Write it with no decimals."),
        ("amount", "number", "45 €", {"currency": "usd"}, "This amount is in USD, and “45 €” is not. Write it in USD."),
        ("amount_cents", "integer", "$45", {},
         "“$45” has a currency, and this is not an amount in one. Write the number alone."),
        ("amount", "number", "12345678901234567.89", {},
         "That has more digits than this field can hold. Round it to 15 digits or fewer."),
    ],
)  # fmt: skip
def test_an_amount_is_understood_or_queried_in_the_words_typed(name, kind, typed, others, outcome):
    assert edited(name, {"type": kind}, 5, typed, **others) == outcome


def test_an_amount_is_offered_as_people_write_it():
    form = submitted({}, {"amount": 89.0, "unit_price": 45.5, "ratio": 0.5, "tiny": 0.00001})
    assert [node.text for node in form.root.children] == ["89", "45.50", "0.5", "0.00001"]


@pytest.mark.parametrize(
    ("original", "typed", "kept"),
    [
        ("a\r\nb\r\n", "a\nB\nc\n", "a\r\nB\r\nc\r\n"),
        ("a\nb\n", "a\r\nB\r\n", "a\nB\n"),
        ("To: a\r\nCc: b\r\n\r\none\ntwo\nend", "To: z\n\none\n2\nend", "To: z\r\n\r\none\n2\nend"),
        ("a\r\nb", "a\nb\nc", "a\r\nb\r\nc"),
        ("a\rb", "a\nc", "a\rc"),
    ],
)
def test_an_edited_text_keeps_the_ending_of_each_line(original, typed, kept):
    assert edited("body", {"type": "string"}, original, typed) == kept


def test_only_the_value_with_too_many_parts_becomes_a_box_of_json():
    args = {"order": {"note": "a", "prices": {f"sku{n}": n for n in range(12_000)}}}
    assert [node.input.kind for node in submitted({}, args).root.walk() if node.input] == ["text", "json"]


def test_untouched_fields_keep_their_values_exactly():
    assert submitted(book.schema, ARGS).args == ARGS


def test_each_kind_of_field_is_read_as_its_type():
    typed = {
        "arg_price": "1,200.50",
        "arg_cabin": '"business"',
        "arg_seats": " 2 ",
        "arg_note": "",
        "arg_insured": "true",
    }
    edited = submitted(book.schema, ARGS, arg_legs_0_day="2030-02-03", **typed).args
    legs = [{"flight": "H1", "day": "2030-02-03"}, ARGS["legs"][1]]
    assert edited == {"legs": legs, "price": "1200.50", "cabin": "business", "seats": 2, "note": None, "insured": True}


def test_text_too_wide_for_a_phone_gets_rows_and_only_a_passage_keeps_the_space_around_it():
    schema = {"properties": {name: {"type": "string"} for name in ("word", "sql", "letter")}}
    args = {"word": "jobs", "sql": "UPDATE jobs SET state = 'queued' WHERE id IN (17, 18)", "letter": "Dear\nAnn"}
    form = submitted(schema, args, arg_word=" runs ", arg_sql=" SELECT 1\r\n", arg_letter=" Dear\r\nBo\r\n")
    assert [node.input.rows for node in form.root.children] == [0, 3, 3]
    assert form.args == {"word": "runs", "sql": "SELECT 1", "letter": " Dear\nBo\n"}


def test_list_items_are_removed_and_added():
    assert submitted(book.schema, ARGS, remove="arg-legs-0").root.value["legs"] == ARGS["legs"][1:]
    assert submitted(book.schema, ARGS, add="arg-legs").root.children[0].item_ids == "0,1,2"
    added = submitted(book.schema, ARGS, arg_legs="1,2", arg_legs_2_flight="H3", arg_legs_2_day="2030-03-03")
    assert added.args["legs"] == [ARGS["legs"][1], {"flight": "H3", "day": "2030-03-03"}]


def test_an_error_sits_at_its_field_and_keeps_what_was_typed():
    form = submitted(book.schema, ARGS, arg_price="1,200", arg_legs="0,2", arg_seats="3")
    with pytest.raises(Invalid):
        _ = form.args
    assert {node.key: node.text for node in form.root.walk() if node.error} == {
        "arg-price": "1,200",
        "arg-legs-2-flight": "",
        "arg-legs-2-day": "",
    }
    form.show({"legs.0.day": "is in the past"})
    assert [node.key for node in form.root.walk() if node.error == "This is in the past."] == ["arg-legs-0-day"]


def test_a_field_that_the_policy_locks_ignores_what_is_sent():
    assert submitted(book.schema, ARGS, ["seats"], arg_seats="2", arg_price="1").args == ARGS | {"seats": 2}


@pytest.mark.skipif(not AIRLINE.is_dir(), reason="The τ-bench airline recordings are not beside the checkout.")
def test_every_recorded_booking_becomes_plain_fields_and_comes_back_unchanged():
    tools = {each["function"]["name"]: each["function"] for each in json.loads((AIRLINE / "tools.json").read_text())}
    messages = [
        m for line in (AIRLINE / "conversations.jsonl").read_text().splitlines() for m in json.loads(line)["messages"]
    ]
    calls = [each["function"] for message in messages for each in message.get("tool_calls") or []]
    bookings = [json.loads(each["arguments"]) for each in calls if each["name"] == "book_reservation"]
    assert bookings
    for args in bookings:
        form = submitted(tools["book_reservation"]["parameters"], args)
        assert form.args == args
        assert {node.input.kind for node in form.root.walk() if node.input} == {
            "text",
            "date",
            "integer",
            "number",
            "choice",
        }
