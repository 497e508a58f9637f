"""Renders a model's Markdown. Outsiders may have steered it, so it can load nothing and hide nothing."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any
from urllib.parse import urlsplit

from django import template
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from console.templatetags.display import fields, host, text

register = template.Library()
MAX_CHARACTERS, _MAX_NESTING = 30_000, 16
"""A longer or deeper text stays as it was written. Parsing takes time in proportion to both."""
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_TIMES = re.compile(r"(?<=[A-Za-z0-9)%])\*(?=[A-Za-z0-9($€£])|(?<=[0-9])\*\*(?=[0-9])")
# Headings become bold paragraphs, so that a model's words cannot pass for a section of the page.
_TAGS = {
    "heading_open": '<p class="heading">',
    "heading_close": "</p>",
    "table_open": '<table tabindex="0">',
    "th_open": "<th>",
    "td_open": "<td>",
}


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Accept only a web address with a host to show. Any other link stays as it was written."""
        try:
            return urlsplit(url).scheme in ("http", "https") and bool(host(url))
        except ValueError:
            return False


def _keep_times(state: StateInline, silent: bool) -> bool:
    """Take the stars of `2*3*4` as text. As emphasis they would vanish, and it would read 234."""
    if not (stars := _TIMES.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += stars[0]
    state.pos = stars.end()
    return True


def _render_item(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    """Render a list's item with its own number.

    A browser would count on from a list's first number, whichever numbers were written.
    """
    return f'<li value="{int(number)}">' if (number := tokens[index].info) else "<li>"


def _render_text(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    return text(tokens[index].content)


def _render_code(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    token = tokens[index]
    if token.type == "code_inline":
        return f"<code>{text(token.content)}</code>"
    language = f'<span class="voice">{text(token.info.strip())}</span>' if token.info.strip() else ""
    return f"<pre>{language}{text(token.content.rstrip())}</pre>"


def _render_link(_: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, Any]) -> str:
    if tokens[index].type == "link_open":
        env["links"].append(tokens[index])
        return f'<a href="{escape(str(tokens[index].attrs["href"]))}" rel="noopener noreferrer nofollow">'
    link = env["links"].pop()
    title = f" {text(link.attrs['title'])}" if "title" in link.attrs else ""
    return f'</a> <span class="host">({escape(host(link.attrs["href"]))})</span>{title}'


def _parser(*without: str) -> MarkdownIt:
    # A reference's definition would be text that nobody sees, and a long one could be repeated without limit.
    parser = _Parser("js-default", {"breaks": True, "maxNesting": _MAX_NESTING}).disable(
        ["image", "reference", *without]
    )
    parser.inline.ruler.before("emphasis", "times", _keep_times)
    parser.add_render_rule("list_item_open", _render_item)
    parser.add_render_rule("text", _render_text)
    for name in ("code_inline", "code_block", "fence"):
        parser.add_render_rule(name, _render_code)
    for name in ("link_open", "link_close"):
        parser.add_render_rule(name, _render_link)
    for name in _TAGS:  # Which also drops the cells' inline styles. The content security policy forbids those.
        parser.add_render_rule(name, lambda _, tokens, index, *rest: _TAGS[tokens[index].type])
    return parser


_WITH_TABLES, _WITHOUT_TABLES = _parser(), _parser("table")


@register.filter
def markdown(words: Any) -> SafeString:
    """Render a model's words as blocks of HTML, with each link's host beside it. Structured output stays literal."""
    if not isinstance(words, str) or not words.strip():
        return fields(words)
    # The parser would replace a null or a lone carriage return, and those must be seen.
    if not re.search(r"\x00|\r(?!\n)", words) and len(words) <= MAX_CHARACTERS:
        for parser in (_WITH_TABLES, _WITHOUT_TABLES):
            tokens = parser.parse(words)
            if any(token.level >= _MAX_NESTING - 1 for token in tokens):
                break  # What is nested deeper would be dropped.
            if not _drops_cells(tokens, words.split("\n")):
                rendered = parser.renderer.render(tokens, parser.options, {"links": []})
                return SafeString(f'<div class="markdown">{rendered}</div>')
    return SafeString(f'<span class="words">{text(words)}</span>')


def _drops_cells(tokens: list[Token], lines: list[str]) -> bool:
    """Return whether a table has a row with more cells than its header. The parser leaves those cells out."""
    for token in tokens:
        if token.type == "table_open" and token.map:
            rows = (
                line.lstrip("> \t").strip().removeprefix("|").removesuffix("|") for line in lines[slice(*token.map)]
            )
            _, columns, *widths = (len(_CELL_BORDER.findall(row)) for row in rows)
            if any(width > columns for width in widths):
                return True
    return False
