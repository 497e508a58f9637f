"""A limit's totals outlive a rename. The shop's own ledger says what was paid."""

from dataclasses import asdict
from decimal import Decimal

import pytest

from approvals.models import LimitBucket, LimitUse
from approvals.policies import files, store
from approvals.policies.changes import identify
from approvals.policies.rules import Rule
from people import admin_chain
from people.keys import keyring
from people.models import AdminEvent
from runs import clock
from sayso import codec
from sayso.exceptions import Invalid
from tests.support.forms import Page, browser_of, form_on
from tests.support.shop import Shop

SMALL = "- {name: small, tools: [refund], then: allow, limit: {sum: args.amount, max: 100, window: 24h}}"
FIELDS_OF_0_1_0 = {"name", "then", "tools", "agents", "when", "limit", "allow_tainted", "approvers", "quorum"}
FIELDS_OF_0_1_0 |= {"self_approval", "editable", "bulk", "escalate", "timeout", "on_timeout"}


@pytest.fixture
def pays(engine):
    """95 of the 100 are spent. `pays(amount)` says whether a further refund is paid unasked."""
    shop = Shop()
    engine.run(shop.goodwill, 95, SMALL)

    def pay(amount):
        before = len(shop.amounts)
        engine.work(engine.start(shop.goodwill, amount))
        return len(shop.amounts) > before

    return pay


def rename(old, new):
    form_on(browser_of("ada"), f"/policies/edit/?name={old}", "Save policy").send("Save policy", name=new)
    assert new in [rule.name for rule in store.current().rules]


def import_text(text):
    Page(form_on(browser_of("ada"), "/policies/import/", "Review").send(text=text)).form("Save as").send("Save as")


def test_totals_outlive_renames_in_the_editor(pays):
    rename("small", "tiny")
    rename("tiny", "wee")
    assert (pays(95), pays(5), pays(1)) == (False, True, False)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("name: small", "name: tiny").replace("100", "101").replace("[refund]", "[ref*]"),
        lambda text: text.replace("small", "tiny"),
        lambda text: text.replace("id: small", "id: refunds"),
        lambda text: SMALL.replace("small", "tiny"),
        lambda text: SMALL.replace("small", "tiny").replace("100", "101"),
        lambda text: SMALL.replace("small", "tiny, id: refunds"),
        lambda text: SMALL.replace("small", "Small"),
    ],
    ids=["export", "id replaced too", "id added", "no ids", "no ids and changed", "renamed and id added", "capital"],
)
def test_totals_outlive_a_rename_in_a_file(pays, edit):
    import_text(edit(browser_of("ada").get("/policies/export/").text))
    assert (store.current().version, pays(95), pays(5)) == (2, False, True)


def test_totals_outlive_a_rename_with_no_id_that_also_changes_the_tools_and_the_maximum(pays):
    import_text(SMALL.replace("small", "tiny").replace("100", "101").replace("[refund]", "[ref*]"))
    assert (store.current().version, pays(95), pays(5)) == (2, False, True)


def test_totals_outlive_going_back_to_the_old_name(pays):
    rename("small", "tiny")
    form_on(browser_of("ada"), "/policies/versions/1/restore/", "Save as").send("Save as")
    assert (store.current().rules, pays(95)) == (files.parse(SMALL), False)


def test_a_new_policy_that_takes_the_old_name_has_its_own_totals(pays, engine):
    rename("small", "tiny")
    engine.set_policies(files.dump(store.current().rules) + f"  {SMALL}")
    assert [rule.public_id for rule in store.current().rules] == ["small", "small-2"]
    assert (pays(95), pays(95)) == (True, False)


def test_totals_stored_by_0_1_0_are_carried_through_a_rename(engine, cast):
    [stored] = [{name: asdict(rule)[name] for name in FIELDS_OF_0_1_0} for rule in files.parse(SMALL)]
    with admin_chain.admin_change(cast.ada) as record:
        record(store.SAVED, "1", note="", rules=codec.plain([stored]))
    bucket = LimitBucket.objects.create(digest=keyring().keyed_hash("limit", "small", True, None))
    LimitUse.objects.create(operation="old", bucket=bucket, micros=95_000_000, at=clock.now())
    rename("small", "tiny")
    shop = Shop()
    for amount in (95, 5):
        engine.run(shop.goodwill, amount)
    assert shop.amounts == [5]


def test_a_saved_rule_has_only_the_fields_that_0_1_0_can_load(engine):
    engine.set_policies(SMALL.replace("small", "small, id: refunds"))
    [stored] = admin_chain.details(AdminEvent.objects.get(type=store.SAVED))["rules"]
    assert set(stored) == FIELDS_OF_0_1_0


def test_policies_that_swap_names_keep_their_own_totals():
    before = identify(files.parse("[{name: a, then: ask}, {name: b, then: deny}]"), ())
    after = identify(files.parse("[{name: b, id: a, then: ask}, {name: a, id: b, then: deny}]"), before)
    assert [(rule.name, rule.key) for rule in after] == [("b", "a"), ("a", "b")]


def test_another_id_of_its_own_makes_another_policy():
    before = identify([Rule(name="a", id="one", then="ask")], ())
    assert identify([Rule(name="a", id="two", then="ask")], before)[0].key == "two"


def test_a_copied_policy_must_lose_its_id():
    with pytest.raises(Invalid, match="line 2: `id`: An earlier policy also has the id 'a'"):
        files.parse("- {name: a, id: a, then: ask}\n- {name: b, id: a, then: deny}")


def test_a_limit_that_counts_something_else_is_said_to_start_afresh(pays):
    form = form_on(browser_of("ada"), "/policies/edit/?name=small", "Save policy")
    assert "start from zero" not in form.send("Backtest", limit_max="$1,000").text
    assert "start from zero" in form.send("Backtest", limit_per="args.order_id").text
    form.send("Save policy", limit_max="$1,000")
    assert store.current().rules[0].limit.max == Decimal(1000)
