"""A preview's diff: how it is shown, and what an approval of it covers."""

import html
import re
from pathlib import Path

import pytest

from approvals.answering import drafts
from approvals.answering.deciding import Answer, decide_each
from runs.diffs import pages
from runs.redaction import patterns
from runs.redaction.patterns import MASK
from sayso import Preview, diffs, tool, workflow
from sayso.diffs import NotedText
from tests.support.diffs import changed, every_page, rows
from tests.support.engine import events, output
from tests.support.pages import link, words

BULK = "policies:\n  - {name: edits, tools: [publish], then: ask, bulk: true}"
NUMBERED = "".join(f"line {n}\n" for n in range(1, 41))


@pytest.fixture
def ask(engine, signed_in):
    """`ask(diff)` returns the page of an approval with that diff. A function of the call's `note` may give it."""

    @tool(secret=["key"])
    def publish(note: str, key: str) -> str:
        return "Published."

    @publish.preview
    def preview(note, key):
        return Preview("Publish the change", diff=asked.diff(note) if callable(asked.diff) else asked.diff)

    @workflow
    def publisher(ctx, key):
        return ctx.call(publish, note="first", key=key)

    def asked(diff, key="no secret"):
        asked.diff = diff
        asked.run = engine.run(publisher, key, policies=BULK)
        asked.approval = engine.pending(asked.run)[0].approval
        return asked.client.get(asked.approval.get_absolute_url())

    asked.client = signed_in("abe")
    return asked


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROOM", 6000)


def test_a_change_has_line_numbers_its_changed_words_and_the_rest_folded(ask):
    page = ask({Path("src/a.py"): (NUMBERED, NUMBERED.replace("line 20\n", "line twenty\nmore\n"))})
    assert rows(re.sub("<details>.*?</details>", "", page.text))[2:7] == [
        ("19", "19", "", "line 19"), ("20", "", "−", "line [20]"), ("", "20", "+", "line [twenty]"),
        ("", "21", "+", "more"), ("21", "22", "", "line 21"),
    ]  # fmt: skip
    assert re.findall('<summary class="fold">(.*?)<', page.text) == ["16 unchanged lines", "17 unchanged lines"]
    assert len(rows(page.text)) == 42
    assert "1 file, with 2 lines added and 1 line removed. Every change is shown. src/a.py" in words(page)


def test_what_would_not_be_seen_is_spelled_out(ask):
    pairs = [
        ("if admin:\n", "if admin\u202e:\n"), ("a b\n", "a\xa0b\n"), ("end\n", "end \t\n"), ("same\n", "same\r\n"),
        ("last\n", "last"), ("    go\n", "\tgo\n"), (None, "<b>one\rtwo\u2028three\x1b\n"),
    ]  # fmt: skip
    page = ask({f"{n}\u200b\n": pair for n, pair in enumerate(pairs)})
    assert [line for line in changed(page.text) if line[0] == "+"] == [
        "+if admin[<U+202E>]:", "+a[<U+00A0>]b", "+end[ \t]", "+same<CRLF>", "+last<no line break at the end>",
        "+[\t]go", "+<b>one<U+000D>two<U+2028>three<U+001B>",
    ]  # fmt: skip
    assert "0 U+200B U+000A" in words(page)


def test_a_file_whose_lines_all_end_in_crlf_says_so_once(ask):
    page = ask({"a.bat": ("go 1\r\n", "go 2\r\n")})
    assert (changed(page.text), words(page).count("CRLF")) == (["−go [1]", "+go [2]"], 1)


def test_files_without_lines_are_described(ask):
    diff = {"empty": (None, ""), "gone": ("", None), "logo": (None, b"\x89\0"), "run": ("x\n", NotedText("x\n", "755"))}
    shown = words(ask(diff))
    assert "empty New The file is empty. gone Deleted The file is empty." in shown
    assert "logo New After: not UTF-8 text, 2 bytes, SHA-256 " in shown
    assert "run Before: an ordinary text file After: 755" in shown


def test_a_long_diff_says_so_and_its_pages_have_every_character(ask, small_pages):
    diff = {"a": (None, NUMBERED * 2), "b.min.js": (None, "0123456789" * 1500 + "\n"), "c": (None, "the end\n")}
    shown = list(every_page(ask.client, ask(diff)))
    assert "Long diff. The diff is too long for one page" in words(shown[0])
    assert "Still to come: more of a, b.min.js, c." in words(shown[0])
    assert not any("Every change is shown" in page.text for page in shown)
    found = "".join(("" if new == "…" else "\n") + text for page in shown for _, new, _, text in rows(page.text))
    assert found[1:] + "\n" == "".join(after for _, after in diff.values())


def test_unchanged_lines_that_the_page_has_no_room_for_are_a_link_away(ask, small_pages):
    page = ask({"a": (NUMBERED * 3, "first\n" + NUMBERED * 3)})
    assert "Long diff" not in page.text
    unfolded = every_page(ask.client, ask.client.get(html.unescape(link(page, "117 unchanged lines"))))
    assert [int(old) for each in unfolded for old, *_ in rows(each.text)] == list(range(4, 121))


def test_a_long_diff_cannot_be_approved_in_bulk(ask, small_pages, cast, api):
    ask({"a": (None, "short\n")})
    short = ask.approval.id
    ask({"a": (None, NUMBERED * 2)})
    page = ask.client.post("/approvals/together/", {"id": [short, ask.approval.id], "decision": "approve"})
    assert re.findall(r'name="pick-(\w+)" value="approve"', page.text) == [short]
    assert ("+short" in changed(page.text), "Its diff is too long to be approved with" in page.text) == (True, True)
    assert api("abe").get(f"/approvals/{ask.approval.id}").json()["bulk"] is False
    done, refused = decide_each(cast.abe, dict.fromkeys([short, ask.approval.id], Answer("approve")))
    assert (done.approval.state, "diff is too long" in str(refused.refusal)) == ("approved", True)


def test_past_the_limit_the_largest_file_is_only_named_and_still_checked_again(ask, engine, monkeypatch):
    monkeypatch.setattr(diffs, "MAX_DIFF_BYTES", 100)
    page = ask({"data": (None, NUMBERED), "a": (None, "short\n")})
    assert (changed(page.text), "Every change is shown" in page.text) == (["+short"], False)
    assert "Long diff. The diff is too large to keep, so it lacks the text of 1 file." in words(page)
    assert "After: 311 characters of text, not shown" in words(page)
    engine.decide("abe", "approve")
    ask.diff = ask.diff | {"data": (None, NUMBERED.upper())}
    assert "The diff has changed" in engine.pending(engine.work(ask.run))[0].shown["changed"]


def test_an_editor_reviews_the_new_diff_and_is_not_asked_again(ask, engine, cast):
    ask(lambda note: {"a": (None, f"{note}\n")})
    draft = drafts.propose(cast.abe, ask.approval, {"note": "second", "key": "no secret"}, "")
    drafts.answer_due(engine.worker)
    drafts.await_answers(cast.abe, {ask.approval: drafts.find(cast.abe, ask.approval, draft.id)}, 30)
    review = f"{ask.approval.get_absolute_url()}review/{draft.id}/"
    assert changed(ask.client.get(review).text) == changed(ask.client.get(f"{review}diff/").text) == ["+second"]
    ask.client.post(review, {"previewed": "1"})
    assert changed(ask.client.get(f"{ask.approval.get_absolute_url()}diff/edited/").text) == ["+second"]
    assert output(engine.work(ask.run)) == "Published."


def test_a_secret_of_several_lines_is_hidden_however_it_is_laid_out_and_lines_keep_their_numbers(ask, api):
    key = "BEGIN-KEY-0001\nmiddle-of-the-key\nEND"
    page = ask({"a": (f"{key}\nx = 1\n", f"{key}\nx = 2\n"), "b": (None, "  middle-of-the-key\r\n")}, key)
    assert rows(page.text)[2:4] == [("3", "3", "", MASK), ("4", "", "−", "x = [1]")]
    assert "Some of the preview is hidden from you" in words(page)
    rest = ask.client.get(f"{ask.approval.get_absolute_url()}diff/?unfolded")
    everything = page.text + rest.text + api("abe").get(f"/approvals/{ask.approval.id}").text
    everything += (events := api("ada").get(f"/runs/{ask.run.id}/events").text)
    assert ("middle-of" in everything, "x = 2" in events, "diff_digest" in everything) == (False, True, False)


def test_a_line_on_which_one_secret_replaces_another_shows_as_changed(ask, cast):
    patterns.add(cast.ada, r"sk-\w+")
    page = ask({"sk-path": ("a = sk-one\nb = sk-two\n", "a = sk-one\nb = sk-new\n")})
    assert (changed(page.text), "sk-" in page.text) == ([f"−b = {MASK}([2])", f"+b = {MASK}([3])"], False)


@pytest.mark.parametrize(
    "now",
    [
        ("old!\n", "new\n"),
        pytest.param(("old\n", "new!\n"), marks=pytest.mark.full),
        ("old\n", NotedText("new\n", "executable")),
    ],
)
def test_an_approval_does_not_survive_a_change_of_its_diff(ask, engine, now):
    ask({"a.py": ("old\n", "new\n"), "b.py": (None, "")})
    engine.decide("abe", "approve")
    ask.diff = {"a.py": now, "b.py": (None, "")}
    [again] = engine.pending(engine.work(ask.run))
    assert again.shown["changed"] == "The diff has changed since this was approved, in a.py."
    engine.decide("abe", "approve")
    assert output(engine.work(ask.run)) == "Published."


def test_an_edit_confirmed_without_its_diff_is_asked_about_with_it(ask, engine):
    ask(lambda note: {"a": (None, note)})
    engine.decide("abe", "edit", args={"note": "second", "key": "no secret"})
    [again] = engine.pending(engine.work(ask.run))
    assert again.preview["diff"] == {"a": [None, "second"]}


def test_the_audit_page_and_the_export_have_the_diff_that_was_approved(ask, engine, signed_in, sayso):
    ask({"a": ("x = 1\n", "x = 2\n")})
    engine.decide("abe", "approve")
    engine.work(ask.run)
    [intent] = events(ask.run, "call.intended")
    page = signed_in("ada").get(f"/audit/runs/{ask.run.id}/{intent.seq}/")
    assert changed(page.text) == ["−x = [1]", "+x = [2]"]
    assert "x = 2" in sayso("audit", "export").out


@pytest.mark.parametrize("diff", ["--- a", {"a": "ab"}, {"a": (1, 2)}, {"": ("a", "b")}, {1: ("a", "b")}])
def test_a_diff_of_another_shape_is_refused(diff):
    with pytest.raises(TypeError, match="Preview diff"):
        Preview("Edit", diff=diff)
