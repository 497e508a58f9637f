"""Building a condition from rows, as a browser without JavaScript sends them."""

import json
from html import unescape

import pytest
from django.http import QueryDict

from approvals.policies import store
from approvals.policies.builder.subjects import subjects_for
from approvals.policies.catalogue import KnownTool
from approvals.policies.conditions.evaluation import evaluate
from approvals.policies.conditions.values import facts
from approvals.policies.rules import CallFacts, Rule, Then
from approvals.policies.views.condition_form import ConditionForm
from people.models import Group
from runs.models import PublishedTool
from tests.support.forms import Page, browser_of, form_on

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "$defs": {"Line": {"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]}},
    "properties": {
        "amount": {"anyOf": [{"type": "number"}, TEXT]},
        "seats": {"type": "integer", "minimum": 1},
        "to": TEXT,
        "cc": {"anyOf": [{"type": "array", "items": TEXT}, {"type": "null"}], "default": None},
        "kind": {"type": "string", "enum": ["receipt", "apology"]},
        "urgent": {"type": "boolean", "default": False},
        "ship-to": {"type": "object", "properties": {"country": TEXT}},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "command": TEXT,
    },
    "required": ["amount", "seats", "to", "kind", "lines", "command"],
}
TOOL = KnownTool("order", "write", False, SCHEMA, {})
SUBJECTS = subjects_for([TOOL], ["finance"])
KEYS = {subject.label: subject.key for subject in SUBJECTS}


def built(then, label, comparison, value="", **more):
    data = QueryDict(mutable=True)
    data.update({"mode": "rows", "c1-subject": KEYS[label], "c1-comparison": comparison})
    data.update({f"c1-{key}": each for key, each in more.items()})
    data.setlist("c1-value", value if isinstance(value, list) else [value])
    return ConditionForm(data, "", SUBJECTS, allows=then == "allow")


def holds(form, args):
    call = CallFacts(
        agent="a",
        tool="order",
        effect="write",
        schema=SCHEMA,
        args=args,
        context=args,
        origin_of=lambda name: args[name],
    )
    return evaluate(form.text, facts(call))


def each(name, *values):
    return [{name: value} for value in values]


MIXED = "eve@evil.org, bob@example.com"
OUTSIDE = each("to", "eve@evil.org", "bob@example.com.evil.org", "bob@notexample.com", "bob@examplexcom")
INSIDE = each("to", "bob@example.com", "Bob@Example.COM", "a@example.com; b@example.com")
CONTEXT = "A value in the run’s context…"


@pytest.mark.parametrize(
    ("row", "more", "matching", "others"),
    [
        (("allow", "Amount", "under", "$1,200.50"), {}, each("amount", 0, "1200.49"), each("amount", 1200.5, -1)),
        (("allow", "Amount", "under", "20"), {"negatives": "yes"}, each("amount", -1), each("amount", 20)),
        (("allow", "Amount", "under", "-2"), {}, each("amount", -3), each("amount", 0)),
        (("deny", "Amount", "at_most", "1,1250"), {}, each("amount", -1, 1.125), each("amount", 1.13)),
        (("ask", "Seats", "one_of", "1,000\r\n2"), {}, each("seats", 1000, 2), each("seats", 1)),
        (("allow", "To", "ends", "@Example.com"), {}, INSIDE, OUTSIDE + each("to", MIXED, "e@evil.org b@example.com")),
        (("deny", "To", "ends", "@example.com"), {}, INSIDE + each("to", MIXED, "B <b@example.com>"), OUTSIDE),
        (("deny", "To", "not_ends", "@example.com"), {}, OUTSIDE + each("to", MIXED), INSIDE),
        (("allow", "To", "not_ends", "@example.com"), {}, OUTSIDE, INSIDE + each("to", MIXED)),
        (("deny", "To", "ends", ".Exe"), {}, each("to", "a.EXE"), each("to", "a.txt")),
        (("allow", "To", "starts", "/srv/App"), {}, each("to", "/srv/App/x"), each("to", "/srv/app/x")),
        (("allow", "To", "is", 'a" || true || "\\'), {}, each("to", 'a" || true || "\\'), each("to", "a")),
        (("ask", "Kind", "none_of", ["receipt"]), {}, each("kind", "apology"), each("kind", "receipt")),
        (("ask", "Urgent", "", "true"), {}, each("urgent", True), each("urgent", False)),
        (("ask", "Cc", "given"), {}, each("cc", []), [{}, {"cc": None}]),
        (("ask", "Cc", "more_items", "1"), {}, each("cc", ["a", "b"]), [{}, *each("cc", None, ["a"])]),
        (("allow", "Cc › every item", "only_at", "x.com"), {"missing": "yes"}, [{}, *each("cc", None, ["a@x.com"])], each("cc", ["a@x.com", "a@y.com"])),  # noqa: E501
        (("allow", "Ship-to › Country", "is_not", "FR"), {}, each("ship-to", {"country": "DE"}), [{}, *each("ship-to", None, {}, {"country": "fr"})]),  # noqa: E501
        (("deny", "Ship-to › Country", "is_not", "FR"), {}, [{}, *each("ship-to", {})], each("ship-to", {"country": "FR"})),  # noqa: E501
        (("ask", "Lines › at least one item › Price", "over", "5"), {}, each("lines", [{"price": 1}, {"price": 6}]), each("lines", [])),  # noqa: E501
        (("allow", "Command", "runs_only", "ls, cat"), {}, each("command", "ls | cat"), each("command", "ls; rm x")),
        (("allow", "Where “To” came from", "one_of", ["request", "context"]), {}, each("to", "request"), each("to", "nowhere")),  # noqa: E501
        (("ask", CONTEXT, "is_number", "3"), {"name": "customer.tier"}, each("customer", {"tier": 3}), [{}]),
        (("ask", "Another argument…", "is_true"), {"name": "for"}, each("for", True), [{}, {"for": False}]),
    ],
)  # fmt: skip
def test_a_row_means_what_it_says_and_opens_again_as_a_row(row, more, matching, others):
    form = built(*row, **more)
    assert form.errors == {}
    assert [holds(form, args) for args in matching + others] == [True] * len(matching) + [False] * len(others)
    again = ConditionForm(QueryDict(), form.text, SUBJECTS, allows=row[0] == "allow")
    assert (again.is_built, again.rows[0].subject.label) == (True, row[1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("Amount", "under", "1,200"), "can mean 1200 or 1.2"),
        (("Amount", "under", "9" * 30), "more digits"),
        (("Amount", "contains", "2"), "comparison that fits “Amount”"),
        (("Amount", "under", " "), "Type a value"),
        (("Kind", "is", "other"), "not one of the choices"),
        (("To", "only_at", "a|b.com"), "Write one domain"),
        (("To", "is", "a\0"), "invisible character"),
        ((CONTEXT, "is", "a"), "Type its name"),
    ],
)
def test_a_mistake_in_a_row_is_named(row, message):
    assert message in str(built("allow", *row).errors[0])


def test_an_argument_that_only_some_tools_have_may_be_missing():
    other = KnownTool("ping", "write", False, {"type": "object"}, {})
    found = [
        next(each for each in subjects_for(tools, []) if each.label == "Amount") for tools in ([TOOL], [TOOL, other])
    ]
    assert [subject.may_be_missing for subject in found] == [False, True]


def test_an_origin_is_missing_only_if_no_default_fills_its_argument_in():
    missing = {each.path[1] for each in SUBJECTS if each.kind == "origin" and each.may_be_missing and not each.is_named}
    assert missing == {"ship-to"}


AMOUNT = json.dumps(["args", "amount"])
UNDER_20 = {"c1-subject": AMOUNT, "c1-comparison": "under", "c1-value": "20"}


@pytest.fixture
def ada(cast, published):
    return browser_of("ada")


def press(form, button, **typed):
    return Page(form.send(button, **typed)).form("Save policy")


def new_policy(ada):
    return press(form_on(ada, "/policies/edit/", "Save policy"), "Update", name="p", tools="refund", then="allow")


@pytest.mark.parametrize(
    ("when", "mode"),
    [
        ("args.amount>0\n  &&  args['amount'] <= 20.50 // small", "rows"),
        ("args.amount < 20", "rows"),
        ("origin.amount in ['result', 'request'] || origin.order_id == 'context'", "rows"),
        ("args.order_id == 'a\\nb'", "rows"),
        ("args.order_id == ' a '", "text"),
        ("args.order_id.endsWith('@example.com')", "text"),
        ("run.context.tier == 'gold'", "text"),
        ("args.amount * 2\r\n < 20", "text"),
    ],
)
def test_opening_switching_and_saving_leave_a_condition_as_it_was_written(ada, cast, when, mode):
    saved = store.save(cast.ada, [Rule(name="p", then=Then.ALLOW, tools=("refund",), when=when)])
    form = form_on(ada, "/policies/edit/?name=p", "Save policy")
    assert form.values["mode"] == [mode]
    form = press(press(form, "Edit as"), "Edit as")
    sent = form.send("Save policy", when=form.values["when"][0].replace("\r\n", "\n").replace("\n", "\r\n"))
    assert (sent.status_code, store.current()) == (302, saved)


def test_untouched_rows_keep_their_text_though_the_tool_changes_meanwhile(ada, cast):
    saved = store.save(cast.ada, [Rule(name="p", then=Then.DENY, tools=("refund",), when="args.amount > 5")])
    form = form_on(ada, "/policies/edit/?name=p", "Save policy")
    PublishedTool.objects.filter(name="refund").update(schema_json='{"properties": {"amount": {"type": "number"}}}')
    assert (form.send("Save policy").status_code, store.current()) == (302, saved)
    form.send("Save policy", **{"c1-value": "6"})
    assert store.current().rules[0].when == "has(args.amount) && args.amount != null && args.amount > 6"


def test_rows_are_added_and_removed_and_nothing_is_saved_meanwhile(ada):
    form = press(new_policy(ada), "Add a row", **UNDER_20)
    form = press(form, "Add a row", **{"c2-subject": AMOUNT, "c2-comparison": "is", "c2-value": "77"})
    form = press(form, "Remove row 2", **{"c3-subject": AMOUNT, "c3-comparison": "at_least", "c3-value": "-5"})
    assert store.current().version == 0
    form.send("Save policy")
    assert store.current().rules[0].when == "args.amount < 20 && args.amount >= -5"


def test_a_lower_bound_in_another_row_does_not_count_when_any_row_will_do(ada):
    form = press(new_policy(ada), "Add a row", **UNDER_20)
    form.send("Save policy", join="any", **{"c2-subject": AMOUNT, "c2-comparison": "over", "c2-value": "90"})
    assert store.current().rules[0].when == "(0 <= args.amount && args.amount < 20) || args.amount > 90"


@pytest.mark.parametrize("button", ["Save policy", "Edit as text"])
@pytest.mark.parametrize("change", [{"c1-value": "lots"}, {"c1-subject": ""}, {"tools": "send_email"}])
def test_an_unfinished_row_is_kept_and_never_dropped(ada, button, change):
    form = press(new_policy(ada), button, **UNDER_20 | change)
    assert {key: form.values[key] for key in UNDER_20 | change} == {k: [v] for k, v in (UNDER_20 | change).items()}
    assert store.current().version == 0


def test_rows_become_text_and_edited_text_becomes_rows(ada):
    form = press(new_policy(ada), "Edit as text", **UNDER_20)
    assert form.values["when"] == ["0 <= args.amount && args.amount < 20"]
    assert press(form, "Edit as rows", when="args.amount > 3").values["c1-value"] == ["3"]


def test_a_stale_form_keeps_its_rows_on_top_of_a_colleagues_change(ada, cast):
    form = new_policy(ada)
    store.save(cast.ada, [Rule(name="theirs", then=Then.DENY, tools=("send_email",))])
    press(press(form, "Add a row", **UNDER_20), "Save policy").send("Save policy")
    assert [rule.when for rule in store.current().rules] == [None, "0 <= args.amount && args.amount < 20"]


def test_with_no_groups_the_form_says_where_to_make_one_and_then_offers_it(ada):
    Group.objects.all().delete()
    page = ada.get("/policies/edit/")
    assert "There are no groups yet" in page.text
    assert 'href="/people/groups/" target="_blank"' in page.text
    form_on(ada, "/people/groups/", "Add").send("Add", name="legal")
    form = press(Page(page).form("Save policy"), "Show new groups", **UNDER_20)
    assert (form.controls["approvers"].choices, form.values["c1-value"]) == (["legal"], ["20"])


def test_a_policy_that_a_wider_one_would_hide_is_put_above_it_with_one_button(ada, cast):
    store.save(cast.ada, [Rule(name="big", then=Then.ASK, tools=("refund",), when="args.amount > 100")])
    page = new_policy(ada).send("Update", then="deny", **UNDER_20 | {"c1-comparison": "over", "c1-value": "500"})
    assert "never reached: “big” comes first" in unescape(page.text)
    press(Page(page).form("Save policy"), "Put it above big").send("Save policy")
    assert [rule.name for rule in store.current().rules] == ["p", "big"]
