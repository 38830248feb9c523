"""Reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dist_engine.imperative.dtypes import DTypeLike
from dist_engine.imperative.functions import conversion
from dist_engine_ops import reductions

if TYPE_CHECKING:
    from dist_engine.imperative.varbase import VarBase


def sum(x: VarBase, axis: conversion.Axes = None, dtype: DTypeLike = None, keepdim: bool = False) -> VarBase:
    x = conversion.as_tensor(x)
    axes = conversion.axes_of("sum", axis, x.ndim)
    if dtype is None:
        return reductions.reduce_sum(x, axes=axes, keepdim=keepdim)
    return reductions.reduce_sum(x.astype(dtype), axes=axes, keepdim=keepdim).astype(dtype)


def mean(x: VarBase, axis: conversion.Axes = None, keepdim: bool = False) -> VarBase:
    x = conversion.as_float(x)
    return reductions.reduce_mean(x, axes=conversion.axes_of("mean", axis, x.ndim), keepdim=keepdim)


def argmax(x: VarBase, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> VarBase:
    return reductions.argmax(conversion.as_tensor(x), axis=axis, keepdim=keepdim).astype(dtype)
