"""Keeps a page small however large a run's values are. It shows the start of each, and links to the rest.

Every `{% cut %}` on a page draws on one allowance of bytes. `runs.views.step` serves what the links lead to.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from django import template
from django.template import Context
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.templatetags.display import fields, text
from console.templatetags.markdown import markdown
from runs.journal import Record
from runs.journal.records import RecordOf
from runs.models import Run
from runs.selectors.excerpts import ITEM_CHARACTERS, shorten
from sayso import codec

register = template.Library()

PAGE_BYTES = 100_000
"""The HTML that all the cut values of one page share."""
VALUE_BYTES, LEAST_BYTES = 10_000, 160
"""The most that one value takes of that, and what it still gets once the allowance is used up."""
PART_BYTES = 200_000
"""The HTML that one request for the rest of a value brings."""
_STYLES: dict[str, Callable[[Any], str]] = {
    "fields": fields,
    "markdown": markdown,
    "text": lambda value: f'<span class="words">{text(value)}</span>',
    "code": lambda value: f"<pre>{text(value)}</pre>",
}
_LINK = '<a class="rest" href="{0}" hx-get="{0}" hx-select=".whole" hx-target="{1}" hx-swap="outerHTML">{2}</a>'


@dataclass
class _Allowance:
    left: int = PAGE_BYTES

    @staticmethod
    def of(context: Context) -> "_Allowance":
        """Return the page's allowance. The bottom of the render context is shared by every included template."""
        shared = cast(dict[str, _Allowance], context.render_context.dicts[0])
        return shared.setdefault("allowance", _Allowance())


@register.simple_tag(takes_context=True)
def cut(
    context: Context,
    value: Any,
    run: Run | None = None,
    event: Record | int | None = None,
    field: str = "",
    *,
    style: str = "fields",
    url: str = "",
) -> SafeString:
    """Show as much of a value as the page has room for. The rest is at `url`, or is that field of that event."""
    allowance = _Allowance.of(context)
    shown, is_whole = _fit(value, style, max(LEAST_BYTES, min(VALUE_BYTES, allowance.left // 6)))
    if not is_whole:
        link = format_html(_LINK, url or _address(context, run, event, field), "closest .cut", "Show the rest")
        shown = f'<div class="cut">{shown}{link}</div>'
    allowance.left -= _bytes(shown)
    return SafeString(shown)


@register.simple_tag(takes_context=True)
def cut_list(
    context: Context,
    items: Sequence[Any],
    item_template: str,
    run: Run | None = None,
    event: Record | int | None = None,
    field: str = "",
    *,
    url: str = "",
) -> SafeString:
    """Render a template for each `item` until half of the page's remaining room is used, and then link to them all."""
    assert context.template
    allowance, each, shown = _Allowance.of(context), context.template.engine.get_template(item_template), list[str]()
    floor = max(0, allowance.left // 2)
    for item in items:
        if shown and allowance.left <= floor:
            more = f"{len(items) - len(shown):,} more are not shown."
            address = url or _address(context, run, event, field)
            shown.append(format_html('<p class="hint">{} <a href="{}">Show them all</a></p>', more, address))
            break
        left = allowance.left
        with context.push(item=item):
            shown.append(each.render(context))
        allowance.left = left - _bytes(shown[-1])
    return SafeString("".join(shown))


@register.simple_tag
def value_part(value: Any, style: str, start: int, url: str) -> SafeString:
    """Show a whole value if one response can hold it, or else its text from `start` and a link to what follows."""
    if not start and shorten(value, PART_BYTES)[1] >= 0 and _bytes(shown := _STYLES[style](value)) <= PART_BYTES:
        return SafeString(shown)
    whole, length = codec.as_text(value, indent=2), PART_BYTES
    plain = _STYLES["text" if isinstance(value, str) and style != "code" else "code"]
    while (size := _bytes(shown := plain(whole[start : start + length]))) > PART_BYTES:
        length = length * PART_BYTES // size * 9 // 10
    if (end := start + length) < len(whole):
        more = f"Show more ({len(whole) - end:,} characters are left)"
        shown += format_html(_LINK, f"{url}from={end}", "this", more)
    return SafeString(shown)


def _fit(value: Any, style: str, room: int) -> tuple[str, bool]:
    """Return the HTML of as much of a value as fits in `room` bytes, and whether that is all of it."""
    length = room
    while True:
        start, left = shorten(value, length)
        if (size := _bytes(shown := _STYLES[style](start))) <= room:
            return shown, left >= 0
        if length <= ITEM_CHARACTERS:
            return "", False
        length = (length - max(left, 0)) * room // size * 9 // 10


def _address(context: Context, run: Run | None, event: Record | int | None, field: str) -> str:
    """Return the URL of the rest of a value.

    A page for people who may not be able to open the run gives a `value_address` of its own.
    """
    assert run, "A value that may be cut needs a `url`, or else its run, event and field."
    place = [run.id, event.seq if isinstance(event, RecordOf) else event, field]
    address: Callable[..., str] | None = context.get("value_address")
    return address(*place) if address else reverse("run_value", args=place)


def _bytes(markup: str) -> int:
    return len(markup.encode())
