import json
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from approvals.pages.edit_form import EditForm
from approvals.pages.inputs import read_number
from people.refusals import Invalid
from runs.hiding.masking import Mask
from sayso import tool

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


@pytest.mark.parametrize(
    ("typed", "number"),
    [("1,200.50", "1200.5"), ("12,50", "12.5"), ("1.200,50", "1200.5"), (" 1\u202f200,5 ", "1200.5"),
     ("1'200.50", "1200.5"),
     ("1,200,000", "1200000"), ("0.125", "0.125"), ("0,125", "0.125"), ("-5", "-5"), (".5", "0.5"), ("1.2000", "1.2")],
)  # fmt: skip
def test_a_number_with_one_reading_is_read(typed, number):
    assert read_number(typed) == Decimal(number)


@pytest.mark.parametrize("typed", ["1,200", "1.200", "12,34,56", "1,2.3", "$5", "1e3", "NaN", "-", "١٢", "9" * 100])
def test_any_other_number_is_queried(typed):
    with pytest.raises(ValueError, match="Write"):
        read_number(typed)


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
    assert [node.key for node in form.root.walk() if node.error == "is in the past"] == ["arg-legs-0-day"]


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
        assert {node.input.kind for node in form.root.walk() if node.input} == {"text", "date", "number", "choice"}
