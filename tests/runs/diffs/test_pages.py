"""What it costs to tell whether a diff fits on a page."""

import pytest

from runs.diffs import files, pages


def preview(lines, line="limit = {}\n"):
    before = "".join(map(line.format, range(lines)))
    return {"diff": {"a.py": (before, before.replace("limit", "most"))}}


def test_a_short_diff_is_known_to_fit_without_being_compared(monkeypatch):
    monkeypatch.delattr(files, "differing_blocks")
    assert not pages.is_too_long(preview(500))


@pytest.mark.parametrize(
    ("line", "near"),
    [("limit = {}\n", 950), ("limit\u200b\u200b{}\n", 630), ("limit{}" + "x" * 4500 + "\n", 26)],
    ids=["plain", "hidden", "long"],
)
def test_the_answer_is_the_pages_own_on_both_sides_of_the_limit(line, near):
    sizes = range(near * 8 // 10, near * 12 // 10, max(1, near // 20))
    answers = [pages.is_too_long(preview(size, line)) for size in sizes]
    assert answers == [not pages.page_of(files.files_in(preview(size, line))).is_whole for size in sizes]
    assert set(answers) == {True, False}
