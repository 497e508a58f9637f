from datetime import UTC, datetime, timedelta

from approvals.policies.catalogue import known_tools
from approvals.policies.files import parse
from approvals.policies.history.backtest import EXAMPLES, PastCall, PastDecision, backtest
from approvals.policies.history.suggestions import suggestions
from approvals.policies.rules import CallFacts, Then

START = datetime(2030, 1, 1, tzinfo=UTC)
APPROVED, EDITED, REJECTED = PastDecision


def asked(verdict=APPROVED, hour=0, tool="refund", flags=(), **args):
    call = CallFacts(agent="support", tool=tool, effect="write", args=args, flags=flags)
    return PastCall(START + timedelta(hours=hour), call, Then.ASK, tool, verdict, went_ahead=verdict is APPROVED)


def test_it_names_the_objections_that_would_pass_unseen():
    rules = parse(
        "- {name: small, then: allow, when: args.amount <= 20}\n- {name: no, then: deny, when: args.amount > 99}"
    )
    calls = [asked(amount=5), asked(REJECTED, amount=6), asked(EDITED, amount=7), asked(REJECTED, amount=50)]
    result = backtest(rules, [], [*calls, asked(amount=100)])
    assert result.rows == [("Allowed", 0, 0, 3), ("Asked", 5, 5, 1), ("Denied", 0, 0, 1)]
    assert [(miss.past, miss.rule) for miss in result.misses] == [(calls[2], "small"), (calls[1], "small")]
    assert result.headline == "Of 3 calls that people rejected or edited, 2 would pass unseen."
    assert result.remarks == ["Approved by people, and now denied: 1."]


def test_it_counts_every_miss_and_keeps_only_the_latest():
    result = backtest(parse("- {name: all, then: allow}"), [], (asked(REJECTED, hour) for hour in range(500)))
    assert (result.missed, len(result.misses), result.misses[0].past) == (500, EXAMPLES, asked(REJECTED, 499))


def test_limits_are_replayed_by_key_and_in_time():
    rules = parse("- {name: small, then: allow, limit: {sum: args.amount, max: 30, per: args.to, window: 24h}}")
    calls = [(0, "ana"), (1, "ana"), (2, "bo"), (23, "ana"), (24, "ana")]
    result = backtest(rules, [], [asked(REJECTED, hour, to=to, amount=20) for hour, to in calls])
    assert [miss.past.at - START for miss in result.misses] == [timedelta(hours=hour) for hour in (24, 2, 0)]


def test_a_rejected_call_takes_nothing_from_an_asking_rules_limit():
    rules = parse("- {name: leads, then: ask, limit: {max: 1, window: 24h}}")
    assert backtest(rules, [], [asked(REJECTED), asked(), asked()]).by_rule == {"leads": 2, "": 1}


ROUTINE = [asked(hour=n, amount=n % 20 + 0.5) for n in range(40)]


def suggested(calls, today="policies: []"):
    return suggestions(parse(today), known_tools(), lambda: calls)


def test_a_suggestion_stops_short_of_the_first_objection(published):
    [found] = suggested([*ROUTINE, *[asked(hour=50, amount=30)] * 5, asked(EDITED, hour=51, amount=45)])
    assert (found.title, found.evidence) == ("refund with amount up to 20", 40)
    assert (found.rule.when, found.rule.limit.sum) == ("args.amount > 0 && args.amount <= 20", "args.amount")
    assert (found.backtest.missed, found.backtest.rows[0]) == (0, ("Allowed", 0, 0, 40))


def test_one_large_approval_does_not_raise_the_bound(published):
    assert suggested([*ROUTINE, asked(hour=50, amount=900)])[0].title == "refund with amount up to 20"


def test_a_choice_that_was_always_approved_is_suggested(published):
    calls = [asked(tool="send_email", kind="receipt")] * 20 + [asked(REJECTED, tool="send_email", kind="apology")]
    assert [found.rule.when for found in suggested(calls)] == ['args.kind == "receipt"']


def test_nothing_is_suggested_on_thin_or_mixed_evidence_or_against_a_quorum(published):
    assert suggested(ROUTINE[:19]) == []
    assert suggested([*ROUTINE, asked(REJECTED, hour=50, amount=1)]) == []
    assert suggested([asked(amount=15, flags=("tainted",))] * 40) == []
    assert suggested(ROUTINE, "- {name: two, then: ask, quorum: 2}") == []
    assert suggested(ROUTINE, "- {name: signed, then: ask, confirm: passkey}") == []
    assert suggested(ROUTINE, "- {name: already, then: allow}") == []


def test_a_suggestion_overrides_only_the_rule_that_asks(published):
    today = "- {name: a, then: deny, when: args.amount < 0}\n- {name: b, then: ask, when: args.amount > 1}\n"
    [found] = suggested(ROUTINE, today + "- {name: c, then: deny}")
    assert [rule.name for rule in found.rules] == ["a", "routine-refund", "b", "c"]
    assert found.backtest.rows[2] == ("Denied", 0, 2, 2)
