"""A decision takes a few statements, and what it skips to get there could not have changed it."""

from contextlib import closing, contextmanager

import pytest
from django.db import DatabaseError, connection
from django.test.utils import CaptureQueriesContext

from approvals.answering.deciding import Answer, UnseenWarnings, decide, decide_each
from approvals.models import Approval, Channel, Decision
from approvals.notifications import destinations, outbox
from approvals.selectors.access import visible_approvals
from approvals.terms import why_not_in_own_right
from people import tokens
from people.models import User
from people.roles import COMMAND_LINE
from runs import teams
from runs.driver import drive
from runs.journal import locked
from runs.redaction import patterns
from sayso import Agent, ask_person, tool
from sayso.exceptions import Conflict
from tests.support.engine import ALLOW_ALL, Script, call, events, in_thread, notices
from tests.support.receivers import Receiver
from tests.support.services import wait_for
from tests.support.shop import Shop, then_raise
from tests.support.teams import delegator

BULK = "policies: [{name: refunds, tools: [refund], then: ask, bulk: true}]"


@pytest.fixture
def ask(engine):
    shop = Shop()
    shop.refund.hooks.clear()
    engine.load(shop.goodwill, policies=BULK)

    def ask(amount):
        return engine.work(engine.start(shop.goodwill, amount)).approvals.first()

    ask.agent = shop.goodwill
    return ask


@contextmanager
def statements():
    """Yields a list that afterwards holds each statement, with the beginnings and ends of transactions."""
    found = []
    with CaptureQueriesContext(connection) as captured:
        yield found
    found += [each["sql"] for each in captured]


@pytest.mark.on_postgresql
def test_an_approval_takes_one_commit_and_few_statements(engine, ask, db):
    decide(engine.cast.abe, ask(1).id, Answer("approve"))
    approval = ask(2)
    with statements() as sent:
        decide(engine.cast.abe, approval.id, Answer("approve", seen=[]))
    assert sent.count("COMMIT") == 1
    assert len(sent) <= (7 if db == "postgresql" else 9)


def test_each_item_of_a_batch_takes_three_statements_more(engine, ask):
    decide(engine.cast.abe, ask(1).id, Answer("approve", bulk=True))
    alone, *batch = (ask(amount).id for amount in (2, 3, 4))
    with statements() as one:
        decide(engine.cast.abe, alone, Answer("approve"))
    with statements() as two:
        done = decide_each(engine.cast.abe, dict.fromkeys(batch, Answer("approve")))
    assert [each.approval.state for each in done] == ["approved"] * 2
    assert len(two) <= 2 * (len(one) + 3)


def test_the_recheck_reads_past_rights_once(engine, ask):
    def resume(amount):
        approval = decide(engine.cast.abe, ask(amount).id, Answer("approve"))
        with statements() as sent:
            drive(engine.worker, approval.run_id)
        return sent

    resume(1)
    assert sum("people_adminevent" in each for each in resume(2)) == 1


def test_asking_reads_the_recent_amounts_in_one_statement(engine, ask):
    for amount in range(1, 4):
        decide(engine.cast.abe, ask(amount).id, Answer("approve"))
    engine.work()
    run = engine.start(ask.agent, 4)
    with statements() as sent:
        drive(engine.worker, run.id)
    assert run.approvals.get().pending
    assert sum("call.intended" in each for each in sent) == 1


def test_a_token_is_checked_in_one_statement(cast):
    secret = tokens.add_token(COMMAND_LINE, "max")
    tokens.authenticate(secret)
    with statements() as sent:
        assert tokens.authenticate(secret).groups == {"finance", "managers"}
    assert len(sent) == 1


def allowed(engine, ask):
    engine.set_policies(ALLOW_ALL)
    ask(50)


def edited(engine, ask):
    decide(engine.cast.fay, ask(60).id, Answer("edit", args={"order_id": "A1", "amount": 50}))


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("meanwhile", "label"), [(allowed, "Done before"), (edited, "Asked twice"), (lambda _, ask: ask(50), "Asked twice")]
)
def test_any_trace_of_the_same_call_stops_one_who_was_not_warned(engine, ask, meanwhile, label):
    approval = ask(50)
    meanwhile(engine, ask)
    with pytest.raises(Conflict, match=label):
        decide(engine.cast.abe, approval.id, Answer("approve", seen=[]))


@contextmanager
def waiting_for_the_lock(engine, who, approval, **answer):
    """Yields a decision that has read what it can, and gets its run's lock only once the block has committed."""

    def is_waiting():
        return connection.cursor().execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone()

    with locked(approval.run_id):
        decision = in_thread(decide, getattr(engine.cast, who), approval.id, Answer("approve", **answer))
        wait_for(is_waiting, "the decision to wait")
        yield decision


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
@pytest.mark.parametrize("in_a_child", [False, True])
def test_a_decision_that_waited_for_the_lock_sees_what_was_decided_meanwhile(engine, db, in_a_child):
    agent = Shop().goodwill
    engine.load(agent, boss := delegator("goodwill"))
    engine.work(engine.start(boss if in_a_child else agent))
    with waiting_for_the_lock(engine, "abe", Approval.objects.get()) as late:
        engine.decide("fay", "reject")
    with pytest.raises(Conflict, match="already rejected"):
        late.result()


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_decision_that_waited_for_the_lock_is_warned_of_a_message_sent_meanwhile(engine, db):
    agent = Agent("clerk", model=Script(call("refund", order_id="A1", amount=5)).model, tools=[Shop().refund])
    run = engine.run(agent)
    with waiting_for_the_lock(engine, "abe", Approval.objects.get(), seen=[]) as late:
        engine.start(agent, "Stop, I will keep it.", continues=run.id)
    with pytest.raises(UnseenWarnings):
        late.result()


def test_the_recorded_warnings_hide_secrets_and_a_pattern_added_just_now(engine):
    @tool(secret=["password"])
    def sign_in(password: str) -> str:
        return "In."

    agent = Agent("clerk", model=Script(call("sign_in", password="hunter2-hunter2")).model, tools=[sign_in])
    run = engine.run(agent)
    engine.start(agent, "Not hunter2-hunter2, and not 4242.", continues=run.id)
    patterns.add(COMMAND_LINE, "4242")
    engine.decide("abe", "approve")
    [warning] = events(run, "approval.decided")[0].data["warnings"]
    assert ("and not" in warning, "hunter2" in warning, "4242" in warning) == (True, False, False)


def test_a_pattern_takes_effect_on_the_next_decision(engine, ask):
    decide(engine.cast.abe, ask(1).id, Answer("approve"))
    approval = ask(2)
    patterns.add(COMMAND_LINE, "A1")
    with pytest.raises(Conflict, match="Partly hidden"):
        decide(engine.cast.abe, approval.id, Answer("approve", seen=[]))


def test_a_webhook_that_was_just_added_hears_of_the_next_decision(engine, ask):
    decide(engine.cast.abe, ask(1).id, Answer("approve"))
    approval = ask(2)
    with closing(Receiver()) as receiver:
        destinations.add(COMMAND_LINE, Channel.WEBHOOK, receiver.url)
    decide(engine.cast.abe, approval.id, Answer("approve"))
    assert notices("approval.closed") == [("approval.closed", "webhooks")]


def test_a_row_that_cannot_be_written_undoes_the_whole_decision(engine, ask, monkeypatch):
    def fail(authority):
        raise DatabaseError

    approval = ask(1)
    monkeypatch.setattr(outbox, "wants_endings", fail)
    with pytest.raises(DatabaseError):
        decide(engine.cast.abe, approval.id, Answer("approve"))
    approval.refresh_from_db()
    assert (approval.pending, events(approval.run, "approval.decided"), Decision.objects.count()) == (True, [], 0)


@pytest.mark.parametrize("team", [None, "finance", "managers"])
def test_whoever_may_decide_a_pending_approval_may_see_it(engine, team):
    shop = Shop()
    shop.faults = [then_raise]
    curious = Agent("curious", model=Script(call("ask_person", question="Why?")).model, tools=[ask_person()])
    engine.load(shop.goodwill, curious, policies=ALLOW_ALL)
    engine.work(engine.start(shop.goodwill), engine.start(curious))
    for terms in ("", ", approvers: [finance]", ", approvers: [managers], self_approval: false"):
        engine.set_policies(f"policies: [{{name: one, tools: [refund], then: ask{terms}}}]")
        engine.work(engine.start(shop.goodwill, by="max"))
    engine.worker.sign_off()
    for agent in ("goodwill", "curious") if team else ():
        teams.move(COMMAND_LINE, agent, team)
    pending = list(Approval.objects.filter(state="pending"))
    assert {each.kind for each in pending} == {"action", "outcome", "question"}
    for person in (user.as_actor() for user in User.objects.all()):
        theirs = {each for each in pending if not why_not_in_own_right(person, each)}
        assert theirs <= set(visible_approvals(person)), person.name
