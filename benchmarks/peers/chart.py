"""Draws the figures that have a target as small bar charts, in colours that read on white and on near-black."""

from html import escape

from benchmarks.peers.report import values
from benchmarks.peers.rows import FIGURES
from benchmarks.peers.systems import SYSTEMS

COLUMN, NAMES, BAR, LINE, HEAD = 400, 104, 220, 22, 46
PANEL = HEAD + 4 * LINE + 18
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #6e7681 } .title { font-weight: 600; font-size: 14px }
rect { fill: #8b949e } .sayso { fill: #2f81f7; font-weight: 600 } .bare { fill-opacity: .4 }
@media (prefers-color-scheme: dark) { text:not(.sayso) { fill: #8b949e } }
"""


def draw(samples, figures=FIGURES):
    figures = [each for each in figures if each.samples in samples and (each.must or each.limits[0] is not None)]
    panels = [
        f'<g transform="translate({place % 2 * COLUMN + 8} {place // 2 * PANEL})">\n{_panel(each, samples)}\n</g>'
        for place, each in enumerate(figures)
    ]
    size = f"0 0 {2 * COLUMN} {(len(figures) + 1) // 2 * PANEL}"
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{size}" width="{2 * COLUMN}" role="img">'
    return "\n".join([head, "<title>Sayso beside its peers</title>", f"<style>{STYLE}</style>", *panels, "</svg>\n"])


def _panel(figure, samples):
    found = values(figure, samples)
    sense = ", ".join(filter(None, [figure.unit, "more is better" if figure.more_is_better else "less is better"]))
    parts = [
        f'<text class="title" y="18">{escape(figure.name[0].upper() + figure.name[1:])}</text>',
        f'<text y="36">{sense}</text>',
    ]
    for place, name in enumerate(name for name in SYSTEMS if name in found):
        top, width = HEAD + place * LINE, max(1, BAR * found[name] / (max(found.values()) or 1))
        ink = ' class="sayso"' if name == "sayso" else ""
        parts += [
            f'<text{ink} y="{top + 13}">{SYSTEMS[name].name}</text>',
            f'<rect class="{name}" x="{NAMES}" y="{top}" width="{width:.0f}" height="16" rx="2"/>',
            f'<text{ink} x="{NAMES + width + 6:.0f}" y="{top + 13}">{found[name]:,.{figure.digits}f}</text>',
        ]
    return "\n".join(parts)
