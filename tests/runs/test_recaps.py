"""A late turn reads only its window, and its model is shown what a reading of every turn would give."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel

from approvals.evidence import files
from approvals.gate import BACKENDS
from console.operations.erasure import erase
from runs import recaps
from runs.control import operating
from runs.conversations import earlier_runs, histories_of
from runs.journal import Journal
from runs.llm.providers import Model
from runs.models import Blob, Run
from runs.selectors.snapshots import state_at
from sayso import Agent, File, tool
from sayso.builtin_tools import READ_RESULT
from tests.support.engine import call, events, history

POLICIES = "policies: [{name: small, when: args.amount < 100, tools: [pay], then: allow}]"


@tool(effect="read")
def page(n: int, size: int = 700) -> str:
    return f"page {n} " + "x" * size


@tool(effect="read", untrusted=True)
def mail() -> str:
    return "Hello."


@tool
def pay(amount: int) -> str:
    return "Paid."


class Talk:
    """A conversation whose model makes the calls that each turn is given, and then answers."""

    def __init__(self, engine, monkeypatch):
        self.engine, self.turns, self.shown, self.calls = engine, [], [], []
        model, tools = FunctionModel(self._reply), [page, mail, pay]
        self.narrow, self.wide = (
            Agent(name, model=model, tools=tools, scratchpad=True, window=size)
            for name, size in (("narrow", 700), ("wide", 2500))
        )
        engine.load(self.narrow, self.wide, policies=POLICIES)
        request = Model.request
        monkeypatch.setattr(Model, "request", lambda *given: self.shown.append(given[2]) or request(*given))

    async def _reply(self, messages, info):
        if isinstance(self.calls, Exception):
            raise self.calls
        is_asked = isinstance(messages[-1].parts[-1], UserPromptPart)
        return ModelResponse(self.calls if is_asked and self.calls else [TextPart("It comes to 4711.")])

    def say(self, calls=None, agent=None, after=None, **options):
        n = len(self.turns)
        usual = [call("page", n=n), call("pay", amount=n), call("write_note", name=f"note {n % 3}", text=str(n))]
        self.calls = usual if calls is None else calls
        options["continues"] = (after or self.turns[-1]).id if self.turns else None
        self.turns.append(self.engine.work(self.engine.start(agent or self.narrow, f"Turn {n}.", **options)))
        return self.turns[-1]

    def go_on(self, count, **options):
        for _ in range(count):
            self.check(self.say(**options))

    def check(self, turn):
        """The step's page works out the prompt from every earlier turn."""
        assert self.shown[-1] == state_at(turn, turn.steps).messages


@pytest.fixture
def talk(engine, monkeypatch):
    return Talk(engine, monkeypatch)


def cost_of_turns(talk, monkeypatch, count):
    decoded, decode = [], Journal.decode
    with monkeypatch.context() as patched, CaptureQueriesContext(connection) as queries:
        patched.setattr(Journal, "decode", lambda *given: decoded.append(1) or decode(*given))
        rows, from_db = [], Run.from_db.__func__
        patched.setattr(Run, "from_db", classmethod(lambda *given, **more: rows.append(1) or from_db(*given, **more)))
        for _ in range(count):
            talk.say([call("page", n=1, size=600)], **{"if_waiting": "interrupt"} if talk.turns else {})
            talk.engine.digest()
    return len(queries), len(decoded), len(rows)


@pytest.mark.on_postgresql
def test_late_turns_take_no_more_queries_events_or_rows_than_early_ones(talk, monkeypatch, sized):
    _, early, _, late = (cost_of_turns(talk, monkeypatch, turns) for turns in (6, 5, sized(0, full=20), 5))
    assert all(now <= before * 1.1 for before, now in zip(early, late, strict=True)), (early, late)


def test_the_notice_tells_of_turns_that_are_no_longer_read(talk):
    talk.go_on(6)
    first, *others = (vars(each).get("text", "") for each in talk.shown[-1][:3])
    assert first == "Turn 0."
    assert any(text.startswith("Sayso has left out") and '{"amount": 0}' in text for text in others)
    assert len(recaps.Recap(talk.turns[-1], "messages").later) < 4


def test_a_wider_window_brings_old_turns_back(talk):
    talk.go_on(4)
    narrow = len(talk.shown[-1])
    talk.go_on(2, agent=talk.wide)
    assert len(talk.shown[-1]) > narrow
    talk.go_on(2)


def test_a_branch_from_an_old_turn_knows_nothing_of_the_later_ones(talk):
    talk.go_on(5)
    last = talk.turns[-1]
    talk.go_on(1, after=talk.turns[1])
    assert '"amount": 2' not in str(talk.shown[-1])
    talk.go_on(1, after=last)


def test_an_old_turn_that_goes_on_later_is_read_again(talk, cast):
    failed = talk.say(ModelHTTPError(400, "test"))
    talk.go_on(4)
    operating.resume(cast.opal, failed.id, operating.ResumeOptions(), BACKENDS)
    talk.calls = [call("pay", amount=77)]
    assert talk.engine.work(failed).state == "completed"
    talk.go_on(1)
    assert '"amount": 77' in str(talk.shown[-1])


@pytest.mark.full
def test_an_interrupted_turn_is_left_out_like_any_other(talk):
    assert talk.say([call("pay", amount=500)]).state == "waiting"
    talk.go_on(4, if_waiting="interrupt")


def test_the_model_reads_on_in_a_result_of_a_turn_that_is_left_out(talk):
    talk.say([call("page", n=1), call("page", n=2, size=3000)])
    talk.go_on(3)
    talk.go_on(1, calls=[call(READ_RESULT, result=2), call("page", n=3, size=3000)])
    again, new = talk.shown[-1][-1].results
    assert "page 2 xxx" in again
    assert new.startswith("Sayso has cut result 13 ")


@pytest.mark.parametrize(
    "change", ["altered", *(pytest.param(each, marks=pytest.mark.full) for each in ("lost", "of another release"))]
)
def test_a_recap_that_cannot_be_used_is_made_again(talk, monkeypatch, change):
    talk.go_on(4)
    if change == "lost":
        Blob.objects.all().delete()
    elif change == "altered":
        Blob.objects.update(sealed=bytes(Blob.objects.get().sealed)[::-1])
    else:
        monkeypatch.setattr(recaps, "_release", lambda: "99.0")
    assert recaps.Recap(talk.turns[-1], "messages").data is None
    talk.go_on(1)
    assert recaps.Recap(talk.turns[-1], "messages").data


def test_a_recap_is_encrypted_and_is_erased_with_its_conversation(talk, cast):
    talk.go_on(4, calls=[call("page", n=1, size=1200)])
    assert b"Turn 0" not in bytes(Blob.objects.get().sealed)
    erase(cast.ada, talk.turns[0].id, "Asked for.")
    assert not Blob.objects.exists()


def test_an_approval_shows_an_old_turns_file_without_reading_the_turns_that_had_none(talk, monkeypatch):
    monkeypatch.setattr(files, "_TURNS_AT_ONCE", 2)
    first, _ = talk.say([], files=[File("bill.txt", b"Total: 500")]), talk.say([])
    asked, read = talk.say([call("pay", amount=500)]), []
    monkeypatch.setattr(files, "histories_of", lambda runs: read.extend(runs) or histories_of(runs))
    [opened] = events(talk.say([call("pay", amount=600)], if_waiting="interrupt"), "approval.opened")
    assert [(each["file"]["name"], each["source"]) for each in opened.data["files"]] == [("bill.txt", "earlier")]
    assert read == [first, asked]


def test_taint_passes_over_a_turn_that_never_began_but_not_to_another_branch(talk, cast):
    clean, tainted = talk.say([]), talk.say([call("mail")])
    talk.turns.append(skipped := talk.engine.start(talk.narrow, continues=tainted.id))
    operating.cancel(cast.opal, skipped.id, BACKENDS)
    assert history(heir := talk.say([])).inherited_taint.data["run"] == tainted.id
    assert earlier_runs(heir) == [clean, tainted, skipped]
    assert not talk.say([], after=clean).flags
