"""Draws diffs. The lines are built here and not in a template, because a page has thousands."""

import re
from dataclasses import dataclass
from html import escape
from typing import cast

from django import template
from django.template import Context
from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from runs.diffs import pages
from runs.diffs.files import FileDiff, Sides, files_in
from runs.diffs.pages import UNSEEN, DiffPage, FilePart, Fold, Place, Row
from runs.journal.values import Checkpoint, StoredPreview
from sayso.text import code_point, counted, first_of

register = template.Library()
register.filter(counted)

_KINDS = {" ": ("", "", ""), "-": (' class="minus"', "−", "del"), "+": (' class="plus"', "+", "ins")}
_ROW = "<div{}><i>{}</i><i>{}</i><b>{}</b><span>{}</span></div>"
_BLANKS = re.compile(r" +|\t+")
_MOST_MARKED = 40
"""Changed words in one row. With more, the marks would say nothing and would outweigh the text."""


@dataclass
class _FoldRoom:
    """What is left for folded lines that open in place. All the diffs of a page share it."""

    left: int

    @staticmethod
    def of(context: Context) -> "_FoldRoom":
        return cast(dict[str, _FoldRoom], context.render_context.dicts[0]).setdefault(
            "fold_room", _FoldRoom(pages.PAGE_ROOM)
        )


@register.simple_tag(takes_context=True)
def preview_diff(context: Context, preview: StoredPreview, url: str) -> SafeString:
    """Show the first page of a masked preview's diff. `url` serves the others, through `runs.views.diffs`."""
    return diff_page(context, pages.page_of(files_in(preview)), url)


@register.simple_tag(takes_context=True)
def diff_page(context: Context, page: DiffPage, url: str, *, unfolded: bool = False) -> SafeString:
    """Show one page of a diff, with links to what it leaves out."""
    room = _FoldRoom.of(context)
    shown = {
        "page": page,
        "url": url,
        "unfolded": unfolded,
        "is_first": page.start == Place(),
        "parts": [(part, _lines(part, url, room)) for part in page.parts],
        "added": sum(part.file.added for part in page.parts),
        "removed": sum(part.file.removed for part in page.parts),
        "is_all_text": not any(part.file.sides.note_before or part.file.sides.note_after for part in page.parts),
        "top": _address(url, Place(page.start.file), unfolded=True),
    }
    if page.next:
        paths = [each.path for each in page.files[page.next.file :]]
        paths[0] = f"more of {paths[0]}" if page.next.line or page.next.column else paths[0]
        shown |= {"next": _address(url, page.next, unfolded=unfolded), "coming": first_of(paths, 20)}
    return SafeString(render_to_string("console/diff_page.html", shown))


@register.simple_tag
def text_diff(before: str, after: str, *, unfolded: bool = False) -> SafeString:
    """Show all of the difference between two texts that are no files, and have no page of their own."""
    if not (before.endswith("\n") or after.endswith("\n")):  # Only a file is expected to end in a line break.
        ending = "\r\n" if (before + after).count("\r\n") == (before + after).count("\n") > 0 else "\n"
        before, after = (each and each + ending for each in (before, after))
    file = FileDiff("", lambda: Sides(before, after))
    part = FilePart(file, Place(), list(pages.items_of(file, Place(), unfolded=unfolded)))
    return SafeString(f'<div class="diff">{_lines(part, "", _FoldRoom(pages.PAGE_ROOM))}</div>')


@register.simple_tag
def file_lines(page: DiffPage) -> SafeString:
    """Show an unfolded page of a file that did not change, with one column of numbers."""
    return SafeString(f'<div class="diff single">{_lines(page.parts[0], "", _FoldRoom(0))}</div>')


@register.filter
def tally_of_changes(checkpoint: Checkpoint) -> str:
    """Count the files and folders that a step changed, as in "2 added, 1 changed"."""
    counts = {"added": checkpoint["added"], "changed": checkpoint["changed"], "removed": checkpoint["removed"]}
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) or "No changes"


@register.filter
def spelled_out(words: str) -> SafeString:
    """Escape a path or a note, and spell out what would not be seen in it, line breaks included."""
    return SafeString(_spelled(words).replace("\n", _glyph("U+000A")).replace("\t", _glyph("U+0009")))


def _lines(part: FilePart, url: str, room: _FoldRoom) -> SafeString:
    file = part.file
    drawn = (_row(file, each) if isinstance(each, Row) else _fold(file, each, url, room) for each in part.items)
    digits = len(str(max(len(file.old), len(file.new))))
    width = " long" if digits > 5 else " medium-long" if digits > 3 else ""
    return SafeString(f'<div class="lines{width}">{"".join(drawn)}</div>' if part.items else "")


def _fold(file: FileDiff, fold: Fold, url: str, room: _FoldRoom) -> str:
    """Return lines that open in place if the page has room for them, and otherwise a link to them."""
    label, most = counted(len(fold.stretch.lines), "unchanged line"), room.left // 2
    if len(fold.stretch.lines) < most and (found := _fold_rows(file, fold, most)):
        room.left -= found[1]
        return f'<details><summary class="fold">{label}</summary>{found[0]}</details>'
    address = escape(_address(url, fold.place, unfolded=True))
    return f'<a class="fold" href="{address}">{label}</a>' if url else f'<p class="fold">{label}</p>'


def _fold_rows(file: FileDiff, fold: Fold, most: int) -> tuple[str, int] | None:
    """Return a fold's rows and their size, or None if that is more than `most`."""
    if plain := fold.plain_lines(file):
        lines, size = plain
        return ("".join(map(_plain_row, fold.stretch.old, fold.stretch.new, lines)), size) if size <= most else None
    rows, size = [], 0
    for row in fold.rows(file):
        if (size := size + row.size) > most:
            return None
        rows.append(row)
    return "".join(_row(file, row) for row in rows), size


def _plain_row(old: int, new: int, line: str) -> str:
    """Return an unchanged line with nothing to spell out. Most are such, and need none of what `_row` works out."""
    return _ROW.format("", old + 1, new + 1, "", escape(line[:-1], quote=False))


def _row(file: FileDiff, row: Row) -> str:
    stretch, text = row.stretch, row.text
    if stretch.mark == " " and not row.place.column and pages.is_plain(text):
        return _plain_row(stretch.old[row.offset], stretch.new[row.offset], text)
    kind, sign, tag = _KINDS[row.mark]
    body = row.text.removesuffix("\r\n").removesuffix("\n") if row.is_last else row.text
    trailing = len(body.rstrip(" \t")) if tag and row.is_last else len(body)
    spans, pieces, at = row.changed_words(file), [], 0
    for start, end in spans if len(spans) <= _MOST_MARKED else []:
        if word := body[start : min(end, trailing)]:
            marked = _spelled(word) if word.strip(" \t") else _blanks(word)
            pieces += [_spelled(body[at:start]), f"<{tag}>{marked}</{tag}>"]
            at = start + len(word)
    pieces.append(_spelled(body[at:trailing]))
    if body[trailing:]:
        pieces.append(f"<{tag}>{_blanks(body[trailing:])}</{tag}>")
    if row.is_last and not row.text.endswith("\n"):
        pieces.append(_glyph("no line break at the end", "ending"))
    elif row.text.endswith("\r\n") and not file.is_all_crlf:
        pieces.append(_glyph("CRLF", "ending"))
    old, new = ("…" if number and row.place.column else number or "" for number in row.numbers)
    return _ROW.format(kind, old, new, sign, "".join(pieces))


def _spelled(words: str) -> str:
    return UNSEEN.sub(lambda found: _glyph(code_point(found[0])), escape(words, quote=False))


def _blanks(blank: str) -> str:
    """Return blank space with a mark for each space and tab, which the stylesheet draws."""
    if len(runs := _BLANKS.findall(blank)) > _MOST_MARKED:
        return _spelled(blank) + _glyph(counted(len(runs), "run") + " of spaces and tabs")
    return "".join(f'<u class="{"spaces" if run[0] == " " else "tab-run"}">{run}</u>' for run in runs)


def _glyph(words: str, kind: str = "") -> str:
    return f'<span class="{f"glyph {kind}".strip()}">{words}</span>'


def _address(url: str, place: Place, *, unfolded: bool) -> str:
    query = "&".join(f"{name}={number}" for name, number in place._asdict().items() if number or name == "file")
    return f"{url}?{query}{'&unfolded' * unfolded}"
