#!/usr/bin/env python3
"""Draws the output of compare.py, read from standard input, as an SVG chart of Covey's rate beside its peers'."""

import json
import sys
from html import escape
from typing import Any

WIDTH, LEFT, RIGHT, TOP, BAR, LINE, GAP = 760, 290, 190, 36, 15, 18, 12
NAMES = {"covey": "Covey", "released": "Released Covey", "jgroups": "JGroups", "aeron": "Aeron", "zeromq": "ZeroMQ"}


def label(name: str, side: dict[str, Any]) -> str:
    datagrams = f", {side['datagram_bytes']:,}-byte datagrams" if side["datagram_bytes"] else ""
    return f"{NAMES[name]}: {side['transport'].upper()}{datagrams}"


def draw_work(result: dict[str, Any], top: int) -> list[str]:
    """A heading and a bar for each side, one line apart. Each work has its own scale."""
    sides = {"covey": result["covey"]} | result["peers"]
    scale = (WIDTH - LEFT - RIGHT) / max(side["messages_per_second"] for side in sides.values())
    senders = "one sender" if result["senders"] == 1 else f"{result['senders']} senders"
    parts = [f'<text x="10" y="{top + 12}" font-weight="bold">'
             f'{escape(result["transport"].upper())}, {result["size"]} B messages, {senders}</text>']
    for line, (name, side) in enumerate(sides.items(), 1):
        y, length = top + line * LINE, side["messages_per_second"] * scale
        ratio = f" (Covey: {side['ratio']:.2f} times)" if "ratio" in side else ""
        parts += [f'<text x="10" y="{y + 12}">{escape(label(name, side))}</text>',
                  f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR}" '
                  f'fill="{"#1f6fb2" if name == "covey" else "#a9b1ba"}"/>',
                  f'<text x="{LEFT + length + 6:.0f}" y="{y + 12}">{side["messages_per_second"] / 1000:,.0f}{ratio}'
                  '</text>']
    return parts


def draw(floods: list[dict[str, Any]]) -> str:
    parts = ['<rect width="100%" height="100%" fill="white"/>',
             '<text x="10" y="22" font-weight="bold">Multicast among three members: thousands of messages/s at the '
             'slowest</text>']
    top = TOP
    for result in floods:
        parts += draw_work(result, top)
        top += (len(result["peers"]) + 2) * LINE + GAP
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" '
            'font-family="sans-serif" font-size="12">\n' + "\n".join(parts) + "\n</svg>")


def main() -> None:
    try:
        floods = [result for result in map(json.loads, filter(str.strip, sys.stdin)) if result["senders"]]
        if not floods:
            sys.exit("chart: the input has no multicast results")
        print(draw(floods))
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"chart: the input is not the output of compare.py: {error!r}")


if __name__ == "__main__":
    main()
