"""`ctx.ask(answer=Type)`: the form, the API, and the value that the workflow gets."""

import dataclasses
import enum
import socket
from datetime import date
from decimal import Decimal
from typing import Literal

import pydantic
import pytest
from typing_extensions import TypedDict

from approvals.answering import answers
from runs.control import forking
from sayso import workflow
from sayso.exceptions import Invalid
from tests.support.api import problem
from tests.support.browser import accessibility_violations
from tests.support.engine import history, output
from tests.support.pages import text_of, words
from tests.support.post import resume


class Remedy(enum.Enum):
    REFUND = "refund"
    CREDIT = "credit"


@dataclasses.dataclass
class Offer:
    amount: Decimal
    remedy: Remedy = Remedy.CREDIT


class Contact(TypedDict):
    name: str


class Plan(pydantic.BaseModel, strict=True):
    first_due: date
    instalments: list[Decimal]
    remind: bool = pydantic.Field(True, description="Send a reminder before each is due.")

    @pydantic.field_validator("first_due")
    @classmethod
    def on_a_weekday(cls, day):
        if day.weekday() > 4:
            raise ValueError("Choose a weekday.")
        return day


SUNDAY = {"first_due": "2027-01-03", "instalments": ["40.50"]}
TYPED = {"arg-answer-first_due": "2027-01-03", "arg-answer-instalments": "0", "arg-answer-instalments-0": "1,040.50"}


@pytest.fixture(autouse=True)
def no_worker_is_waited_for(monkeypatch):
    monkeypatch.setattr(answers, "CHECK_SECONDS", 0)


def asking(kind, got=None, **options):
    @workflow
    def asking(ctx):
        given = ctx.ask("How should ACME pay?", answer=kind, **options)
        ([] if got is None else got).append(given)
        ctx.sleep(60)
        return given

    return asking


def send(client, engine, fields):
    return client.post(engine.pending()[0].approval.get_absolute_url(), {"decision": "answer", **fields})


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        (Offer, {"-amount": " $1,200.10 ", "-remedy": '"refund"'}, Offer(Decimal("1200.10"), Remedy.REFUND)),
        (Offer, {"-amount": "5"}, Offer(Decimal(5))),
        (Contact, {"-name": "Ann "}, {"name": "Ann"}),
        (Decimal, {"": "0.10"}, Decimal("0.10")),
        (bool, {"": "false"}, False),
        (int | None, {"": ""}, None),
        (Remedy, {"": '"credit"'}, Remedy.CREDIT),
        (Literal[1, 2], {"": "2"}, 2),
        (list[date], {"": "0", "-0": "2027-01-04"}, [date(2027, 1, 4)]),
        (list[str], {"": ""}, []),
    ],
)
def test_the_workflow_gets_a_value_of_its_type_on_every_replay(engine, signed_in, kind, typed, value):
    run = engine.run(asking(kind, got := []))
    sent = send(ada := signed_in("ada"), engine, {f"arg-answer{name}": text for name, text in typed.items()})
    engine.work()
    assert engine.after(run, minutes=2).state == "completed"
    assert list(map(repr, got)) == [repr(value)] * 2
    assert "The answer" in words(ada.get(sent.url))


def test_a_field_that_cannot_be_read_comes_back_marked_with_the_rest_kept(engine, signed_in):
    engine.run(asking(Plan))
    refused = send(signed_in("ada"), engine, TYPED | {"arg-answer-instalments-0": "forty"})
    assert (refused.status_code, len(engine.pending())) == (422, 1)
    assert all(each in refused.text for each in ('value="forty"', 'value="2027-01-03"', 'aria-invalid="true"'))


def test_an_answer_that_only_a_validator_refuses_is_asked_again_as_it_was_given(engine, signed_in):
    run, ada = engine.run(asking(Plan, got := [])), signed_in("ada")
    first = send(ada, engine, TYPED).url
    assert "The agent has yet to check it" in words(ada.get(first))
    engine.work()
    assert "This was replaced by a newer approval" in words(ada.get(first))
    page = ada.get(engine.pending()[0].approval.get_absolute_url())
    assert "The agent could not use the answer that ada gave" in words(page)
    assert all(each in page.text for each in ("Choose a weekday.", 'value="1040.50"', 'aria-invalid="true"'))
    send(ada, engine, {"arg-answer-first_due": "2027-01-04"})
    engine.work()
    assert got == [Plan(first_due=date(2027, 1, 4), instalments=[Decimal("1040.50")])]
    assert "Asked again, since the agent could not use the answer" in words(signed_in("opal").get(f"/runs/{run.id}/"))


def test_a_worker_that_is_up_sends_the_person_straight_to_the_new_question(engine, signed_in, monkeypatch):
    engine.run(asking(Plan))
    monkeypatch.setattr(answers, "CHECK_SECONDS", 60)
    monkeypatch.setattr(answers, "share_connection", engine.work)
    assert send(signed_in("ada"), engine, TYPED).url == engine.pending()[0].approval.get_absolute_url()


def test_what_was_typed_is_shown_if_someone_else_answered_first(engine, signed_in):
    engine.run(asking(Offer))
    address = engine.pending()[0].approval.get_absolute_url()
    engine.decide("abe", "answer", answer={"amount": "1"})
    late = signed_in("ada").post(address, {"decision": "answer", "arg-answer-amount": "77"})
    assert (late.status_code, "You wrote: amount: 77" in text_of(late.text).replace("Amount", "amount")) == (409, True)


def test_the_api_shows_the_schema_and_takes_a_value(engine, api):
    run, ada = engine.run(asking(Plan)), api("ada")
    [asked] = ada.get("/approvals").json()["items"]
    assert asked["answer_schema"]["required"] == ["first_due", "instalments"]
    path = f"/approvals/{asked['id']}/decisions"
    assert "answer.first_due" in problem(ada.post(path, {"decision": "answer", "answer": {"instalments": []}}), 422)
    assert ada.post(path, {"decision": "answer", "answer": SUNDAY}).status_code == 200
    engine.work()
    [again] = ada.get("/approvals?state=pending").json()["items"]
    assert "Choose a weekday." in again["refused_answer"]["problems"]["first_due"]
    ada.post(
        f"/approvals/{again['id']}/decisions", {"decision": "answer", "answer": SUNDAY | {"first_due": "2027-01-04"}}
    )
    engine.work()
    assert output(engine.after(run, minutes=2))["instalments"] == [Decimal("40.50")]


@pytest.mark.parametrize(("kind", "given"), [(str, 1), (str, None), (int, None), (list[str], ["x" * 2**18])])
def test_an_answer_of_the_wrong_shape_or_size_leaves_the_question_open(engine, kind, given):
    engine.run(asking(kind))
    with pytest.raises(Invalid):
        engine.decide("ada", "answer", answer=given)
    assert len(engine.pending()) == 1


@pytest.mark.parametrize("point", ["before:call.succeeded", "after:call.succeeded"])
def test_an_answer_survives_the_death_of_the_worker_that_checks_it(engine, point):
    run = engine.run(asking(int))
    engine.decide("ada", "answer", answer=3)
    engine.crash(point)
    engine.work()
    assert (output(engine.after(run, minutes=2)), run.approvals.count(), history(run).steps[0].ending.actor) == (
        3,
        1,
        "ada",
    )


def test_a_fork_has_the_answer_without_asking(engine):
    run = engine.run(asking(Remedy, got := []))
    engine.decide("ada", "answer", answer="refund")
    engine.work()
    engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(2)))
    assert (got, engine.pending()) == ([Remedy.REFUND] * 2, [])


def test_a_recorded_answer_that_todays_type_refuses_pauses_the_run_and_can_be_asked_afresh(engine):
    run = engine.run(asking(str))
    engine.decide("ada", "answer", answer="soon")
    engine.load(asking(date))
    assert engine.work(run).reason == "code_changed"
    resume(engine, run, afresh=True)
    assert engine.pending()[0].shown["schema"]["format"] == "date"


@pytest.mark.parametrize(
    ("options", "said"),
    [({"kind": socket.socket}, "No form can be made"), ({"kind": int, "choices": ["1"]}, "not both")],
)
def test_a_question_that_cannot_have_a_form_fails_the_run(engine, options, said):
    assert said in history(engine.run(asking(**options))).stop.data["error"]


def test_a_list_is_filled_in_and_corrected_on_a_phone(engine, site, open_as):
    engine.run(asking(Plan, got := []))
    page = open_as(
        site + engine.pending()[0].approval.get_absolute_url(), "ada", viewport={"width": 375, "height": 700}
    )
    page.get_by_label("First due").fill("2027-01-03")
    page.get_by_role("button", name="Add to instalments").click()
    page.get_by_label("Instalments 1").fill("40,50")
    page.get_by_role("button", name="Send the answer").click()
    page.get_by_text("The agent has yet to check it").wait_for()
    engine.work()
    page.get_by_role("link", name="a newer approval").click()
    page.get_by_text("could not use the answer that ada gave").wait_for()
    assert (page.evaluate("document.documentElement.scrollWidth"), accessibility_violations(page)) == (375, [])
    page.get_by_label("First due").fill("2027-01-04")
    page.get_by_role("button", name="Send the answer").click()
    page.get_by_text("The agent has yet to check it").wait_for()
    engine.work()
    assert got == [Plan(first_due=date(2027, 1, 4), instalments=[Decimal("40.50")])]
