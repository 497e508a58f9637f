"""What a stand-in may decide, and how their vote counts."""

from datetime import timedelta

import pytest

from approvals import delays
from approvals.absences.changing import end_away
from approvals.answering.deciding import Answer, decide_each
from approvals.answering.granting import GrantRequest
from approvals.audit.export import Export
from approvals.audit.findings import authority_of, describe
from approvals.audit.rights import rights_at
from approvals.audit.search import Search, TimeRange
from approvals.selectors.access import visible_approvals
from approvals.selectors.listing import listed
from console.operations import erasure
from people import accounts, teams
from people.models import Absence
from people.roles import COMMAND_LINE
from runs import clock
from runs.control import forking
from runs.models import Event
from runs.selectors.access import visible_runs
from sayso import workflow
from sayso.exceptions import Conflict, Forbidden, NotFound
from tests.support.engine import events, output

LARGE = 600
"""It takes two of finance, and not the requester."""


def policy(**terms):
    return f"policies: [{ {'name': 'p', 'then': 'ask', 'tools': ['refund'], 'approvers': ['finance'], **terms} }]"


def mine(actor):
    return listed(actor, "mine").count()


@pytest.mark.on_postgresql
def test_a_stand_in_decides_what_was_waiting_and_the_record_says_for_whom(engine, shop, ask, away, people):
    run = ask().approval.run
    assert mine(people.abe) == 0
    away("fay", "abe")
    assert (mine(people.abe), mine(people.fay)) == (1, 1)
    engine.decide("abe", "approve")
    engine.work()
    assert shop.amounts == [77.25]
    assert events(run, "call.intended")[0].data["stood_in"] == {"abe": "fay"}
    found = describe(Search(person="abe").page()[0])
    assert {"abe for fay approved refund", "An absence of fay was set"} <= {each.title for each in found}
    assert any("approved by abe for fay" in each.notes for each in found)
    subjects = {row["type"]: row.get("subject") for row in Export(people.ada, TimeRange(), content=False).rows()}
    assert (subjects["approval.decided"], subjects["call.intended"]) == ("for fay", "abe for fay")
    erasure.erase(people.ada, run.id)
    assert authority_of(Event.objects.get(type="call.intended")).signatories == ["abe for fay"]


def test_it_begins_and_ends_by_the_clock_with_no_sweep(engine, ask, away, people):
    engine.set_policies(policy(timeout="9d"))
    ask()
    away("fay", "abe", since=clock.after(3600).isoformat(), until=clock.after(7200).isoformat())
    for hours, waiting in ((0, 0), (1, 1), (1, 0)):
        engine.move_clock(hours=hours)
        assert (mine(people.abe), visible_approvals(people.abe).count()) == (waiting, waiting)
    with pytest.raises(Forbidden):
        engine.decide("abe", "approve")


def test_it_is_not_passed_on(engine, ask, away, people):
    ask()
    away("fay", "abe")
    away("abe", "ada")
    with pytest.raises(Forbidden, match="Only members of finance"):
        engine.decide("ada", "approve")
    assert (mine(people.ada), mine(people.abe)) == (0, 1)


@pytest.mark.full
def test_two_people_can_cover_each_other(engine, ask, away):
    detail = ask()
    away("fay", "abe")
    away("abe", "fay")
    engine.decide("fay", "approve")
    assert "for_user" not in events(detail.approval.run, "approval.decided")[0].data


def test_covering_an_admin_gives_no_role_and_no_sight_of_runs_or_earlier_approvals(engine, ask, away, people):
    accounts.set_member(COMMAND_LINE, "finance", "ada", belongs=True)
    engine.decide("fay", "reject", ask(1))
    waiting = ask(2)
    away("ada", "abe")
    assert list(visible_approvals(people.abe)) == [waiting.approval]
    engine.decide("abe", "approve")
    assert (people.abe.roles, visible_runs(people.abe).count()) == ({"approver"}, 0)
    end_away(people.ada, "ada")
    assert list(visible_approvals(people.abe)) == [waiting.approval]


def test_a_teams_approvals_are_open_to_a_stand_in_only_while_they_cover(engine, ask, away, people):
    engine.set_policies("policies: [{name: p, tools: [refund], then: ask}]")
    first, _ = ask(1), ask(2)
    teams.assign(COMMAND_LINE, first.approval.run.agent, "finance")
    away("fay", "abe")
    assert (mine(people.abe), visible_runs(people.abe).count()) == (2, 0)
    engine.decide("abe", "approve", first)
    end_away(people.fay, "fay")
    assert not visible_approvals(people.abe).exists()
    with pytest.raises(NotFound):
        engine.decide("abe", "approve")


@pytest.mark.parametrize(("requester", "self_approval"), [("ada", True), ("max", False)])
def test_a_stand_in_approves_neither_their_own_request_nor_one_barred_to_the_absent(
    engine, ask, away, people, requester, self_approval
):
    engine.set_policies(policy(self_approval=self_approval))
    ask(by=requester)
    away("max", "ada")
    assert mine(people.ada) == 0
    with pytest.raises(Forbidden):
        engine.decide("ada", "approve")


def test_a_stand_in_does_not_approve_a_run_that_they_forked(engine, ask, away, people):
    run = ask().approval.run
    engine.decide("fay", "reject")
    engine.work()
    engine.work(forking.fork(people.ada, run.id, forking.ForkOptions(step=1)))
    away("fay", "ada")
    with pytest.raises(Forbidden, match="cannot decide it as a stand-in"):
        engine.decide("ada", "approve")


@pytest.mark.parametrize(("first", "second"), [("fay", "abe"), ("abe", "fay")])
def test_the_absent_person_and_their_stand_in_have_one_vote(engine, ask, away, people, first, second):
    ask(LARGE)
    away("fay", "abe")
    engine.decide(first, "approve")
    assert mine(getattr(people, second)) == 0
    with pytest.raises(Conflict, match="That is one vote"):
        engine.decide(second, "approve")
    assert engine.decide("fin", "approve").state == "approved"


@pytest.mark.parametrize("stand_in", ["abe", "max"])
def test_one_human_is_one_vote_however_many_they_cover(engine, shop, ask, away, stand_in):
    ask(LARGE)
    away("fay", stand_in)
    away("fin", stand_in)
    engine.decide(stand_in, "approve")
    with pytest.raises(Conflict, match="already voted"):
        engine.decide(stand_in, "approve")
    engine.decide("fin", "approve")
    engine.work()
    assert shop.amounts == [LARGE]


def test_a_stand_in_takes_the_seat_that_is_free(engine, ask, away):
    run = ask(LARGE).approval.run
    away("fay", "abe")
    away("fin", "abe")
    engine.decide("fay", "approve")
    assert engine.decide("abe", "approve").state == "approved"
    assert events(run, "approval.decided")[-1].data["for_user"] == "fin"


def test_a_retraction_frees_the_seat_and_the_absent_person_can_overrule(engine, ask, away, people):
    ask(LARGE)
    away("fay", "abe")
    engine.decide("abe", "approve")
    engine.decide("abe", "retract")
    assert mine(people.fay) == 1
    engine.decide("abe", "approve")
    assert engine.decide("fay", "reject").state == "rejected"


ENDINGS = {
    "time is up": (True, lambda engine: engine.move_clock(days=2)),
    "she is back": (True, lambda engine: end_away(engine.cast.fay, "fay")),
    "an admin ends it": (False, lambda engine: end_away(engine.cast.ada, "fay")),
    "she leaves the group": (False, lambda _: accounts.set_member(COMMAND_LINE, "finance", "fay", belongs=False)),
    "she is disabled": (False, lambda _: accounts.set_active(COMMAND_LINE, "fay", active=False)),
    "he loses the role": (False, lambda _: accounts.set_user(COMMAND_LINE, "abe", roles=[], groups=[])),
}


@pytest.mark.parametrize(
    "ending", [*list(ENDINGS)[:4], *(pytest.param(each, marks=pytest.mark.full) for each in list(ENDINGS)[4:])]
)
def test_a_vote_outlasts_the_absence_but_not_the_right_behind_it(engine, shop, ask, away, people, ending):
    engine.set_policies(policy(timeout="9d"))
    away("fay", "abe")
    first, second = ask(1), ask(2)
    engine.decide("abe", "approve", first)
    counts, end = ENDINGS[ending]
    end(engine)
    with pytest.raises(Forbidden):
        engine.decide("abe", "approve", second)
    engine.work()
    assert shop.amounts == [1] * counts


@pytest.mark.parametrize(("amount", "others"), [(5, []), (LARGE, ["fin"])])
def test_an_edit_counts_as_the_absent_persons_would(engine, shop, ask, away, amount, others):
    detail = ask()
    away("fay", "abe")
    engine.decide("abe", "edit", args={**detail.shown["args"], "amount": amount})
    engine.work()
    for name in others:
        assert engine.pending()[0].signatories == ["abe for fay"]
        engine.decide(name, "approve")
    engine.work()
    assert shop.amounts == [amount]


def test_a_stand_in_gives_no_grant_but_decides_in_bulk_and_stops_a_delayed_call(engine, ask, away, people):
    engine.set_policies(policy(grants={"calls": 5}, bulk=True, delay="5m"))
    approval = ask().approval
    away("fay", "abe")
    with pytest.raises(Forbidden, match="A stand-in gives no grant"):
        engine.decide("abe", "approve", grant=GrantRequest())
    assert decide_each(people.abe, {approval.id: Answer("approve")})[0].refusal is None
    engine.work()
    delays.stop(people.abe, approval.run_id, approval.step)
    assert events(approval.run, "call.refused")[0].data["for_user"] == "fay"


def test_a_stand_in_answers_a_question(engine, away):
    @workflow
    def asker(ctx, input):
        return ctx.ask("Which?", to=["finance"])

    run = engine.run(asker)
    away("fay", "abe")
    engine.decide("abe", "answer", answer="This.")
    assert output(engine.work(run)) == "This."


def test_an_auditor_sees_who_covered_whom_at_a_time(engine, away, people):
    def covers(moment):
        return [(p.name, each.name) for p in rights_at(people.ada, moment).people for each in p.covers]

    absence = away("fay", "abe", since="tomorrow")
    assert covers(None) == []
    engine.move_clock(days=3)
    assert (covers(absence.until - timedelta(hours=1)), covers(None)) == ([("abe", "fay")], [])


def test_an_auditor_is_shown_an_absence_that_was_altered_off_the_record(away, people):
    away("fay", "abe")
    assert not any(each.differs for each in rights_at(people.ada, None).people)
    Absence.objects.update(stand_in=people.fin.user_id)
    assert [each.name for each in rights_at(people.ada, None).people if each.differs] == ["fay"]
