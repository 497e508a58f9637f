"""Two admins at once: a stale page or export changes only what its user changed, or says what conflicts."""

import io
from dataclasses import replace
from html import unescape

import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policies import files, store
from approvals.policies.changes import identify, rebase
from approvals.policies.rules import Rule, Then
from sayso.exceptions import Conflict
from tests.support.forms import Page, browser_of, form_on

NEW = Rule(name="no huge refunds", then=Then.DENY, tools=("refund",), when="args.amount > 9000")


@pytest.fixture
def ada(example):
    return browser_of("ada")


@pytest.fixture
def colleague(cast, example):
    def save(name=None, *, added=(), removed=None, **changes):
        rules = [replace(rule, **changes) if rule.name == name else rule for rule in store.current().rules]
        store.save(cast.ada, [*added, *(rule for rule in rules if rule.name != removed)])

    return save


def in_force():
    return {rule.name: rule for rule in store.current().rules}


def editor(client, name):
    return form_on(client, f"/policies/edit/?name={name}", "Save policy")


def save_again(warned, button="Save"):
    assert warned.status_code == 409
    return Page(warned).form(button).send(button)


def test_a_second_admins_timeout_leaves_the_first_ones_tightening(ada, colleague):
    form = editor(ada, "large-refunds")
    colleague("large-refunds", quorum=3, when="args.amount > 100")
    warned = form.send("Save policy", timeout="5h")
    assert (store.current().version, "Conflict." in warned.text) == (2, False)
    save_again(warned)
    rule = in_force()["large-refunds"]
    assert (rule.quorum, rule.when, rule.timeout) == (3, "args.amount > 100", 5 * 3600)


def test_a_stale_form_with_a_mistake_still_knows_what_it_was_opened_with(ada, colleague):
    form = editor(ada, "large-refunds")
    colleague("large-refunds", quorum=3)
    mistaken = Page(form.send("Save policy", timeout="soon")).form("Save policy")
    save_again(mistaken.send("Save policy", timeout="5h"))
    assert in_force()["large-refunds"].quorum == 3


def test_an_option_that_both_changed_is_named(ada, colleague):
    form = editor(ada, "large-refunds")
    colleague("large-refunds", quorum=3)
    warned = form.send("Save policy", quorum="4")
    assert "You both changed `quorum` in “large-refunds”" in unescape(warned.text)
    assert Page(warned).form("Save policy").values["quorum"] == ["4"]


def test_a_stale_edit_follows_a_rename_and_does_not_bring_back_the_allow(ada, colleague):
    form = editor(ada, "small-refunds")
    colleague("small-refunds", then=Then.ASK)
    editor(ada, "small-refunds").send("Save policy", name="checked")
    save_again(form.send("Save policy", limit_window="12h"))
    assert [(rule.name, rule.then) for rule in store.current().rules[:2]] == [
        ("checked", "ask"),
        ("large-refunds", "ask"),
    ]
    assert (len(in_force()), in_force()["checked"].limit.window) == (3, 12 * 3600)


def test_a_removed_policy_comes_back_only_when_that_is_asked_for(ada, colleague):
    form = editor(ada, "small-refunds")
    colleague(removed="small-refunds")
    warned = form.send("Save policy", limit_window="12h")
    again = Page(warned).form("Add it again")
    assert ("has been removed since" in warned.text, again.send("Backtest", do="save").status_code) == (True, 409)
    assert "small-refunds" not in in_force()
    Page(again.send("Add it again")).form("Save as").send("Save as")
    assert store.current().rules[0].limit.window == 12 * 3600


def test_a_stale_new_policy_goes_where_it_was_put(ada, colleague):
    form = form_on(ada, "/policies/edit/", "Save policy")
    editor(ada, "large-refunds").send("Save policy", name="big")
    save_again(form.send("Save policy", name="mine", position="before large-refunds"))
    assert list(in_force())[:3] == ["small-refunds", "mine", "big"]


def test_a_stale_remove_spares_a_policy_that_was_added_since(ada, colleague):
    form = form_on(ada, "/policies/remove/?name=small-refunds", "Save as")
    colleague(added=[NEW])
    save_again(form.send("Save as"))
    assert list(in_force())[:2] == [NEW.name, "large-refunds"]


def test_a_policy_that_was_changed_since_is_removed_only_on_insisting(ada, colleague):
    form = form_on(ada, "/policies/remove/?name=large-refunds", "Save as")
    colleague("large-refunds", quorum=3, added=[NEW])
    warned = form.send("Save as")
    assert ("and it has been changed since" in warned.text, "Save as" in warned.text) == (True, False)
    Page(save_again(warned, "Use mine")).form("Save as").send("Save as")
    assert list(in_force()) == [NEW.name, "small-refunds", "no mail to the café"]


def test_a_stale_move_keeps_the_rest(ada, colleague):
    form = form_on(ada, "/policies/", "Move large-refunds up")
    colleague("small-refunds", when="args.amount == 5", added=[NEW])
    save_again(form.send("Move large-refunds up"))
    assert list(in_force())[:3] == [NEW.name, "large-refunds", "small-refunds"]
    assert in_force()["small-refunds"].when == "args.amount == 5"


@pytest.fixture
def exported(ada, tmp_path):
    """An export in which its author has raised a quorum."""
    (file := tmp_path / "policies.yaml").write_text(ada.get("/policies/export/").text.replace("quorum: 2", "quorum: 3"))
    return file


def test_a_stale_export_imported_in_the_console_keeps_a_colleagues_policy(ada, colleague, exported):
    colleague(added=[NEW])
    review = form_on(ada, "/policies/import/", "Review").send(text=exported.read_text())
    assert "Since this file was exported, ada saved version 2" in review.text
    Page(review).form("Save as").send("Save as")
    assert (NEW.name in in_force(), in_force()["large-refunds"].quorum) == (True, 3)


def test_the_console_can_be_told_to_use_the_file_as_it_is(ada, colleague, exported):
    colleague(added=[NEW])
    review = form_on(ada, "/policies/import/", "Review").send(text=exported.read_text())
    Page(Page(review).form("as it is").send("as it is")).form("Save as").send("Save as")
    assert NEW.name not in in_force()


def sayso_import(file, *flags):
    """What it printed, or why it refused."""
    try:
        call_command("policy", "import", str(file), *flags, stdout=(out := io.StringIO()), stderr=io.StringIO())
    except Conflict as refusal:
        return str(refusal)
    return out.getvalue()


@pytest.mark.parametrize(
    ("flags", "version", "is_kept"), [([], 2, True), (["--merge"], 3, True), (["--replace"], 3, False)]
)
def test_the_command_does_not_undo_a_colleagues_save_unless_told_to(colleague, exported, flags, version, is_kept):
    colleague(added=[NEW])
    said = sayso_import(exported, *flags)
    assert (store.current().version, NEW.name in in_force()) == (version, is_kept)
    assert flags or "ada saved version 2. Added no huge refunds. Add --merge" in said


def test_the_command_merges_no_conflict(colleague, exported):
    colleague("large-refunds", quorum=4)
    assert "You both changed `quorum`" in sayso_import(exported, "--merge")
    assert store.current().version == 2


def test_a_merged_file_still_cannot_undo_what_was_kept(colleague, exported):
    colleague(added=[NEW])
    sayso_import(exported, "--merge")
    assert sayso_import(exported).startswith("Nothing was imported")


def test_one_export_can_be_edited_and_imported_again_and_again(exported):
    for old, new in ((3, 3), (3, 4), (4, 2)):
        exported.write_text(exported.read_text().replace(f"quorum: {old}", f"quorum: {new}"))
        sayso_import(exported)
        assert in_force()["large-refunds"].quorum == new


def test_another_copy_of_that_export_is_stale(exported, tmp_path):
    (other := tmp_path / "other.yaml").write_text(exported.read_text().replace("quorum: 3", "quorum: 2"))
    sayso_import(exported)
    assert sayso_import(other).startswith("Nothing was imported")


def test_an_export_of_another_installation_replaces_the_list(colleague, exported):
    exported.write_text(exported.read_text().replace(store.current().stamp, "1-00000000"))
    colleague(added=[NEW])
    assert "removed no huge refunds" in sayso_import(exported)


def test_importing_the_export_of_an_earlier_version_goes_back_to_it(ada, colleague, example, tmp_path):
    colleague(added=[NEW])
    (file := tmp_path / "old.yaml").write_text(ada.get("/policies/versions/1/export/").text)
    sayso_import(file)
    assert store.current().rules == example


def test_two_narrowed_lists_never_merge_into_one_that_means_all():
    opened = identify(files.parse("[{name: a, tools: [x, y], then: allow}]"), ())
    mine, theirs = ([replace(opened[0], tools=(tool,))] for tool in "xy")
    merged = rebase(opened, mine, theirs, mine_wins=False)
    assert (merged.rules[0].tools, len(merged.clashes)) == (("y",), 1)


OPENED = identify([Rule(name=name, then=Then.ASK) for name in "abcd"], ())


@st.composite
def edited(draw):
    rules = [replace(rule, quorum=draw(st.integers(1, 3))) for rule in OPENED if draw(st.integers(0, 5))]
    for name in draw(st.sets(st.sampled_from("xy"))):
        rules.insert(
            draw(st.integers(0, len(rules))),
            Rule(name=name, then=Then.DENY, tools=(draw(st.sampled_from("pq")),), key=name),
        )
    return tuple(draw(st.permutations(rules)) if draw(st.booleans()) else rules)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(edited(), edited())
def test_a_merge_with_no_clash_holds_both_peoples_changes(mine, theirs):
    assert rebase(OPENED, OPENED, theirs, mine_wins=True).rules == theirs
    assert rebase(OPENED, mine, OPENED, mine_wins=False).rules == mine
    merged = rebase(OPENED, mine, theirs, mine_wins=False)
    assert set(theirs) - set(OPENED) <= set(merged.rules)
    if not merged.clashes:
        assert set(merged.rules) == (set(mine) | set(theirs)) - (set(OPENED) - (set(mine) & set(theirs)))
