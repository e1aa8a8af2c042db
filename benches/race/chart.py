"""Draws the ratios as an SVG bar chart."""

from html import escape

from job import Result

LEFT, TOP, PLOT, RIGHT, LINE = 230, 44, 400, 50, 22
FASTER, SLOWER, INK = "#2a7f62", "#b8562f", "#222"


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def chart(results: list[Result], threads: int) -> str:
    scale = PLOT / max(1.0, *(result.ratio for result in results))
    bottom = TOP + LINE * len(results)
    width, height = LEFT + PLOT + RIGHT, bottom + 28
    title = f"The fastest peer's time over tilepipe's, on {threads} threads (longer is better)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
        f' font-family="sans-serif" font-size="13" fill="{INK}">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        text(width / 2, 24, title, "middle"),
    ]
    for index, result in enumerate(results):
        y, length = TOP + LINE * index, result.ratio * scale
        colour = FASTER if result.ratio >= 1 else SLOWER
        parts += [
            text(
                LEFT - 8, y + 13, f"{result.row.name or result.row.op}, {result.row.dtype}", "end"
            ),
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{LINE - 5}" fill="{colour}"/>',
            text(LEFT + max(length, scale) + 6, y + 13, f"{result.ratio:.2f}"),
        ]
    level = LEFT + scale
    parts += [
        f'<path d="M{level:.0f} {TOP - 4}V{bottom}" stroke="{INK}" stroke-dasharray="3"/>',
        text(level, bottom + 16, "same speed", "middle"),
        "</svg>\n",
    ]
    return "\n".join(parts)
