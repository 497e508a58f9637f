"""A model's Markdown is rendered, and can neither load nor hide anything."""

import re

import pytest

from console.templatetags.markdown import markdown


def test_emphasis_lists_code_and_tables_are_rendered():
    shown = markdown("**Refund** `A1`:\n\n- one\n- two\n\n| a | b |\n|--:|---|\n| 1 | 2 |\n\n```py\nx < 1\n```")
    for expected in ("<strong>Refund</strong>", "<code>A1</code>", "<li>two</li>", "<td>1</td>", "x &lt; 1</pre>"):
        assert expected in shown
    assert "style=" not in shown


def test_a_heading_is_no_heading_of_the_page():
    assert markdown("# Approved") == '<div class="markdown"><p class="heading">Approved</p></div>'


@pytest.mark.parametrize(
    "words",
    [
        "<script>alert(1)</script> <b onclick=x>hi</b>",
        "[x](javascript:alert(1))",
        "[x](/accounts/logout/)",
        "[x](//other.example)",
        "[x](data:image/png;base64,AAAA)",
        "![x][1]\n\n[1]: https://other.example/a.png",
    ],
)
def test_html_and_links_without_a_web_host_stay_text(words):
    assert set(re.findall(r"<(\w+)", markdown(words))) == {"div", "p"}


@pytest.mark.parametrize(
    ("words", "host"),
    [
        ("[bank.example](https://other.example/pay)", "other.example"),
        ("[bank](https://bank.example@other.example/)", "other.example"),
        ("[bank](https://b\u0430nk.example/)", "xn--bnk-6cd.example"),
        ("<https://other.example/a>", "other.example"),
        ("![logo](https://other.example/a.png?secret=1)", "other.example"),
    ],
)
def test_each_link_shows_its_host_and_no_image_loads(words, host):
    assert f'</a> <span class="host">({host})</span>' in markdown(words)
    assert "<img" not in markdown(words)


@pytest.mark.parametrize(
    "words",
    [
        "[1]: https://a.example 'needle'",
        "[a](https://a.example 'needle')",
        "<!-- needle -->",
        "```needle\nx\n```",
        "| a |\n|---|\n| 1 | needle |",
        "> " * 200 + "needle",
        "- " * 200 + "needle",
    ],
)
def test_no_words_are_hidden(words):
    assert "needle" in re.sub(r"<[^>]+>", "", markdown(words))


@pytest.mark.parametrize("words", ["a\u202eb", "a&#x202e;b", "`a\u202eb`", "    a\u202eb", "a\0\u202eb"])
def test_invisible_characters_are_spelled_out(words):
    assert "U+202E" in markdown(words)
    assert "\u202e" not in markdown(words)


def test_structured_output_stays_literal():
    assert "**a**" in markdown({"note": "**a**"})


@pytest.mark.parametrize("words", ["2*3*4", "3*$20*2", "(1+2)*3 and 4*(5+6)", "2**3**4", "price*count*rate"])
def test_the_stars_of_a_calculation_stay(words):
    assert words in markdown(words)


def test_emphasis_beside_a_number_is_still_rendered():
    assert "<em>5</em> for <strong>$20</strong>, <strong>Total:</strong> 100" in markdown(
        "*5* for **$20**, **Total:** 100"
    )


def test_a_list_keeps_the_numbers_that_were_written():
    assert re.findall(r'<li value="(\d+)">', markdown("1004. Refunded\n1007. Declined")) == ["1004", "1007"]
