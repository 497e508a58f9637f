"""Filters that every template has: users' text, nested values and times, each shown in one way."""

import re
from collections.abc import Iterator
from datetime import datetime
from html import escape
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from django import template
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs import clock
from runs.files import formats
from runs.journal import Record, Type
from runs.journal.values import Origin
from runs.models import Run
from runs.redaction.masking import leaves
from runs.selectors.excerpts import Shortened
from runs.views.base import is_put_off
from sayso import codec
from sayso.files import FileReference, references_in
from sayso.numbers import write_number
from sayso.text import HIDDEN, code_point, counted, label

register = template.Library()
register.filter(label)
register.filter("puts_off", is_put_off)
_PADDING = re.compile(r"\s{5,}")
_AMOUNT = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,4}")
_LAST_NUMBER = re.compile(r"(?<= )\S?\d[\d.,]{0,20}$")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


@register.filter
def text(value: Any) -> SafeString:
    """Escape someone else's words, and show invisible or direction-changing characters as such."""
    return SafeString(_escaped(value if isinstance(value, str) else _spelled(value)))


def _escaped(words: str) -> str:
    escaped = escape(words)
    if escaped.isascii() and escaped.isprintable() and "     " not in escaped:  # As nearly all is.
        return escaped
    spelled = HIDDEN.sub(lambda found: f'<span class="glyph">{code_point(found[0])}</span>', escaped)
    return _PADDING.sub(_padding, spelled)


def _spelled(value: Any, name: Any = "") -> str:
    if type(value) is str and value.isascii():
        return value
    return write_number(value, name) if isinstance(value, float) else codec.as_text(value)


def _padding(found: re.Match[str]) -> str:
    """Replace a long stretch of blank space with its length, since it would push what follows out of sight."""
    if (breaks := found[0].count("\n")) > 4:
        return f'\n<span class="glyph">{breaks - 1:,} blank lines</span>\n{found[0].rpartition(chr(10))[2][:40]}'
    return f' <span class="glyph">{len(found[0]):,} spaces</span> ' if len(found[0]) > 80 else found[0]


def _key(key: Any) -> str:
    """Return a key as a label. One that is no name, such as a path, is data and stays as it is."""
    spelled = _spelled(key) if isinstance(key, str) else codec.as_text(key)
    return label(spelled) if spelled.isidentifier() or not spelled.strip() else spelled


@register.filter
def place(path: tuple[str | int, ...]) -> SafeString:
    """Show a path such as `("legs", 2, "day")` as "Legs", "2" and "Day", with an arrow between each."""
    return text(" › ".join(str(part) if isinstance(part, int) else _key(part) for part in path))


@register.filter
def fields(value: Any, name: Any = "") -> SafeString:
    """Show any value as labelled fields, nested ones included.

    Nothing is left out. `name` is the value's own, if known.
    """
    return SafeString(_fields(value, (name,), {}))


@register.filter
def sourced(args: dict[str, Any], origins: list[Origin]) -> SafeString:
    """Show arguments as `fields` does, with each value's origin beside it."""
    notes = {tuple(origin["path"]): render_to_string("approvals/origin.html", origin) for origin in origins}
    return SafeString(_fields(args, (), notes))


def _fields(value: Any, path: tuple[Any, ...], notes: dict[tuple[Any, ...], SafeString]) -> str:
    """Return markup in which all that is not ours has been through `_escaped`.

    `format_html` would cost a timeline its speed.
    """
    if isinstance(value, dict) and value:
        rows = (
            f"<div><dt>{_escaped(_key(key))}</dt><dd>{_fields(item, (*path, key), notes)}</dd></div>"
            for key, item in value.items()
        )
        return f'<dl class="fields">{"".join(rows)}</dl>'
    if isinstance(value, (list, tuple)) and value:
        items = (f"<li>{_fields(item, (*path, index), notes)}</li>" for index, item in enumerate(value))
        return f'<ol class="items">{"".join(items)}</ol>'
    if isinstance(value, bool):
        return f'<span class="literal">{"Yes" if value else "No"}</span>'
    if value is None or (not value and isinstance(value, str | list | tuple | dict)):
        return f'<span class="literal">{"Not set" if value is None else "Empty"}</span>'
    is_long = isinstance(value, str) and not isinstance(value, Shortened) and value.count("\n") >= 10
    length = f'<p class="hint">{line_count(value)}, all shown</p>' if is_long else ""
    words = _spelled(value, path[-1] if path else "")
    kind = "value amount" if len(words) <= 20 and _AMOUNT.fullmatch(words) else "value"
    return f'{length}<span class="{kind}">{_escaped(words)}</span> {notes.get(path, "")}'


@register.filter
def host(address: str) -> str:
    """Return a link's host in ASCII, so that a look-alike letter shows."""
    name = urlsplit(address).hostname or ""
    return name if name.isascii() else ".".join(f"xn--{part.encode('punycode').decode()}" for part in name.split("."))


@register.filter
def line_count(code: str) -> str:
    return counted(len(code.splitlines()), "line")


@register.filter
def gist(value: Any) -> SafeString:
    """Show the start of a value, for a row that opens the whole of it. An ellipsis says that there is more."""
    return one_line(start_of(value, 140))


@register.filter
def one_line(words: str, most_bytes: int = 450) -> SafeString:
    """Show words as `text` does, but cut to a few hundred bytes.

    An invisible character takes thirty once it is spelled out.
    """
    length = most_bytes // 2
    while len((shown := text(words if len(words) <= length else f"{words[:length]}…")).encode()) > most_bytes:
        length = length * 2 // 3
    return shown


@register.filter
def titled(run: Run, request: Any) -> SafeString:
    """Return a run's title: the start of its masked request, or its agent's name if that is empty or erased."""
    words = "" if request in (None, [], {}) else start_of(request, 100)
    if not words:
        return text(f"{'Thread' if run.outside else 'Run'} of {run.agent}")
    return one_line(words if isinstance(request, str | dict) else f"{run.agent}: {words}")


@register.filter
def titled_from(run: Run, requests: dict[str, Any]) -> SafeString:
    """Return a run's title as `titled` does, given what `requests_of` found."""
    return titled(run, requests.get(run.id))


def start_of(value: Any, length: int) -> str:
    if isinstance(value, dict):
        named = islice(value.items(), length // 4)
        value = " · ".join(f"{_key(name)}: {_in_brief(item, name, length)}" for name, item in named)
    words = " ".join(_spelled(value)[:1000].split())
    if len(words) <= length:
        return words
    start, rest = words[: length - 1], words[length - 1 :]
    # "$1,250" cut to "$1,2…" would read as another amount.
    return f"{_LAST_NUMBER.sub('', start) if re.match(r'[.,]?[0-9]', rest) else start}…"


def _in_brief(value: Any, name: Any, most: int) -> str:
    """Return the plain values inside a value, with commas between."""
    return ", ".join(islice(_plain_values(value, name), most)) or codec.as_text(value)


def _plain_values(value: Any, name: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from _plain_values(item, key)
    else:
        yield from [write_number(value, name)] if isinstance(value, float) else leaves([value])


@register.filter
def as_json(value: Any) -> SafeString:
    return text(codec.as_text(value, indent=2))


@register.filter
def when(moment: datetime) -> SafeString:
    """Show a relative time. The script keeps it fresh, and turns the hover text into local time."""
    seconds = (moment - clock.now()).total_seconds()
    phrase = f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago" if seconds <= -10 else "just now"
    exact = moment.strftime("%d %b %Y, %H:%M:%S UTC")
    return SafeString(f'<time datetime="{moment.isoformat()}" title="{exact}" data-relative>{phrase}</time>')


@register.filter
def exactly(moment: datetime) -> SafeString:
    """Show a date and time in UTC, which the script turns into local time."""
    exact = moment.strftime("%d %b %Y, %H:%M UTC")
    return format_html('<time datetime="{}" data-exact>{}</time>', moment.isoformat(), exact)


@register.filter
def span(seconds: float) -> str:
    """Show a length of time in its largest fitting unit."""
    if seconds < 1:
        return f"{round(seconds * 1000)} ms"
    unit, size = next((unit, size) for unit, size in _UNITS if seconds >= size * 0.99)
    return counted(round(seconds / size), unit)


@register.filter
def milliseconds(count: int) -> str:
    return f"{count / 1000:.1f} s" if 1000 <= count < 60_000 else span(count / 1000)


@register.filter
def dollars(micros: int | None) -> str:
    return "Price not known" if micros is None else f"${micros / 1e6:,.{2 if micros >= 1e6 else 4}f}"


@register.filter
def pairs(mapping: dict[Any, Any] | None) -> list[tuple[Any, Any]]:
    """Return a mapping's items. In a template, `mapping.items` would find a key named "items" first."""
    return list((mapping or {}).items())


@register.filter
def files_in(value: Any) -> list[FileReference]:
    return list(references_in(value))


@register.filter
def files_brought(record: Record) -> list[FileReference]:
    """Return the files that came with an event: those of a request, a result or an output."""
    return files_in([record.data.get(name) for name in ("input", "result", "output")]) + (
        record.data.get("files", []) if record.type is Type.CREATED else []
    )


@register.filter
def file_kind(file: FileReference) -> str:
    """Return picture, heic or pdf by a file's stated type, or nothing. Few browsers can show a HEIC as it is."""
    kind = formats.plain_type(file["media_type"])
    return {formats.PDF: "pdf", formats.HEIC: "heic"}.get(kind, "picture" if kind in formats.PICTURES else "")
