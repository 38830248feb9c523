"""Reductions."""

import math
from collections.abc import Callable
from typing import Any

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import public, public_as
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.tensor import reductions, scans


def _over_axes(name: str, op: Operator, convert: Callable[[Any], VarBase], **options: Any) -> Callable[..., VarBase]:
    def function(x: VarBase, axis: conversion.Axes = None, keepdim: bool = False) -> VarBase:
        x = convert(x)
        return op(x, axes=conversion.axes_of(name, axis, x.ndim), keepdim=keepdim)

    return public_as(name, function, **options)


mean = _over_axes("mean", reductions.reduce_mean, conversion.as_float)
logsumexp = _over_axes("logsumexp", reductions.logsumexp, conversion.as_float)
amax = _over_axes("amax", reductions.reduce_max, conversion.as_tensor)
amin = _over_axes("amin", reductions.reduce_min, conversion.as_tensor)
all = _over_axes("all", reductions.reduce_all, conversion.as_tensor)
any = _over_axes("any", reductions.reduce_any, conversion.as_tensor)


def _extreme(name: str, op: Operator) -> Callable[..., VarBase]:
    def function(x: VarBase, axis: conversion.Axes = None, keepdim: bool = False) -> VarBase:
        x = conversion.as_tensor(x)
        values: VarBase = op(x, axes=conversion.axes_of(name, axis, x.ndim), keepdim=keepdim)
        if isinstance(axis, int):
            values.__pair__ = name, user_line()
        return values

    return public_as(name, function)


max = _extreme("max", reductions.reduce_max)
min = _extreme("min", reductions.reduce_min)


@public()
def sum(x: VarBase, axis: conversion.Axes = None, dtype: DTypeLike = None, keepdim: bool = False) -> VarBase:
    x = conversion.as_tensor(x)
    axes = conversion.axes_of("sum", axis, x.ndim)
    if dtype is None:
        return reductions.reduce_sum(x, axes=axes, keepdim=keepdim)
    return reductions.reduce_sum(x.astype(dtype), axes=axes, keepdim=keepdim).astype(dtype)


@public()
def prod(x: VarBase, axis: conversion.Axes = None, keepdim: bool = False, dtype: DTypeLike = None) -> VarBase:
    x = conversion.as_tensor(x) if dtype is None else conversion.as_tensor(x).astype(dtype)
    axes = conversion.axes_of("prod", axis, x.ndim)
    for each in sorted(set(axes), reverse=True):
        x = reductions.reduce_prod(x, axis=each, keepdim=keepdim)
    return x if axes else x.clone()


@public()
def var(
    x: VarBase,
    axis: conversion.Axes = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float = 1,
) -> VarBase:
    """The divisor is the count less `correction`, which `unbiased=False` sets to 0."""
    if unbiased is not None and correction != 1:
        raise ValueError(f"var at {user_line()} takes `unbiased` or `correction`, not both")
    x = conversion.as_float(x)
    correction = float(correction if unbiased is None else unbiased)
    return reductions.variance(x, axes=conversion.axes_of("var", axis, x.ndim), correction=correction, keepdim=keepdim)


@public()
def std(x: VarBase, axis: conversion.Axes = None, unbiased: bool = True, keepdim: bool = False) -> VarBase:
    x = conversion.as_float(x)
    axes = conversion.axes_of("std", axis, x.ndim)
    correction = float(1 if unbiased is None else unbiased)
    return reductions.standard_deviation(x, axes=axes, correction=correction, keepdim=keepdim)


@public(in_place=True)
def cumsum(x: VarBase, axis: int | None = None, dtype: DTypeLike = None) -> VarBase:
    """With no axis, of the flattened tensor."""
    x = conversion.as_tensor(x) if dtype is None else conversion.as_tensor(x).astype(dtype)
    if axis is None:
        x = x.flatten()
        axis = 0
    result = scans.cumsum(x, axis=conversion.axis_of("cumsum", axis, x.ndim)) if x.ndim else x.clone()
    return result if dtype is None else result.astype(dtype)


@public(in_place=True)
def cumprod(x: VarBase, dim: int | None = None, *, dtype: DTypeLike = None) -> VarBase:
    """With no axis, of the flattened tensor."""
    x = conversion.as_tensor(x) if dtype is None else conversion.as_tensor(x).astype(dtype)
    if dim is None:
        x = x.flatten()
        dim = 0
    axis = conversion.axis_of("cumprod", dim, x.ndim or 1)
    if not x.ndim:
        return x.clone()
    if tracer.recorder is not None or x.dtype.kind not in "fc":  # ONNX has no running product.
        return x.multiply(scans.products_before(x, axis)).astype(x.dtype)
    return scans.cumprod(x, axis=axis)


@public()
def count_nonzero(x: VarBase, axis: conversion.Axes = None, keepdim: bool = False) -> VarBase:
    return sum(x != 0, axis, keepdim=keepdim)


@public()
def nansum(x: VarBase, axis: conversion.Axes = None, dtype: DTypeLike = None, keepdim: bool = False) -> VarBase:
    return sum(x.masked_fill(x.isnan(), 0), axis, dtype, keepdim)


@public()
def nanmean(x: VarBase, axis: conversion.Axes = None, keepdim: bool = False) -> VarBase:
    return nansum(x, axis, keepdim=keepdim) / sum(~x.isnan(), axis, keepdim=keepdim)


@public()
def norm(x: VarBase, p: float | str | None = None, axis: conversion.Axes = None, keepdim: bool = False) -> VarBase:
    """A matrix norm over two listed axes, otherwise a vector norm. `p` defaults to 2."""
    x = x.abs() if (x := conversion.as_float(x)).is_complex() else x
    axes = conversion.axes_of("norm", axis, x.ndim)
    of_matrix = axis is not None and len(conversion.integers(axis)) == 2
    p = 2 if p is None else p
    if p == "fro":
        return _vector_norm(x, 2, axes, keepdim)
    if isinstance(p, str) or (of_matrix and abs(p) not in (1, math.inf)):
        raise ValueError(f"norm at {user_line()}: p={p!r} is not supported; matrices take 'fro', 1, -1, inf and -inf")
    if of_matrix:
        sums = sum(x.abs(), axes[0 if abs(p) == 1 else 1], keepdim=True)
        return _vector_norm(sums, math.copysign(math.inf, p), axes, keepdim)
    return _vector_norm(x, p, axes, keepdim)


def _vector_norm(x: VarBase, order: float, axes: conversion.Axes, keepdim: bool) -> VarBase:
    if math.isinf(order):
        return (amax if order > 0 else amin)(x.abs(), axes, keepdim)
    if order == 0:
        return sum(x != 0, axes, x.dtype, keepdim)
    return reductions.vector_norm(x, order=float(order), axes=axes, keepdim=keepdim)
