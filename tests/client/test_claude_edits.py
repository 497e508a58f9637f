"""Previews of Claude Code's edits. Each text expected of Edit and Write is what Claude Code itself wrote."""

import json
import os

import pytest
from sayso_client.claude.edits import previews

CELLS = [{"cell_type": "code", "id": "aa", "source": ["x=1\n", "y"]}, {"cell_type": "markdown", "source": "hi"}]


@pytest.fixture
def preview(tmp_path):
    def of(tool, before, **args):
        if before is not None:
            of.path.write_bytes(before if isinstance(before, bytes) else before.encode())
        return previews(str(tmp_path))[tool](**{"file_path": str(of.path), "notebook_path": "a", **args})

    of.path = tmp_path / "a"
    return of


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny", "x\r\ny\r\nc\r\n"),
        ("a\r\nb\nc\r\nd\r\n", "a", "x", "x\r\nb\nc\r\nd\r\n"),
        ("a\nb\nc\n", "b", "", "a\nc\n"),
        ("a b\nc\n", " b", "", "ac\n"),
        (None, "", "new\n", "new\n"),
        ("\ufeffa\n", "a", "$& b", "\ufeff$& b\n"),
        ("a\n", "a", "b\r\nc", "b\r\nc\n"),
    ],
)
def test_an_edit_is_shown_as_claude_makes_it(preview, before, old, new, after):
    assert preview("Edit", before, old_string=old, new_string=new).diff == {str(preview.path): [before, after]}


def test_a_write_keeps_a_byte_order_mark_and_not_line_endings(preview):
    assert preview("Write", "\ufeffa\r\n", content="b\n").diff == {str(preview.path): ["\ufeffa\r\n", "\ufeffb\n"]}


def test_each_of_several_edits_works_on_the_result_of_the_last(preview):
    edits = [{"old_string": "a", "new_string": "b"}, {"old_string": "b", "new_string": "c", "replace_all": True}]
    assert preview("MultiEdit", "a b\n", edits=edits).diff == {str(preview.path): ["a b\n", "c c\n"]}


@pytest.mark.parametrize(
    ("args", "diff"),
    [
        ({"cell_id": "aa"}, {"a, cell 1 (code)": ["x=1\ny", "z"]}),
        ({"cell_id": "cell-1", "cell_type": "code"}, {"a, cell 2 (markdown, becomes code)": ["hi", "z"]}),
        ({"cell_id": "aa", "edit_mode": "insert", "cell_type": "code"}, {"a, new cell 2 (code)": [None, "z"]}),
        ({"edit_mode": "insert", "cell_type": "markdown"}, {"a, new cell 1 (markdown)": [None, "z"]}),
        ({"cell_id": "aa", "edit_mode": "delete"}, {"a, cell 1 (code)": ["x=1\ny", None]}),
        ({"cell_id": "other"}, None),
    ],
)
def test_a_notebook_is_shown_by_its_cell(preview, args, diff):
    assert preview("NotebookEdit", json.dumps({"cells": CELLS}), new_source="z", **args).diff == diff


@pytest.mark.parametrize(
    ("before", "cause"),
    [(b"x\0", "not UTF-8 text"), (b"x\xe9", "not UTF-8"), (b"y", "exactly the text"), (b"x x", "more than once"),
     (b"x" + b"." * 2**20, "too large")],
    ids=range(5),
)  # fmt: skip
def test_an_edit_that_cannot_be_shown_whole_says_why_and_still_rests_on_the_file(preview, before, cause):
    shown, later = (preview("Edit", each, old_string="x", new_string="z") for each in (before, before + b"."))
    assert (cause in shown.summary, shown.diff) == (True, {f"{preview.path}, excerpt 1": ["x", "z"]})
    assert shown.basis != later.basis


def test_a_write_through_a_link_names_its_target_and_a_pipe_is_not_read(preview, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    preview.path.symlink_to("pipe")
    shown = preview("Write", None, content="x")
    assert (
        f"which is {tmp_path / 'pipe'}. The whole change is not shown, because it is not an ordinary" in shown.summary
    )
