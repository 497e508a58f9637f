"""Old turns are read only for a value that they may have, and that changes no origin."""

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from approvals.gate import BACKENDS
from approvals.policies.origins import old_turns
from runs.control import operating
from tests.approvals.policies.origins.test_tracing import ANN, BOB, EVE, office, origins  # noqa: F401
from tests.support.engine import call, events

NEW = "new@else.net"


@pytest.fixture
def converse(office, engine, monkeypatch):  # noqa: F811
    """Plays a turn for each list of calls. Every mail is asked about, and is then interrupted by the next turn."""
    monkeypatch.setattr(old_turns, "TURNS_A_BLOCK", 2)
    turns = []

    def play(*turns_calls):
        for calls in turns_calls:
            agent = office.agent(*[calls] * bool(calls))
            engine.load(agent, policies="[{name: storing, tools: save, then: allow, allow_tainted: true}]")
            place = {"continues": turns[-1].id, "if_waiting": "interrupt"} if turns else {}
            turns.append(engine.work(engine.start(agent, "Go on." if turns else f"Mail {BOB}.", **place)))
        return turns

    return play


def shown(run):
    return [
        (each.data["origins"][0]["source"], each.data["origins"][0].get("run"))
        for each in events(run, "approval.opened")
    ]


def test_values_are_traced_to_turns_in_stored_blocks(converse):
    turns = converse([], [call("fetch")], [call("save", user="eve", host="evil.org")], [], [], [call("look_up")])
    converse([call("mail", to=NEW)], [call("mail", to=to) for to in (BOB, ANN, EVE, "no@where.io")])

    expected = [("request", turns[0].id), ("result", turns[5].id), ("untrusted", turns[1].id), ("nowhere", None)]
    assert shown(turns[-1]) == expected
    assert origins()[1:] == [source for source, _ in expected]  # A backtest reads every turn.


def test_a_turn_that_has_no_word_of_the_value_is_not_read(converse, monkeypatch):
    turns = converse([], [call("look_up")], [], [], [call("mail", to=NEW)])
    read, histories_of = set(), old_turns.histories_of
    monkeypatch.setattr(old_turns, "histories_of", lambda runs: read.update(runs) or histories_of(runs))

    converse([call("mail", to="no@where.io")])
    assert read == {turns[4]}
    converse([call("mail", to=ANN)])
    assert read == {*turns[:2], *turns[4:6]}


def test_what_an_old_turn_reads_when_it_is_resumed_counts_from_then_on(converse, office, engine, cast):  # noqa: F811
    failed, *_ = converse(ModelHTTPError(400, "test"), [], [call("mail", to=NEW)])
    engine.load(office.agent(call("fetch")))
    operating.resume(cast.opal, failed.id, operating.ResumeOptions(), BACKENDS)
    engine.work()
    assert shown(converse([call("mail", to=EVE)])[-1]) == [("untrusted", failed.id)]
