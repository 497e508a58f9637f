import pytest

from approvals.policies import catalogue
from approvals.policies.cautions import all_cautions
from approvals.policies.files import parse


def warnings(*rules):
    text = "".join(f"- {{name: r{n}, {rule}}}\n" for n, rule in enumerate(rules))
    return [caution for _, caution in all_cautions(parse(text), catalogue.load())]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["then: ask", "then: deny, tools: refund"], "never reached: “r0”"),
        (["then: ask, tools: 're*'", "then: deny, tools: 'ref*', when: args.amount > 1"], "never reached"),
        (["then: allow, tools: refund, when: args.amount < 5", "then: deny, tools: refund, when: args.amount < 5"], "only in runs"),  # noqa: E501
        (["then: deny, tools: refnd"], "No tool matches 'refnd'. Did you mean 'refund'?"),
        (["then: deny, agents: sales"], "No agent matches 'sales'"),
        (["then: deny, tools: refund, when: args.amont > 1"], "no argument 'amont' in refund. Did you mean 'amount'?"),
        (["then: deny, when: args.amount > 1"], "in get_order, send_email. Name fewer tools"),
        (["then: ask, tools: refund, editable: sum"], "no argument 'sum'"),
        (["then: allow, tools: refund, limit: {sum: args.total, max: 5, window: 1h}"], "no argument 'total'"),
        (["then: deny, tools: refund, when: args.order_id == 5"], "args.order_id (text) with 5 (number)"),
        (["then: allow"], "lets refund, send_email run with no condition or limit"),
        (["then: ask, approvers: managers, quorum: 2"], "only 1 person in managers may"),
    ],
)  # fmt: skip
def test_a_doubtful_rule_gets_one_warning(cast, published, rules, expected):
    [warning] = warnings(*rules)
    assert expected in warning


@pytest.mark.parametrize(
    "rules",
    [
        ["then: deny, tools: refund", "then: ask"],
        ["then: deny, tools: 'refun?'", "then: ask, tools: 'refun*'"],
        ["then: deny, agents: support", "then: ask"],
        ["then: allow, tools: refund, limit: {max: 5, window: 1h}", "then: ask, tools: refund"],
        ["then: deny, when: has(args.amount) && args.amount > 1"],
        ["then: allow, tools: get_order"],
    ],
)
def test_sound_rules_get_none(cast, published, rules):
    assert warnings(*rules) == []
