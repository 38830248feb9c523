"""Results as Markdown tables, and the speed-ups as a chart."""

from collections.abc import Iterable, Mapping, Sequence

COLOURS = ("#9db8d2", "#2b6cb0", "#dd8a2e")
WIDTH, HEIGHT, LEFT, BOTTOM, TOP = 1200, 340, 20, 305, 80


def show(title: str, columns: Iterable[object], rows: Mapping[str, Iterable[object]]) -> None:
    def cell(value: object) -> str:
        return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)

    lines = [[title, *columns], *([label, *values] for label, values in rows.items())]
    lines.insert(1, ["---"] * len(lines[0]))
    print("\n" + "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines), flush=True)


def times(ratios: Iterable[float]) -> list[str]:
    return [f"{ratio:.2f}x" for ratio in ratios]


def chart(names: Sequence[str], series: Mapping[str, Sequence[float]]) -> str:
    """An SVG with a group of bars for each workload."""
    scale, group = (BOTTOM - TOP) / max(map(max, series.values())), (WIDTH - 2 * LEFT) / len(names)
    bar, level = group / (len(series) + 1), BOTTOM - scale

    def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'

    def box(x: float, y: float, width: float, height: float, colour: str) -> str:
        return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'

    parts = [
        box(0, 0, WIDTH, HEIGHT, "white"),
        text(LEFT, 22, "Speed-up over PyTorch, which is the dashed line", "start"),
    ]
    parts += [text(LEFT + (place + 0.5) * group, BOTTOM + 20, name) for place, name in enumerate(names)]
    for number, ((label, ratios), colour) in enumerate(zip(series.items(), COLOURS, strict=False)):
        parts += [
            box(WIDTH - 150, 12 + 20 * number, 12, 12, colour),
            text(WIDTH - 132, 22 + 20 * number, label, "start"),
        ]
        for place, ratio in enumerate(ratios):
            x, y = LEFT + place * group + (number + 0.5) * bar, BOTTOM - ratio * scale
            parts += [box(x, y, bar - 2, BOTTOM - y, colour), text(x + bar / 2 - 1, y - 5, f"{ratio:.1f}")]
    parts.append(f'<path d="M{LEFT} {level:.0f}H{WIDTH - LEFT}" stroke="black" stroke-dasharray="4 4"/>')
    frame = (
        f'xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" font-family="sans-serif" font-size="12"'
    )
    return "\n".join([f"<svg {frame}>", *parts, "</svg>\n"])
