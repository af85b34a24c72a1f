#!/usr/bin/env python3
"""Draws the output of compare.py, read from standard input, as an SVG chart of Covey's rate over JGroups'."""

import json
import sys
from html import escape

WIDTH, LEFT, TOP, ROW, BAR = 680, 180, 40, 46, 16


def draw(ratios: dict[str, float]) -> str:
    scale = (WIDTH - LEFT - 90) / max(1, *ratios.values())
    parts = ['<rect width="100%" height="100%" fill="white"/>',
             '<text x="10" y="22" font-weight="bold">Multicast throughput, relative to tuned JGroups</text>']
    for row, (work, ratio) in enumerate(ratios.items()):
        top = TOP + row * ROW
        parts.append(f'<text x="10" y="{top + BAR + 5}">{escape(work)}</text>')
        for y, name, length, colour in ((top, "Covey", ratio, "#1f6fb2"), (top + BAR + 2, "JGroups", 1, "#a9b1ba")):
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length * scale:.0f}" height="{BAR}" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + length * scale + 6:.0f}" y="{y + 13}">{name}</text>')
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{TOP + len(ratios) * ROW}" '
            'font-family="sans-serif" font-size="13">\n' + "\n".join(parts) + "\n</svg>")


if __name__ == "__main__":
    results = [json.loads(line) for line in sys.stdin]
    print(draw({result["work"]: result["ratio"] for result in results if "ratio" in result}))
