"""Draws columns as SVG. Widths are percentages, so a chart fits any card and its text keeps its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from django.utils.safestring import SafeString, mark_safe

from console.dashboard.units import Unit

_HEIGHT, _TOP, _BASE = 158, 30, 136


@dataclass(frozen=True)
class Column:
    tick: str
    """What the axis calls it, or nothing."""
    readout: str
    address: str
    bars: list[tuple[str, int]]
    """The tone and the value of each."""


def draw(columns: Sequence[Column], unit: Unit, *, stacked: bool) -> SafeString:
    """Unless they are stacked, a column's bars stand in front of each other, the shortest foremost.

    It is hidden from screen readers and the keyboard, which get the same figures and links as a table.
    """
    tallest = max((sum if stacked else max)([0, *(value for _, value in each.bars)]) for each in columns)
    top, width = unit.top(tallest), 100 / len(columns)
    parts = [f'<svg class="plot" width="100%" height="{_HEIGHT}" aria-hidden="true">']
    for value in (0, top // 2, top):
        y = _BASE - (_BASE - _TOP) * value // top + 0.5
        label = escape(unit.spell(value)) if value and tallest else "" if value else "0"
        parts.append(f'<line x2="100%" y1="{y}" y2="{y}"/><text class="level" x="-8" y="{y + 4}">{label}</text>')
    for index, column in enumerate(columns):
        if column.tick:
            middle = (index + 0.5) * width
            parts.append(f'<text class="mark" x="{middle:.2f}%" y="{_HEIGHT - 4}">{escape(column.tick)}</text>')
        if column.address:
            lane = f'x="{index * width:.2f}%" width="{width:.2f}%" y="{_TOP}" height="{_BASE - _TOP}"'
            parts += [
                f'<a href="{escape(column.address)}" tabindex="-1">',
                f'<rect class="lane" {lane}/>',
                *_bars(column.bars, f'x="{(index + 0.16) * width:.2f}%" width="{width * 0.68:.2f}%"', top, stacked),
                f'<text class="readout" x="-48" y="13">{escape(column.readout)}</text></a>',
            ]
    return mark_safe("".join([*parts, "</svg>"]))


def _bars(bars: list[tuple[str, int]], across: str, top: int, stacked: bool) -> list[str]:
    drawn, floor = [], float(_BASE)
    for tone, value in bars if stacked else sorted(bars, key=lambda bar: -bar[1]):
        if value:
            height = max(2, (_BASE - _TOP) * value / top)  # One failure among thousands must still show.
            drawn.append(f'<rect class="{tone}" {across} y="{floor - height:.1f}" height="{height:.1f}" rx="1.5"/>')
            floor -= height * stacked
    return drawn
