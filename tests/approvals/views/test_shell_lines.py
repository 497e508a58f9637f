import pytest

from approvals.policies.conditions.shell import NotPlain
from approvals.templatetags.shell_lines import split
from sayso import Preview
from tests.approvals.views.test_approval import previewing, words
from tests.support.forms import browser_of


def outline(parts):
    return [(part.lead, part.text, *([outline(part.inside)] if part.inside else [])) for part in parts]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a 'x;y' && b | c > f", [("", "a 'x;y'"), ("On success", "b"), ("Its output goes to", "c > f")]),
        ("é & b || c\nd # e", [("", "é"), ("At the same time", "b"), ("On failure", "c"), ("Then", "d"), ("Comment", "# e")]),  # noqa: E501
        ("ls $(a; b)", [("", "ls $(a; b)", [("", "a"), ("", "b")])]),
        ("for x in y; do a && b; done", [("", "for x in y; do a && b; done", [("", "a"), ("On success", "b")])]),
        ("cat <<E\n$(a)\nE\nb", [("", "cat <<E\n$(a)\nE", [("", "a")]), ("Then", "b")]),
    ],
)  # fmt: skip
def test_a_line_is_split_as_it_is_written(line, expected):
    assert outline(split(line)) == expected


@pytest.mark.parametrize("line", ["a;" * 101, "$(" * 20 + "a" + ")" * 20, "a # b\rc", "a 'b"])
def test_a_line_is_never_shown_in_part(line):
    with pytest.raises(NotPlain):
        split(line)


def page(engine, cast, command, language):
    preview = Preview("Run it", code=(language, command) if language else None)
    return browser_of("ada").get(previewing(engine, lambda command: preview, command=command))


@pytest.mark.parametrize("language", ["sh", None])
def test_the_page_shows_a_compound_line_whole_and_part_by_part(engine, cast, language):
    line = "echo '<b>' && rm -rf $(pwd)"
    shown = words(page(engine, cast, line, language))
    assert line in shown
    assert "part by part echo '<b>' On success rm -rf $(pwd) It runs a command inside another. Inside it: pwd" in shown


def test_a_plain_command_is_not_repeated(engine, cast):
    assert "part by part" not in words(page(engine, cast, "ls -l 'a; b'", "sh"))


def test_the_page_says_when_it_cannot_split_a_line(engine, cast):
    assert "cannot be shown part by part, because it has a carriage return" in words(page(engine, cast, "a\rb", "sh"))
