"""Who is told of an absence and during one, and of approvals that they have become able to decide."""

import pytest

from approvals.absences.changing import end_away
from approvals.models import Approval, Channel, Notice
from approvals.notifications import destinations, outbox
from people import accounts, teams
from people.roles import COMMAND_LINE
from runs import clock

LONG = "policies: [{name: p, tools: [refund], then: ask, approvers: [finance], timeout: 30d}]"


@pytest.fixture
def told(engine, shop, smtp, send):
    """Does what is due, and returns who was mailed. `told.messages` has what they got."""

    def take():
        engine.after(seconds=61)
        engine.work()
        send()
        take.messages = smtp.messages
        return smtp.take()

    return take


def join(name="abe", belongs=True):
    accounts.set_member(COMMAND_LINE, "finance", name, belongs=belongs)


def test_a_stand_in_gets_the_absence_and_all_that_waits_in_one_message(ask, away, told):
    ask(1), ask(2), told()
    away("fay", "abe")
    assert told() == ["abe"]
    assert "abe covers fay until the end of" in told.messages[0].body
    assert "Waiting for you: 2 approvals\nhttps://sayso.example.com/approvals/" in told.messages[0].body
    assert told() == []


def test_the_stand_in_is_asked_in_place_of_the_absent_person_who_catches_up_afterwards(engine, ask, away, told):
    engine.set_policies(LONG)
    away("fay", "abe"), told()
    approval = ask().approval
    assert told() == ["abe", "fin", "max"]
    engine.move_clock(days=2)
    assert told() == ["fay"]
    assert approval.get_absolute_url() in told.messages[0].body


def test_the_absent_person_is_still_asked_for_what_their_stand_in_cannot_give(ask, away, told):
    away("fay", "max"), told()
    ask(600)
    assert told() == ["fay", "fin", "max"]


def test_a_stand_in_is_told_again_when_a_later_absence_begins(engine, ask, away, told):
    engine.set_policies(LONG)
    ask(), away("fay", "abe", since=clock.after(3600).isoformat(), until=clock.after(9000).isoformat()), told()
    engine.move_clock(hours=1)
    assert told() == ["abe"]
    assert told.messages[0].subject.endswith("Waiting for you: refund by goodwill")


def test_both_are_told_of_an_admins_changes_and_no_shared_chat_is(away, told, people, receiver):
    destinations.add(people.ada, Channel.CHAT, receiver.chat_url)
    away("fay", "abe", by="ada")
    assert told() == ["abe", "fay"]
    end_away(people.ada, "fay")
    assert told() == ["abe", "fay"]
    assert "abe no longer covers fay" in told.messages[0].subject
    assert receiver.requests == []


@pytest.mark.parametrize(
    ("stand_in", "voted", "is_short"), [("abe", "", False), ("fin", "", True), ("fin", "fay", False)]
)
def test_too_few_counts_the_people_who_are_here(engine, ask, away, stand_in, voted, is_short):
    ask(600, by="max")
    if voted:
        engine.decide(voted, "approve")
    away("fay", stand_in)
    engine.work()
    assert Notice.objects.filter(type="approval.undecidable").exists() == is_short


WAYS = {
    "group": (lambda: None, join),
    "role": (
        lambda: accounts.set_user(COMMAND_LINE, "abe", roles=[], groups=["finance"]),
        lambda: accounts.set_user(COMMAND_LINE, "abe", roles=["approver"], groups=["finance"]),
    ),
    "enabled": (
        lambda: (join(), accounts.set_active(COMMAND_LINE, "abe", active=False)),
        lambda: accounts.set_active(COMMAND_LINE, "abe", active=True),
    ),
}


@pytest.mark.parametrize("way", ["group", *(pytest.param(way, marks=pytest.mark.full) for way in ("role", "enabled"))])
def test_whoever_becomes_able_to_decide_is_told_once_in_one_message(ask, told, way):
    before, gain = WAYS[way]
    before(), ask(1), ask(600), told()
    gain()
    assert told() == ["abe"]
    assert told.messages[0].subject.endswith("Waiting for you: 2 approvals")
    join(belongs=False), told(), join()
    assert told() == []


def test_a_change_of_team_tells_those_whom_it_lets_in(engine, ask, told):
    engine.set_policies("policies: [{name: p, tools: [refund], then: ask}]")
    teams.assign(COMMAND_LINE, "goodwill", "managers")
    ask(by="max")
    assert told() == ["max"]
    teams.assign(COMMAND_LINE, "goodwill", "finance")
    assert told() == ["fay", "fin"]


def test_an_escalation_reaches_a_stand_in_and_is_not_repeated_as_news(engine, ask, away, told):
    escalating = "approvers: [managers], escalate: [{after: 1h, to: [finance]}]"
    engine.set_policies(LONG.replace("approvers: [finance]", escalating))
    away("fay", "abe"), ask(), told()
    engine.move_clock(hours=1)
    assert told() == ["abe", "fin", "max"]
    join("val")
    assert told() == []


def test_nothing_is_sent_if_it_was_decided_first(engine, ask, told):
    details = ask(1), ask(2)
    told(), join(), engine.work()
    for detail in details:
        engine.decide("fay", "reject", detail)
    assert told() == []


@pytest.mark.on_postgresql
def test_a_sweep_that_dies_midway_loses_nothing(engine, ask, told, monkeypatch):
    ask(), told(), join()
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "tell_of_waiting", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            engine.work()
    assert told() == ["abe"]


def test_an_upgrade_tells_nobody_again_but_later_newcomers(ask, told):
    ask(), ask(2), told()
    Approval.objects.update(told=None)
    join("val")
    assert told() == []
    join()
    assert told() == ["abe"]
