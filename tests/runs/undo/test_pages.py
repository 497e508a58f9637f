"""The page on which writes are undone, and what other pages say of an undo."""

import pytest

from runs.models import Run
from runs.views import undo as page
from tests.support.bookings import undo
from tests.support.engine import ALLOW_ALL
from tests.support.pages import words


def test_it_says_where_each_write_stands_and_hides_secrets(engine, desk, signed_in):
    run = engine.run(desk.trip, ["1A", "jo@example.com", "2B", "3C"], ALLOW_ALL)
    undo(engine, run, [4])
    engine.set_policies("policies: []")
    undo(engine, run, [3])
    said = words(signed_in("opal").get(f"/runs/{run.id}/undo/"))
    expected = ["3C Undone", "2B Being undone", "mail Has no undo", "1A Its undo: Cancels the booking, and frees"]
    assert sorted(expected, key=said.index) == expected
    assert "4111" not in said


def test_ticked_writes_are_undone_and_a_stale_page_changes_nothing(engine, desk, signed_in):
    run, opal = engine.run(desk.trip, ["1A", "2B"], ALLOW_ALL), signed_in("opal")
    path = f"/runs/{run.id}/undo/"
    assert "Tick at least one" in opal.post(path).text
    assert opal.post(path, {"step": "2"}).url == Run.objects.get(undoes=run).get_absolute_url()
    stale = signed_in("ada").post(path, {"step": ["1", "2"]})
    engine.work()
    assert (stale.status_code, desk.freed) == (409, ["2B"])
    assert b'value="1" id="write-2" aria-describedby="about-2" checked' in stale.content


def test_the_page_of_an_undo_opens_before_its_first_step(engine, desk, signed_in):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    assert "book (step 1)" in words(signed_in("opal").post(f"/runs/{run.id}/undo/", {"step": "1"}, follow=True))


def test_a_write_that_was_undone_is_no_longer_done_before(engine, desk, signed_in):
    run = engine.run(desk.trip, ["1A"], ALLOW_ALL)
    engine.run(desk.trip, ["1A"], "policies: [{name: p, tools: [book.undo], then: allow}]")
    abe, path = signed_in("abe"), engine.pending()[0].approval.get_absolute_url()
    assert "Done before" in words(abe.get(path))
    undo(engine, run)
    assert "Done before" not in words(abe.get(path))


@pytest.mark.full
def test_all_of_many_pages_are_undone_only_if_they_are_still_as_many(engine, desk, signed_in, monkeypatch):
    monkeypatch.setattr(page, "PAGE_SIZE", 2)
    run, opal = engine.run(desk.trip, ["1A", "2B", "3C"], ALLOW_ALL), signed_in("opal")
    said = words(opal.get(path := f"/runs/{run.id}/undo/"))
    assert ("Undo all 3" in said, "1A Its undo" in said) == (True, False)
    assert [opal.post(path, {"all": count}).status_code for count in ("4", "3")] == [409, 302]
    engine.work()
    assert desk.freed == ["3C", "2B", "1A"]


def test_every_page_about_an_undo_opens_and_the_original_says_what_was_undone(engine, desk, signed_in):
    run, ada = (
        engine.run(desk.trip, ["1A", "2B"], "policies: [{name: p, tools: [book], then: allow}]"),
        signed_in("ada"),
    )
    undone = undo(engine, run, [2])
    asked = words(ada.get(f"/approvals/{engine.pending()[0].approval.id}/"))
    assert [each in asked for each in ("Undo: Book seat 2B", "frees the seat", "not found in")] == [True, True, False]
    engine.decide("abe", "approve")
    engine.work()
    engine.digest()
    assert words(ada.get(run.get_absolute_url())).count("Done, then undone") == 1
    assert "opal asked to undo" in words(ada.get(undone.get_absolute_url()))
    own = [
        f"/runs/{undone.id}/{tab}" for tab in ("waterfall/", "steps/1/", "compare/", "undo/", "scores/", "?show=raw")
    ]
    others = ["/tools/", "/tools/book.undo/", f"/audit/runs/{undone.id}/"]
    assert {path: ada.get(path).status_code for path in own + others} == dict.fromkeys(own + others, 200)
    for path in ("/audit/?tool=book.undo", "/runs/?tool=book.undo"):
        assert undone.id.encode() in ada.get(path).content
