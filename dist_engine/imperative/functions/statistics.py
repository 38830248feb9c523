"""Quantiles and counts."""

from typing import Any

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion, shapes
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.creation import ones_like
from dist_engine.imperative.functions.ordering import TopK
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import segments

INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


class _Ranking:
    """The elements of `x` in sorted order, over some of its axes."""

    def __init__(self, name: str, x: VarBase, axis: conversion.Axes, keepdim: bool) -> None:
        axes = sorted(set(conversion.axes_of(name, axis, x.ndim)))
        self.kept_axes = axes if keepdim else []
        self.rows = x.moveaxis(axes, range(-len(axes), 0)).flatten(x.ndim - len(axes)) if axes else x.flatten()
        if not self.rows.shape[-1]:
            self.rows = self.rows.mean(-1, keepdim=True)  # NaN.
        self.order = self.rows.argsort()
        # As a tensor, so that a program can round a part of the batch size.
        self.last = shapes.shape(self.rows)[-1] - 1

    def at(self, rank: VarBase) -> TopK:
        """A row that holds NaN, which is sorted last, gives that."""
        positions = self.order.index_select(rank.astype("int64").flatten(), -1)
        ends = self.order[..., -1:]
        positions = where(self.rows.take_along_axis(ends, -1).isnan(), ends, positions)
        found = (self.rows.take_along_axis(positions, -1), positions)
        return TopK(*(each.squeeze(-1).unsqueeze(self.kept_axes) for each in found))


@public()
def median(x: VarBase, axis: int | None = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """Of an even count, the mean of the middle two, or the lower one. "min" with an axis also gives its indices."""
    if mode not in ("avg", "min"):
        raise ValueError(f"median at {user_line()}: mode is 'avg' or 'min', not {mode!r}")
    ranking = _Ranking("median", conversion.as_float(x) if mode == "avg" else x, axis, keepdim)
    lower = ranking.at(ranking.last // 2)
    if mode == "min":
        return lower.values if axis is None else lower
    return lower.values / 2 + ranking.at((ranking.last + 1) // 2).values / 2


@public()
def quantile(
    x: VarBase, q: Any, axis: conversion.Axes = None, keepdim: bool = False, interpolation: str = "linear"
) -> VarBase:
    """Several quantiles are stacked along a new first axis."""
    shares = conversion.to_tensor(q, "float64").flatten().tolist()
    if not shares or not all(0 <= share <= 1 for share in shares) or interpolation not in INTERPOLATIONS:
        raise ValueError(f"quantile at {user_line()}: q must be from 0 to 1, and interpolation one of {INTERPOLATIONS}")
    ranking = _Ranking("quantile", conversion.as_float(x), axis, keepdim)
    results = [_interpolated(ranking, ranking.last.astype("float64") * share, interpolation) for share in shares]
    return shapes.stack(results) if len(results) > 1 else results[0]


def _interpolated(ranking: _Ranking, rank: VarBase, interpolation: str) -> VarBase:
    if rounding := {"lower": rank.floor, "higher": rank.ceil, "nearest": rank.round}.get(interpolation):
        return ranking.at(rounding()).values
    below, above = ranking.at(rank.floor()).values, ranking.at(rank.ceil()).values
    weight = rank.frac().astype(below.dtype) if interpolation == "linear" else 0.5
    return where(rank.frac() == 0, below, below.lerp(above, weight))  # An infinite one has no difference.


@public()
def bincount(x: VarBase, weights: VarBase | None = None, minlength: int = 0) -> VarBase:
    """For each number from 0 to the largest in `x`, how often it occurs, or the sum of its weights."""
    if weights is None:
        weights = ones_like(x, "int64")
    elif weights.dtype != "float32" and weights.dtype.kind != "c":
        weights = weights.astype("float64")
    if x.dtype.kind not in "iu" or x.ndim != 1 or weights.shape != x.shape or minlength < 0:
        raise ValueError(
            f"bincount at {user_line()} needs a vector of integers, weights of its shape and a minlength of 0 or more"
        )
    if minlength:
        x = shapes.concat([x, x.new_full([1], minlength - 1, dtype="int64")])
        weights = shapes.concat([weights, weights.new_zeros([1])])
    return segments.segment_sum(weights, x)


@public()
def histogram(
    input: VarBase,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: VarBase | None = None,
    density: bool = False,
) -> VarBase:
    """Equal bins from `min` to `max`, both included. If those are equal, over the range of the input."""
    if bins < 1 or min > max or (weight is not None and weight.shape != input.shape):
        raise ValueError(f"histogram at {user_line()} needs a bin, min <= max, and weights of the input's shape")
    x = input.detach().flatten()
    x = x if x.dtype.kind in "fc" else x.astype("float64")
    low, high = (x.min(), x.max()) if min == max and x.size else (x.new_full([], min), x.new_full([], max))
    margin = (low == high).astype(x.dtype)
    low, high = low - margin, high + margin
    is_inside = (x >= low) & (x <= high)
    places = where(is_inside, (x - low) * bins / (high - low), 0).astype("int64").clip(max=bins - 1)
    weights = is_inside.astype("int64") if weight is None else where(is_inside, weight.flatten().astype("float32"), 0)
    totals = segments.segment_sum(weights, places, count=bins)
    return (totals / totals.sum() * bins / (high - low)).astype("float32") if density else totals
