"""`confirm: passkey`: only the voter's own signature of this very call approves it."""

from types import SimpleNamespace

import pytest

from approvals.absences.changing import set_away
from approvals.absences.periods import Period
from approvals.answering.deciding import Answer, decide_each
from approvals.answering.granting import GrantRequest
from approvals.lifecycle import close_change, vote_change
from approvals.models import ApprovalState, Choice
from approvals.policies import store
from approvals.policies.matching import match
from approvals.policies.options import OptionError, read_rule
from approvals.policies.rules import CallFacts
from people.accounts import find_user
from people.admin_chain import details
from people.models import AdminEvent
from people.signin import passkeys
from runs.journal import locked
from sayso import Rejected, workflow
from sayso.exceptions import Forbidden, Invalid
from tests.support.passkeys import give_passkey
from tests.support.shop import Shop
from tests.support.signing import policy, sign, touched

UNSIGNED = policy().replace("confirm: passkey,", "")
EDIT = {"order_id": "A1", "amount": 700, "notify": True}


@pytest.fixture
def shop(engine):
    shop = Shop()
    shop.run = engine.run(shop.goodwill, policies=policy())
    return shop


def test_a_signed_approval_runs_the_call(engine, shop):
    sign(engine, "abe", give_passkey("abe"))
    engine.work()
    assert shop.amounts == [5]


def test_nothing_unsigned_approves_it(engine, shop):
    for decision, more in [("approve", {}), ("edit", {"args": EDIT}), ("approve", {"grant": GrantRequest()})]:
        with pytest.raises(Forbidden, match="signed with your passkey"):
            engine.decide("abe", decision, **more)
    [outcome] = decide_each(engine.cast.abe, {engine.pending()[0].approval.id: Answer("approve")})
    assert isinstance(outcome.refusal, Forbidden)
    assert engine.pending()[0].decisions == []


@pytest.mark.parametrize("decision", ["reject", pytest.param("revise", marks=pytest.mark.full)])
def test_saying_no_needs_no_passkey(engine, shop, decision):
    assert engine.decide("abe", decision, reason="Too much.").state == "rejected"


def test_the_passkey_must_be_the_voters_own_and_must_verify_them(engine, shop):
    abes, fays = give_passkey("abe"), give_passkey("fay")
    with pytest.raises(Invalid, match="another account"):
        sign(engine, "abe", fays)
    abes.verifies = False
    with pytest.raises(Invalid, match="could not be verified"):
        sign(engine, "abe", abes)


def test_a_signature_is_good_only_for_the_arguments_that_were_signed(engine, shop):
    device = give_passkey("abe")
    for signed, decision, args in [(None, "edit", EDIT), (EDIT, "approve", None), (EDIT, "edit", EDIT | {"amount": 9})]:
        with pytest.raises(Invalid, match="could not be verified"):
            engine.decide("abe", decision, args=args, passkey=touched(engine, "abe", device, args=signed))
    sign(engine, "abe", device, args=EDIT)
    engine.work()
    assert shop.amounts == [700]


def test_each_vote_of_a_quorum_is_signed_and_none_is_good_after_a_retraction(engine):
    shop, abes = Shop(), give_passkey("abe", synced=True)  # No counter would catch its replay.
    engine.run(shop.goodwill, policies=policy("quorum: 2"))
    first = touched(engine, "abe", abes)
    engine.decide("abe", "approve", passkey=first)
    with pytest.raises(Forbidden):
        engine.decide("fay", "approve")
    engine.decide("abe", "retract")
    with pytest.raises(Invalid, match="could not be verified"):
        engine.decide("abe", "approve", passkey=first)
    sign(engine, "abe", abes)
    sign(engine, "fay", give_passkey("fay"))
    engine.work()
    assert shop.amounts == [5]


def test_a_signature_is_not_good_for_the_same_call_asked_again(engine, shop):
    [detail], first = engine.pending(), touched(engine, "abe", give_passkey("abe", synced=True))
    engine.decide("abe", "approve", passkey=first)
    engine.decide("abe", "retract", detail)
    engine.work()
    with pytest.raises(Invalid, match="could not be verified"):
        engine.decide("abe", "approve", passkey=first)


def test_an_editor_has_no_automatic_vote_on_a_call_that_must_be_signed(engine):
    engine.run(Shop().goodwill, policies=policy("quorum: 2"))
    sign(engine, "abe", give_passkey("abe"), args=EDIT)
    engine.work()
    assert [(each.shown["args"], each.decisions) for each in engine.pending()] == [(EDIT, [])]


def test_an_edit_into_a_policy_that_wants_a_signature_is_asked_about_afresh(engine):
    shop = Shop()
    engine.run(shop.goodwill, policies=policy("when: args.amount > 100"))
    assert engine.decide("abe", "edit", args=EDIT).state == "superseded"
    engine.work()
    assert ([each.terms.confirm for each in engine.pending()], shop.keys) == (["passkey"], [])


def test_an_unsigned_approval_is_asked_again_once_the_policy_wants_a_signature(engine):
    shop = Shop()
    engine.run(shop.goodwill, policies=UNSIGNED)
    engine.decide("abe", "approve")
    engine.load(shop.goodwill, policies=policy())
    engine.work()
    [again] = engine.pending()
    assert ("It must be signed" in again.shown["changed"], again.terms.confirm, shop.keys) == (True, "passkey", [])


def test_a_vote_from_a_process_that_knows_no_signatures_runs_nothing(engine, shop):
    approval = engine.pending()[0].approval
    with locked(approval.run_id) as journal:
        vote = vote_change(approval, engine.cast.abe, Choice.APPROVE, {"reason": ""})
        journal.append(vote + close_change(approval, ApprovalState.APPROVED, {"approvers": ["abe"], "edited": False}))
    engine.work()
    assert (len(engine.pending()), shop.keys) == (1, [])


def test_only_a_rule_that_wants_a_signature_is_stored_so_that_the_first_release_cannot_load_it(engine, shop):
    saved = details(AdminEvent.objects.filter(type=store.SAVED).latest("seq"))
    assert ["confirm" in rule for rule in saved["rules"]] == [False, True]


def test_a_signature_stops_counting_if_its_passkey_is_reset_before_the_call_starts(engine, shop):
    sign(engine, "abe", give_passkey("abe"))
    passkeys.reset(engine.cast.ada, "abe")
    engine.work()
    assert (len(engine.pending()), shop.keys) == (1, [])


def test_a_grant_releases_no_call_that_was_put_to_people_for_a_signature(engine):
    shop = Shop()

    @workflow
    def both(ctx, input):
        ctx.call_all(shop.refund, [{"order_id": order, "amount": 5} for order in ("A1", "B2")])

    offering = UNSIGNED.replace("then: ask,", "then: ask, grants: {calls: 5}")
    engine.run(both, policies=policy("when: args.order_id == 'B2'"))
    engine.load(both, policies=offering)
    first, second = engine.pending()
    engine.decide("abe", "approve", first, grant=GrantRequest())
    assert [each.approval.id for each in engine.pending()] == [second.approval.id]


def test_a_rejected_call_that_a_policy_now_allows_must_still_be_signed(engine):
    shop = Shop()

    @workflow
    def insists(ctx, input):
        try:
            ctx.call(shop.refund, order_id="A1", amount=5)
        except Rejected:
            ctx.call(shop.refund, order_id="A1", amount=5)

    engine.run(insists, policies=policy())
    engine.decide("abe", "revise", reason="Check it first.")
    engine.load(insists, policies="policies: [{name: all, then: allow}]")
    engine.work()
    assert [each.terms.confirm for each in engine.pending()] == ["passkey"]


def test_a_rule_that_cannot_be_evaluated_still_gets_its_signature():
    doubted = read_rule({"name": "large", "then": "ask", "when": "args.missing > 1", "confirm": "Passkey"})
    stricter = read_rule({"name": "rest", "then": "ask", "quorum": "2", "bulk": "true"})
    rule = match([doubted, stricter], CallFacts(agent="a", tool="t", effect="write", args={})).rule
    assert (rule.quorum, rule.confirm, rule.bulk) == (2, "passkey", False)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"confirm": "password"}, "Write passkey"),
        ({"then": "allow"}, "no effect"),
        ({"bulk": "true"}, "signed on its own"),
        ({"grants": {"calls": "3"}}, "signed on its own"),
    ],
)
def test_options_that_contradict_a_signature_are_refused(options, why):
    with pytest.raises(OptionError, match=why):
        read_rule({"name": "signed", "then": "ask", "confirm": "passkey"} | options)


def test_a_stand_in_signs_with_their_own_passkey(engine):
    shop, abes, fays = Shop(), give_passkey("abe"), give_passkey("fay")
    engine.run(shop.goodwill, policies=policy("approvers: [finance]"))
    set_away(engine.cast.fay, "fay", "abe", Period.read("tomorrow", ""))
    engine.cast = SimpleNamespace(abe=find_user("abe").as_actor())
    with pytest.raises(Invalid, match="another account"):
        sign(engine, "abe", fays)
    sign(engine, "abe", abes)
    engine.work()
    assert shop.amounts == [5]
