import json
from dataclasses import asdict, replace

import pytest

from approvals.policies import catalogue, store
from approvals.policies.cautions import all_cautions
from approvals.policies.files import parse
from people.admin_chain import admin_change
from runs.models import PublishedTool
from sayso import codec
from sayso.exceptions import Invalid
from tests.support.forms import browser_of, form_on


def warnings(*rules):
    text = "".join(f"- {{name: r{n}, {rule}}}\n" for n, rule in enumerate(rules))
    return [caution for _, caution in all_cautions(parse(text), catalogue.load())]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["then: ask", "then: deny, tools: refund"], "never reached: “r0”"),
        (["then: ask, tools: 're*'", "then: deny, tools: 'ref*', when: args.amount > 1"], "never reached"),
        (["then: allow, tools: refund, when: args.amount == 5", "then: deny, tools: refund, when: args.amount == 5"], "only in runs"),  # noqa: E501
        (["then: deny, tools: refnd"], "No tool matches 'refnd'. Did you mean 'refund'?"),
        (["then: deny, agents: sales"], "No agent matches 'sales'"),
        (["then: deny, tools: refund, when: args.amont > 1"], "no argument 'amont' in refund. Did you mean 'amount'?"),
        (["then: deny, when: args.amount > 1"], "in get_order, send_email. Name fewer tools"),
        (["then: ask, tools: refund, editable: sum"], "no argument 'sum'"),
        (["then: allow, tools: refund, limit: {sum: args.total, max: 5, window: 1h}"], "no argument 'total'"),
        (["then: deny, tools: refund, when: args.order_id == 5"], "args.order_id (text) with 5 (number)"),
        (["then: allow, tools: refund, when: args.amount < 20"], "negative args.amount, of any size. Add args.amount > 0"),  # noqa: E501
        (["then: allow, tools: refund, when: 20 >= args.amount && args.order_id != ''"], "negative args.amount"),
        (["then: allow, tools: refund, when: '!(args.amount > run.context.most)'"], "negative args.amount"),
        (["then: allow, tools: refund, when: args.amount < 5 || args.amount > 9 && args.amount < 20"], "negative"),
        (["then: deny, tools: refund, when: args.amount > 20", "then: allow, tools: refund, limit: {max: 5, window: 1h}"], "negative"),  # noqa: E501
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
        ["then: allow, tools: refund, when: args.amount > 0 && args.amount < 20"],
        ["then: allow, tools: refund, when: args.amount >= -50 && args.amount < 20"],
        ["then: allow, tools: refund, when: args.amount < 20, limit: {sum: args.amount, max: 99, window: 1h}"],
        ["then: deny, tools: refund, when: args.amount <= 0", "then: allow, tools: refund, when: args.amount < 20"],
        ["then: ask, tools: refund, when: args.amount < 20"],
    ],
)
def test_sound_rules_get_none(cast, published, rules):
    assert warnings(*rules) == []


@pytest.mark.parametrize(("price", "count"), [({"type": "number"}, 1), ({"type": "number", "minimum": 0}, 0)])
def test_an_amount_in_a_list_is_warned_of_unless_its_tool_refuses_negatives(cast, price, count):
    lines = {"type": "array", "items": {"type": "object", "properties": {"price": price}}}
    PublishedTool.objects.create(name="order", effect="write", schema_json=json.dumps({"properties": {"lines": lines}}))
    found = warnings("then: allow, when: 'args.lines.all(line, line.price <= 50)'")
    assert ["negative line.price" in each for each in found] == [True] * count


@pytest.mark.parametrize(
    ("when", "advice"),
    [
        ("300 < args.amount < 400", "as in 300 < args.amount && args.amount < 400."),
        ("agent == 'a' && 400 >= args.amount > 0.5", "as in 400 >= args.amount && args.amount > 0.5."),
        ("args.lines.all(line, 0 < line.price <= 9)", "as in 0 < line.price && line.price <= 9."),
        ("args.a == args.b == args.c", "as in args.a == args.b && args.b == args.c."),
        ("(0 < args.amount) == 5", "cannot be chained"),
        ("args.kind == 'a' || 'b'", "'b' is not compared with anything"),
        ("!args.amount > 5", "as in !(args.amount > 5)."),
    ],
)
def test_a_condition_that_cannot_mean_what_it_seems_to_is_refused_with_what_to_write(when, advice):
    with pytest.raises(Invalid) as refusal:
        parse(json.dumps([{"name": "a", "then": "deny", "when": when}]))
    assert advice in str(refusal.value)


@pytest.mark.parametrize("when", ["(args.amount > 5) == args.large", "args.amount > 5 == true", "!args.a == args.b"])
def test_truths_may_still_be_compared(when):
    assert parse(json.dumps([{"name": "a", "then": "deny", "when": when}]))[0].when == when


def test_a_chain_that_an_earlier_release_saved_is_pointed_out_and_blocks_no_other_change(cast, published):
    chained, other = parse("[{name: chained, then: deny}, {name: other, then: ask}]")
    rules = [asdict(replace(chained, when="300 < args.amount < 400")), asdict(other)]
    with admin_change(cast.ada) as record:
        record(store.SAVED, "1", note="", rules=codec.plain(rules))
    ada = browser_of("ada")
    assert "Comparisons cannot be chained" in ada.get("/policies/").text
    form_on(ada, "/policies/remove/?name=other", "Save as").send("Save as")
    assert [rule.name for rule in store.current().rules] == ["chained"]
