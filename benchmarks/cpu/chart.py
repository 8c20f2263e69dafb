"""Draws speed ratios as pairs of bars, in SVG that reads on light and dark pages alike."""

from __future__ import annotations

import math
from xml.sax.saxutils import escape

WIDTH, LEFT, TOP, ROW, BAR = 760, 170, 70, 36, 13
COLORS = ("#4c8dd6", "#e08a2e")
INK = "#7d8590"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, color: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR}" fill="{color}"/>'


def draw(title: str, series: list[str], rows: dict[str, list[float]]) -> str:
    """Each row has a ratio for each series."""
    height = TOP + ROW * len(rows) + 24
    unit = (WIDTH - LEFT - 50) / math.ceil(max(max(ratios) for ratios in rows.values()))
    parts = [text(8, 18, title)]
    for index, name in enumerate(series):
        parts += [
            box(LEFT, 28 + 18 * index, BAR, COLORS[index]),
            text(LEFT + 20, 39 + 18 * index, name),
        ]
    for row, (name, ratios) in enumerate(rows.items()):
        top = TOP + ROW * row
        parts.append(text(LEFT - 8, top + 18, name, "end"))
        for index, ratio in enumerate(ratios):
            y = top + (BAR + 1) * index
            parts.append(box(LEFT, y, ratio * unit, COLORS[index]))
            parts.append(text(LEFT + max(ratio, 1) * unit + 5, y + 11, f"{ratio:.2f}×"))
    even = LEFT + unit
    parts.append(
        f'<path d="M{even:.0f} {TOP - 4}V{height - 22}" stroke="{INK}" stroke-dasharray="3"/>'
    )
    parts.append(text(even, height - 8, "as fast as the peer", "middle"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">\n' + "\n".join(parts) + "\n</svg>\n"
    )
