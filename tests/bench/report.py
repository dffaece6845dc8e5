"""Rows as Markdown tables, and their ratios as a chart."""

import math
from html import escape

from harness import Row


def figure(value: float, unit: str) -> str:
    digits = 0 if value >= 10 or value == int(value) else 1 if value >= 1 else 2
    return f"{value:,.{digits}f}{unit if unit.startswith('/') else ' ' + unit}".strip()


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f}×"


def ratios(row: Row) -> str:
    return "; ".join(f"{times(row.ratio(column))} {column}" for column in row.against)


def cells(row: Row) -> dict[str, str]:
    measured = {column: figure(value, row.unit) for column, value in row.figures.items()}
    return measured | {column: figure(count, "") for column, count in row.counts.items()}


def table(title: str, rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in cells(row)))
    lines = [["Work", *columns], ["---", *["--:"] * len(columns)]]
    lines += [[row.work, *(cells(row).get(column, "") for column in columns)] for row in rows]
    if any(row.against for row in rows):
        for line, last in zip(lines, ["Times better", "---", *map(ratios, rows)]):
            line.append(last)
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def chart(rows: list[Row]) -> str:
    """A bar for each row with a ratio to ZooKeeper or etcd, on a logarithmic scale."""
    bars = [
        (row.work.replace("`", ""), peer, row.ratio(peer))
        for row in rows
        for peer in row.against[:1]
        if peer in ("ZooKeeper", "etcd")
    ]
    ticks, left, width, top, pitch = (0.5, 1, 2, 5, 10, 20, 50), 360, 400, 56, 22
    bottom = top + pitch * len(bars)

    def x(ratio: float) -> float:
        bounded = min(max(ratio, ticks[0]), ticks[-1])
        return round(left + width * math.log(bounded / ticks[0], ticks[-1] / ticks[0]), 1)

    def text(at: float, y: float, words: str, anchor: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [text(12, 22, "How many times better coordfs is", "start")]
    for tick in ticks:
        parts.append(f'<path d="M{x(tick)} {top - 4}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x(tick), top - 10, f"{tick}×", "middle"))
    for n, (work, peer, ratio) in enumerate(bars):
        y, colour = top + pitch * n + pitch // 2, "#2a78b5" if ratio >= 1 else "#d9822b"
        parts.append(text(left - 8, y + 4, work, "end"))
        parts.append(f'<path d="M{x(1)} {y}H{x(ratio)}" stroke="{colour}" stroke-width="14"/>')
        parts.append(text(max(x(ratio), x(1)) + 6, y + 4, f"{times(ratio)} {peer}", "start"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 120}" '
        f'height="{bottom + 12}" font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
