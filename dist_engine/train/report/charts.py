"""Charts as inline SVG and HTML. Every text that these functions are given is escaped here."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

from dist_engine_ops.core.arrays import Array

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 360, 210, 54, 16, 8, 36
MAX_POINTS, MAX_LABEL = 300, 18


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


class Axis:
    def __init__(self, values: Array, start: float, stop: float, logarithmic: bool = False) -> None:
        self.start, self.stop, self.logarithmic = start, stop, logarithmic
        low, high = (float(self._scaled(value)) for value in (values.min(), values.max()))
        margin = 0.04 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 1.0
        self.low = low - margin
        self.high = high + margin

    def _scaled(self, values: Array) -> Array:
        return np.log10(values) if self.logarithmic else values

    def place(self, values: Array) -> Array:
        return self.start + (self._scaled(values) - self.low) / (self.high - self.low) * (self.stop - self.start)

    def ticks(self) -> Iterable[tuple[str, float]]:
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
        step = math.ceil(step) if self.logarithmic else step
        values = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * float(step)
        values = 10**values if self.logarithmic else values
        return zip(map(tick_label, values), self.place(values), strict=True)


def tick_label(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < size * 1e3:
            return f"{value / size:.6g}{suffix}"
    return f"{value:.6g}"


def figure(title: str, body: str, keys: Iterable[str] = (), wide: bool = False) -> str:
    legend = "".join(f'<span><i class="c{index}"></i>{escape(key)}</span>' for index, key in enumerate(keys))
    return f"<figure{' class=wide' * wide}><figcaption><b>{escape(title)}</b>{legend}</figcaption>{body}</figure>"


def framed(x: Axis, y: Axis, marks: str, x_title: str) -> str:
    parts = [f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">']
    for label, at in y.ticks():
        parts.append(f'<path class="{"zero" if label == "0" else "grid"}" d="M{LEFT} {at:.1f}H{WIDTH - RIGHT}"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{at + 3.5:.1f}" text-anchor="end">{label}</text>')
    parts += [f'<text x="{at:.1f}" y="{HEIGHT - BOTTOM + 14}">{label}</text>' for label, at in x.ticks()]
    parts.append(f'<text x="{(LEFT + WIDTH - RIGHT) / 2}" y="{HEIGHT - 5}">{escape(x_title)}</text>')
    return f"{''.join(parts)}{marks}</svg>"


def axes_for(points: Array, logarithmic: bool = False) -> tuple[Axis, Axis]:
    return Axis(points[:, 0], LEFT, WIDTH - RIGHT), Axis(points[:, 1], HEIGHT - BOTTOM, TOP, logarithmic)


def finite(points: Array) -> Array:
    return points[np.isfinite(points).all(axis=1)]


def thinned(points: Array) -> Array:
    """Runs of neighbours become their mean."""
    if len(points) <= MAX_POINTS:
        return points
    return np.array([run.mean(axis=0) for run in np.array_split(points, MAX_POINTS)])


def dots(x: Axis, y: Axis, points: Array, style: str) -> str:
    places = zip(x.place(points[:, 0]), y.place(points[:, 1]), strict=True)
    return f'<path class="{style}" d="{"".join(f"M{a:.1f} {b:.1f}h0" for a, b in places)}"/>'


def curves(title: str, series: Mapping[str, Array], may_be_logarithmic: bool = False, best: int | None = None) -> str:
    """Each series is rows of a step and a value. Nothing comes of series that are all empty. `best` is a step."""
    series = {name: thinned(kept) for name, points in series.items() if len(kept := finite(points))}
    if not series:
        return ""
    everything = np.concatenate(list(series.values()))
    logarithmic = may_be_logarithmic and 0 < everything[:, 1].min() * 100 < everything[:, 1].max()
    (x, y) = axes_for(everything, logarithmic)
    marks = ""
    if best is not None and x.low <= best <= x.high:
        line = f"M{x.place(np.array(best)):.1f} {TOP}V{HEIGHT - BOTTOM}"
        marks += f'<path class="best" d="{line}"><title>the best step, {best:,}</title></path>'
    for index, points in enumerate(series.values()):
        places = zip(x.place(points[:, 0]), y.place(points[:, 1]), strict=True)
        marks += f'<polyline class="c{index}" points="{" ".join(f"{a:.1f},{b:.1f}" for a, b in places)}"/>'
        marks += dots(x, y, points, f"c{index} dots") * (len(points) <= 20)
    return figure(title + " (log scale)" * bool(logarithmic), framed(x, y, marks, "step"), filter(None, series))


def scatter(title: str, points: Array, x_title: str) -> str:
    if not len(points := finite(points)):
        return ""
    x, y = axes_for(np.concatenate([points, points[:1] * [1, 0]]))  # Zero is always in view.
    return figure(title, framed(x, y, dots(x, y, points, "c0 dots faint"), x_title))


def stacked_bars(title: str, bars: Mapping[str, Mapping[str, float]]) -> str:
    longest = max(sum(parts.values()) for parts in bars.values()) or 1.0
    rows = ""
    for name, parts in bars.items():
        pieces = "".join(
            f'<i class="c{index}" style="width:{100 * seconds / longest:.2f}%"></i>'
            for index, seconds in enumerate(parts.values())
        )
        figures = " · ".join(f"{escape(part)} {seconds:,.2f}" for part, seconds in parts.items())
        rows += f'<div class="bar">{pieces}</div><small><b>{escape(name)}</b> {figures}</small>'
    return figure(title, f'<div class="bars">{rows}</div>', next(iter(bars.values())))


def heading(label: str) -> str:
    short = label if len(label) <= MAX_LABEL else f"{label[: MAX_LABEL - 1]}…"
    return f'<th title="{escape(label)}"><span>{escape(short)}</span></th>'


def matrix(title: str, labels: Sequence[str], counts: Array) -> str:
    """A cell's shade is its share of its row."""
    upright = " upright" * (max(map(len, labels)) * len(labels) > 40 and max(map(len, labels)) > 3)
    rows = f'<tr class="top{upright}"><td></td>{"".join(map(heading, labels))}</tr>'
    for label, row in zip(labels, counts, strict=True):
        cells = "".join(
            f'<td style="background:rgba(37,99,235,{shade:.2f})">{count or ""}</td>'
            for count, shade in zip(row, 0.6 * np.sqrt(row / max(row.sum(), 1)), strict=True)
        )
        rows += f"<tr>{heading(label)}{cells}</tr>"
    body = f'<table class="matrix">{rows}</table><small>Rows are true labels, and columns predicted ones.</small>'
    return figure(title, body, wide=len(labels) > 10 or int(counts.max()) * (len(labels) > 6) > 999)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], style: str = "list") -> str:
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table class="{style}"><tr>{"".join(f"<th>{escape(each)}</th>" for each in headings)}</tr>{body}</table>'
