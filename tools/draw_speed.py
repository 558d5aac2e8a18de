#!/usr/bin/env python3
"""Prints docs/speed.svg, the README's chart, from the table of ratios in docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/performance.md"
ROW = re.compile(r"^\| ([^|]+) \| [^|]+ \| ([^|:]+): [^|]+ \| ([\d.]+)× \|", re.MULTILINE)
WIDTH, LEFT, TOP, ROW_HEIGHT, DECADE = 760, 350, 44, 28, 185


def x_of(ratio: float) -> float:
    return round(LEFT + DECADE * math.log10(ratio), 1)


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def main() -> None:
    rows = ROW.findall(PAGE.read_text())
    if not rows:
        raise SystemExit(f"{PAGE} has no table of ratios")
    bottom = TOP + ROW_HEIGHT * len(rows)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="13" fill="#222">'
    )
    print('<rect width="100%" height="100%" fill="#fff"/>')
    print(text(WIDTH / 2, 24, "Times faster than the peer, on two CPU cores (log scale)", "middle"))
    for tick in (1, 2, 5, 10, 20, 50, 100):
        print(f'<path d="M{x_of(tick)} {TOP}V{bottom}" stroke="#ddd"/>')
        print(text(x_of(tick), bottom + 16, f"{tick}×", "middle"))
    for index, (work, peer, ratio) in enumerate(rows):
        y, end = TOP + ROW_HEIGHT * index, x_of(float(ratio))
        print(text(LEFT - 8, y + 18, f"{work} ({peer})", "end"))
        print(f'<path d="M{LEFT} {y + 14}H{end}" stroke="#2a6fb0" stroke-width="18"/>')
        print(text(round(end + 6, 1), y + 18, f"{ratio}×", "start"))
    print("</svg>")


if __name__ == "__main__":
    main()
