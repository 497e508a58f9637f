"""The undo of a tool that runs in the user's own application."""

from contextlib import closing
from dataclasses import dataclass

import pytest
from sayso_client.serving import Call

from sayso import Tool, workflow
from tests.support.applications import KEY, App
from tests.support.bookings import undo
from tests.support.engine import ALLOW_ALL


@dataclass
class Invoice:
    number: int


@pytest.fixture
def app():
    with closing(App()) as app:
        yield app


def billed(engine, bill):
    return engine.run(workflow(name="biller")(lambda ctx: ctx.call(bill, amount=5)), policies=ALLOW_ALL)


def test_a_listed_tools_hook_gets_the_typed_result_and_both_keys(engine, app):
    voided = []

    @app.tools.tool
    def bill(amount: int) -> Invoice:
        return Invoice(7)

    @bill.undo
    def _(amount, result, call: Call):
        """Voids the invoice."""
        voided.append((amount, result, call.undoes, call.key))

    [listed] = app.listed(prefix="shop_")
    undone = undo(engine, run := billed(engine, listed))
    assert (undone.state, voided) == ("completed", [(5, Invoice(7), f"{run.id}-1", f"{undone.id}-1")])
    assert (listed.reversible, listed.undone_by.description) == (True, "Voids the invoice.")


def test_an_http_tools_undo_that_gives_no_clear_answer_is_put_to_a_person(engine, app):
    asked = []
    app.tools.call("bill")(lambda call: {"number": 7})

    @app.tools.undo("bill")
    def _(call):
        asked.append((call.args, call.result))
        raise RuntimeError("The books are locked.")

    bill = Tool.http(name="bill", schema={}, url=app.url, undo_url=app.url, signing_key=KEY)
    undo(engine, billed(engine, bill))
    assert ([each.approval.kind for each in engine.pending()], asked) == (["outcome"], [({"amount": 5}, {"number": 7})])
