from decimal import Decimal

import pytest

from approvals.policies.matching import explain, match
from approvals.policies.rules import ALLOW_READS, ASK_ANYONE, CallFacts, Limit, Rule, Then

BROKEN = "args.missing > 1"
LIMIT = Limit(sum="args.amount", max=Decimal(100), per="run.context.customer", window=3600)


def call(amount=10, **changes):
    usual = {"agent": "support", "tool": "refund", "effect": "write", "context": {"customer": 7}}
    return CallFacts(args={"amount": amount}, **usual | changes)


def rule(name, then, **options):
    return Rule(name=name, then=Then(then), **options)


def test_with_no_match_reads_are_allowed_and_the_rest_asks():
    assert match([], call(effect="read")).rule is ALLOW_READS
    assert match([], call()).rule is ASK_ANYONE
    assert match([], call(effect="idempotent")).rule is ASK_ANYONE


def test_the_first_match_decides():
    rules = [
        rule("other tool", "deny", tools=("send_*",)),
        rule("other agent", "deny", agents=("billing",)),
        rule("false", "deny", when="args.amount > 10"),
        rule("this", "allow", tools=("x", "ref*"), agents=("supp?rt",)),
        rule("later", "deny"),
    ]
    found, passed = explain(rules, call())
    assert (found.rule.name, found.notes) == ("this", ())
    assert [why for _, why in passed] == [
        "It is for other tools.",
        "It is for other agents.",
        "Its condition is false.",
    ]


@pytest.mark.parametrize(
    ("rules", "winner"),
    [
        ([rule("a", "allow", when=BROKEN)], ""),
        ([rule("a", "allow", when="not even CEL")], ""),
        ([rule("a", "deny", when=BROKEN), rule("b", "allow")], "a"),
        ([rule("a", "ask", when=BROKEN)], "a"),
        ([rule("a", "ask", when=BROKEN), rule("b", "allow"), rule("c", "deny")], "a"),
        ([rule("a", "ask", when=BROKEN, quorum=3), rule("b", "deny")], "b"),
        ([rule("a", "ask", when=BROKEN), rule("b", "ask", quorum=2)], "b"),
        ([rule("a", "ask", when=BROKEN, quorum=2), rule("b", "ask")], "a"),
        ([rule("a", "ask", when=BROKEN), rule("b", "ask", approvers=("finance",))], "b"),
        ([rule("a", "ask", when=BROKEN), rule("b", "ask", when=BROKEN, quorum=2), rule("c", "ask")], "b"),
    ],
)
def test_a_condition_in_doubt_never_loosens(rules, winner):
    found = match(rules, call())
    assert found.rule.name == winner
    assert "“a” could not be evaluated" in found.notes[0]


def test_a_tainted_run_is_allowed_only_reads():
    rules = [rule("a", "allow")]
    found = match(rules, call(flags=("tainted",)))
    assert found.rule is ASK_ANYONE
    assert "untrusted" in found.notes[0]
    assert match(rules, call(flags=("tainted",), effect="read")).rule.name == "a"
    assert match([rule("a", "allow", allow_tainted=True)], call(flags=("tainted",))).rule.name == "a"


def test_a_limit_draws_its_amount_under_one_spelling_of_its_key():
    rules = [rule("a", "allow", limit=LIMIT)]
    draws = [match(rules, call(0.1, context={"customer": key})).draw for key in (70, 70.0, "70")]
    assert {(draw.per, draw.amount) for draw in draws} == {("70", Decimal("0.1"))}


def test_past_its_limit_a_rule_stops_matching():
    found = match([rule("a", "allow", limit=LIMIT), rule("b", "ask")], call(), lambda draw: False)
    assert (found.rule.name, found.draw) == ("b", None)
    assert "past its limit" in found.notes[0]


@pytest.mark.parametrize(
    "odd",
    [
        call(-5),
        call(float("nan")),
        call("5"),
        call(True),
        call(10**400),
        call(context={}),
        call(context={"customer": None}),
    ],
)
def test_an_odd_amount_or_key_never_loosens(odd):
    assert match([rule("a", "allow", limit=LIMIT)], odd).rule is ASK_ANYONE
    leads, finance = rule("a", "ask", approvers=("leads",), limit=LIMIT), rule("b", "ask", approvers=("finance",))
    assert match([leads, finance], odd).rule is finance
