"""Reads a diff back from a page."""

import html
import re

_ROW = re.compile(r'<div(?: class="\w+")?><i>(.*?)</i><i>(.*?)</i><b>(.?)</b><span>(.*?)</span></div>')


def rows(markup):
    """Each row as `(old number, new number, sign, text)`, with changed words in [] and glyphs in <>."""
    return [(old, new, sign, _plain(text)) for old, new, sign, text in _ROW.findall(markup)]


def changed(markup):
    return [sign + text for _, _, sign, text in rows(markup) if sign]


def _plain(markup):
    marked = re.sub("</(ins|del)>", "]", re.sub("<(ins|del)>", "[", re.sub("</?u[^>]*>", "", markup)))
    return html.unescape(re.sub('<span class="glyph[^>]*>(.*?)</span>', r"<\1>", marked))


def every_page(client, response):
    """The response, and each that its link to the rest leads to in turn."""
    yield response
    while found := re.search(r'href="([^"]+)">Read (?:the rest of the diff|on)<', response.text):
        yield (response := client.get(html.unescape(found[1])))
