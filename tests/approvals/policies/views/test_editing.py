from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from approvals.policies import files, store
from approvals.policies.rules import Rule, Then
from approvals.policies.urls import urlpatterns
from approvals.policies.views.form import RuleForm
from console.templatetags.diffs import text_diff
from tests.support.diffs import changed
from tests.support.fixtures import CAST
from tests.support.shop import Shop


@pytest.fixture
def ada(signed_in, example):
    return signed_in("ada")


def names():
    return [rule.name for rule in store.current().rules]


def words(response):
    return unescape(response.content.decode())


def as_shown(client, name):
    """The form of a rule, as a browser would send it back untouched."""
    page = client.get("/policies/edit/", {"name": name})
    form: RuleForm = page.context["form"]
    data = {field.name: field.value() for field in form if field.value()}
    for key in ("tools", "agents"):
        data[key] = [name for name in data.get(key, []) if (name, name) in form.fields[key].choices]
    return data | {"editing": name, "based_on": page.context["today"].version}


def confirm(client, page):
    shown = {"draft": page.context["draft"], "note": page.context["note"], "based_on": page.context["today"].version}
    return client.post("/policies/review/", shown | {"do": "save"})


@pytest.mark.parametrize("name", [name for name in CAST if name != "ada"])
def test_only_admins_reach_any_policy_page(signed_in, example, name):
    client = signed_in(name)
    for route in urlpatterns:
        address = "/policies/" + str(route.pattern).replace("<int:number>", "1")
        assert (client.get(address).status_code, client.post(address).status_code) == (403, 403)


def test_every_page_opens_before_anything_exists(signed_in):
    client = signed_in("ada")
    for page in ("", "edit/", "import/", "export/", "try/", "suggestions/", "versions/", "versions/0/"):
        assert client.get(f"/policies/{page}").status_code == 200
    assert client.get("/policies/versions/7/").status_code == 404
    assert client.get("/policies/edit/?name=nothing").status_code == 404
    assert client.post("/policies/move/").status_code == 422
    assert client.post("/policies/review/", {"draft": "[1]", "based_on": 0}).status_code == 422


def test_a_rule_is_added_where_the_admin_puts_it(ada):
    data = {"based_on": 1, "name": "a/b & <c>", "then": "deny", "tools": "refund", "position": "before large-refunds"}
    page = ada.post("/policies/edit/", data, follow=True)
    assert store.current().rules[1] == Rule(name="a/b & <c>", then=Then.DENY, tools=("refund",))
    assert "Saved version 2. Added a/b & <c>." in words(page)
    assert b"<c>" not in page.content
    assert "never reached" in words(page)


def test_saving_an_untouched_form_changes_nothing(ada, example):
    for rule in example:
        assert ada.post("/policies/edit/", as_shown(ada, rule.name)).status_code == 302
    assert store.current().version == 1


def test_a_renamed_rule_keeps_its_place(ada):
    ada.post("/policies/edit/", as_shown(ada, "small-refunds") | {"name": "tiny"})
    assert names()[:2] == ["tiny", "large-refunds"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"name": ""}, "name"),
        ({"name": "Small-refunds"}, "name"),
        ({"when": "args.amount >"}, "when"),
        ({"when": "a\0"}, "when"),
        ({"then": "allow"}, "quorum"),
        ({"then": "maybe"}, "then"),
        ({"more_tools": "a b"}, "more_tools"),
        ({"timeout": "soon"}, "timeout"),
        ({"to_0": "bosses"}, "to_0"),
        ({"after_1": "2h"}, "to_1"),
        ({"approvers": []}, "after_0"),
        ({"limit_max": "5"}, "limit_window"),
        ({"not_editable": "on"}, "editable"),
    ],
)
def test_a_mistake_is_shown_at_its_field(ada, change, field):
    page = ada.post("/policies/edit/", as_shown(ada, "large-refunds") | change)
    assert (page.status_code, list(page.context["form"].errors)) == (422, [field])
    assert store.current().version == 1


def test_the_check_offers_arguments_and_reads_the_rule_back(ada):
    data = {"based_on": 1, "then": "deny", "tools": "refund", "mode": "text", "when": "args.amont > 5"}
    answer = words(ada.post("/policies/check/", data))
    assert "Deny refund when the amont is more than 5." in answer
    assert "Did you mean 'amount'?" in answer
    assert 'data-insert="args.order_id"' in answer


def test_two_admins_cannot_overwrite_each_other_unawares(ada, cast, example):
    mine = as_shown(ada, "large-refunds") | {"quorum": "3"}
    removal = ada.get("/policies/remove/", {"name": "large-refunds"})
    store.save(cast.ada, example[1:])
    refused = ada.post("/policies/edit/", mine)
    assert (refused.status_code, refused.context["form"]["quorum"].value()) == (409, "3")
    assert [(change.verb, change.name) for change in refused.context["changes"]] == [("Removed", "small-refunds")]
    assert confirm(ada, removal).status_code == 409
    assert ada.post("/policies/move/", {"based_on": 1, "up": "large-refunds"}).status_code == 409
    assert store.current().version == 2
    ada.post("/policies/edit/", mine | {"based_on": refused.context["today"].version})
    assert [rule.quorum for rule in store.current().rules] == [3, 1]


def test_moving_removing_and_restoring_are_versions(ada, example):
    moving = ada.post("/policies/move/", {"based_on": 1, "down": "small-refunds"})
    assert store.current().version == 1
    confirm(ada, moving)
    assert names()[:2] == ["large-refunds", "small-refunds"]
    review = ada.get("/policies/remove/", {"name": "small-refunds"})
    assert store.current().version == 2
    confirm(ada, review)
    assert "small-refunds" not in names()
    confirm(ada, ada.get("/policies/versions/1/restore/"))
    assert store.current() == store.PolicySet(4, example)
    listed = words(ada.get("/policies/versions/"))
    assert all(line in listed for line in ("Version 2: Moved", "3: Removed small-refunds", "Restored version 1"))


def test_a_version_shows_the_lines_that_it_changed(ada):
    ada.post("/policies/edit/", as_shown(ada, "large-refunds") | {"quorum": "3"})
    [change] = ada.get("/policies/versions/2/").context["changes"]
    assert changed(text_diff(*change.as_yaml)) == ["−quorum: [2]", "+quorum: [3]"]


def test_a_file_is_reviewed_then_imported_and_exported(ada, example):
    text = files.dump(example[::-1])
    review = ada.post("/policies/import/", {"file": SimpleUploadedFile("new.yaml", text.encode("utf-16"))})
    assert store.current().version == 1
    confirm(ada, review)
    assert ada.get("/policies/export/").text == files.export(example[::-1], store.current().stamp)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "Choose a file"),
        ({"file": SimpleUploadedFile("empty.yaml", b"")}, "empty.yaml: It holds no policies"),
        ({"text": "- name: a\n  then: ask\n  approvers: legal"}, "line 3: `approvers`: There is no group 'legal'"),
    ],
)
def test_a_bad_import_changes_nothing(ada, data, message):
    page = ada.post("/policies/import/", data)
    assert (page.status_code, store.current().version) == (422, 1)
    assert message in words(page)


def test_trying_a_call_says_which_rule_decides_and_why_not_the_earlier(ada):
    call = {"tool": "refund", "agent": "support", "args": '{"order_id": "1", "amount": 900}', "requester": "rae"}
    page = words(ada.post("/policies/try/", call))
    assert "large-refunds decides" in page
    assert "<dt>small-refunds</dt><dd>Its condition is false." in page
    small = call | {"args": '{"order_id": "1", "amount": 5}', "run.context.customer": "c1"}
    assert "small-refunds decides" in words(ada.post("/policies/try/", small))
    assert "No policy matches" in words(ada.post("/policies/try/", small | {"tainted": "on"}))
    for bad in ("{", "[]", '{"amount": 5}', '{"order_id": "1", "amount": NaN}', "[" * 100_000):
        assert ada.post("/policies/try/", call | {"args": bad}).status_code == 422


def test_a_move_past_a_policy_for_other_tools_is_saved_at_once(ada, cast):
    saved = store.save(cast.ada, [Rule(name=name, then=Then.ASK, tools=(name,)) for name in ("refund", "email")])
    ada.post("/policies/move/", {"based_on": saved.version, "up": "email"})
    assert names() == ["email", "refund"]


def test_a_limit_is_chosen_and_shown_in_words(ada, engine):
    engine.load(Shop().goodwill, policies="policies: [{name: few, tools: [refund], then: allow}]")
    limit = {"limit_max": "200", "limit_window": "24h", "limit_sum": "Amount", "limit_per": "Order id"}
    assert ada.post("/policies/edit/", as_shown(ada, "few") | limit | {"do": "save"}).status_code == 302
    [saved] = store.current().rules
    assert (saved.limit.sum, saved.limit.per) == ("args.amount", "args.order_id")
    assert {key: as_shown(ada, "few")[key] for key in ("limit_sum", "limit_per")}.items() <= limit.items()
    assert "args." not in words(ada.get("/policies/edit/", {"name": "few"}))
