import random

from django.template.loader import render_to_string

from approvals.views.comparisons import differences
from runs.diffs.alignment import differing_blocks
from tests.support.diffs import changed

LINES = [{"sku": f"S{n}", "count": 1, "price": 2.0} for n in range(30)]


def marks(then, now):
    return [(each.kind, *each.path) for each in differences(then, now)]


def test_one_item_taken_from_a_list_of_thirty_is_one_row():
    [found] = differences({"lines": LINES}, {"lines": LINES[:3] + LINES[4:]})
    assert (found.kind, found.path, found.before) == ("removed", ("lines", 4), LINES[3])


def test_an_item_edited_next_to_one_removed_and_one_added_is_told_from_both():
    now = [*LINES[:3], LINES[4] | {"count": 9}, {"sku": "new", "count": 2, "price": 5}, *LINES[5:]]
    found = differences(LINES, now)
    assert marks(LINES, now) == [("removed", 4), ("changed", 4, "count"), ("added", 5)]
    assert found.tally == "1 added, 1 removed, 1 changed"


def test_an_item_put_elsewhere_is_moved():
    [found] = differences(list("abcd"), list("bcda"))
    assert (found.kind, found.path, found.moved_from) == ("moved", (4,), 1)


def test_a_key_that_comes_or_goes_differs_even_when_it_is_null():
    assert marks({"a": None, "b": 1}, {"b": True, "c": None}) == [("removed", "a"), ("changed", "b"), ("added", "c")]


def test_another_spelling_of_the_same_item_is_no_difference():
    assert marks([{"a": 1.0, "b": 2}, 3], [{"b": 2, "a": 1}]) == [("removed", 2)]


def test_a_text_of_many_lines_shows_those_that_changed_and_folds_the_rest():
    before = "".join(f"line {n}\r\n" for n in range(20))
    shown = render_to_string(
        "approvals/differences.html", {"rows": differences(before, before.replace("9", "nine", 1))}
    )
    assert (changed(shown), "6 unchanged lines" in shown) == (["−line [9]", "+line [nine]"], True)


def test_a_line_that_differs_only_in_its_ending_shows_how():
    shown = render_to_string("approvals/differences.html", {"rows": differences("a\r\nb", "a\nb")})
    assert changed(shown) == ["−a<CRLF>", "+a"]


def test_a_long_sentence_has_its_changed_words_marked():
    start = "We are sorry that the kettle leaked, and we will pay you back "
    assert differences(f"{start}today.", f"{start}soon.")[0].words == [(" ", start), ("-", "today."), ("+", "soon.")]


def test_a_few_edits_at_both_ends_of_a_very_long_list_are_still_a_few_rows():
    then = list(range(20_000))
    now = [-1, *then[:7000], *then[7001:-1], -2]
    assert marks(then, now) == [("added", 1), ("removed", 7001), ("changed", 20_000)]


def test_the_differing_blocks_always_turn_the_old_into_the_new():
    pick = random.Random(1)
    for size, variety in [(8, 3)] * 200 + [(900, 5), (900, 2000)] * 3:
        old, new = ([str(pick.randrange(variety)) for _ in range(pick.randint(size * 3 // 4, size))] for _ in "ab")
        patched = list(old)
        for gone, come in reversed(differing_blocks(old, new)):
            patched[gone.start : gone.stop] = new[come.start : come.stop]
        assert patched == new
