"""Indexing by arrays as a lookup of rows in a table [outer, length, inner], which one loop does for every form."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, dense, is_channels_last
from dist_engine_ops.tensor.layouts import contiguous, copy_into, made_like

WHOLE = (None, None, None)


class Lookup(NamedTuple):
    """The table's axes from `start` to `stop` are indexed. The values have the shape of what that picks."""

    rows: Array  # [outer or 1, count, inner or 1], and within bounds.
    start: int
    stop: int
    shape: Shape
    is_vector: bool = False  # One vector indexes one axis, so the other axes may lie in any order.

    def views(self, values: Array, table: Array) -> list[Array]:
        """Both with three axes. One that is written must come from `made_like`, or its view could be a copy."""
        start, stop = self.start, self.stop
        if self.is_vector and is_channels_last(table):
            order = [0, *range(2, table.ndim), 1]
            values, table = values.transpose(order), table.transpose(order)
            start, stop = order.index(start), order.index(start) + 1
        outer, inner = math.prod(table.shape[:start]), math.prod(table.shape[stop:])
        return [contiguous(each).reshape(outer, -1, inner) for each in (values, table)]

    def made_like(self, model: Array, shape: Shape, make: Any = np.empty) -> Array:
        """Values for a table, or a table for values, that `views` need not copy."""
        return made_like([model], shape, make) if self.is_vector else make(shape, model.dtype)

    def move(self, action: int, values: Array, table: Array) -> None:
        """The action is one of those in `loops/lookups.py`."""
        divided = self.views(values, table)
        if len(self.rows) > 1:
            threads.by_rows(loops.lookups.move, [*divided, self.rows], action)
        else:
            threads.by_rows(loops.lookups.move, divided, self.rows, action)

    def take(self, table: Array) -> Array:
        values = self.made_like(table, self.shape)
        if self.rows.size == self.rows.shape[1]:  # NumPy is about as fast here, and takes any dtype.
            result, source = self.views(values, table)
            source.take(self.rows.ravel(), 1, result, "clip")
        else:
            self.move(loops.lookups.TAKE, values, table)
        return values

    def is_worth_taking(self, table: Array) -> bool:
        """A table that is not dense would be copied, which a few of its elements do not repay."""
        return table.flags.carray or table.size <= 4 * math.prod(self.shape)

    def take_out(self, table: Array) -> tuple[Array, Array]:
        """The table with zeros at the index, and what stood there. Of repeated positions, only the last gets it."""
        rest = self.copy_of(table)
        values = self.made_like(rest, self.shape)
        self.move(loops.lookups.TAKE_OUT, values, rest)
        return rest, values

    def added_to_zeros(self, values: Array, shape: Shape) -> Array:
        """It adds in the order of `np.add.at`."""
        table = self.made_like(values, shape, np.zeros)
        self.move(loops.lookups.ADD, values, table)
        return table

    def copy_of(self, table: Array) -> Array:
        return copy_into(self.made_like(table, table.shape), table)


def within(index: Array, length: int) -> Array | None:
    """The index as int64 from 0 to `length`. None if it is out of bounds, or not of signed integers."""
    if type(index) is not np.ndarray or index.dtype.kind != "i" or not index.size or not index.ndim:
        return None
    index = dense(index.astype(np.int64, copy=False))
    if index.view(np.uint64).max() < length:
        return index
    return index % length if -length <= index.min() and index.max() < length else None


def by_pattern(shape: Shape, pattern: tuple[Any, ...], arrays: Sequence[Array]) -> Lookup | None:
    """For one mask, or integer arrays on adjacent axes, among whole slices. NumPy does the rest, and finds errors."""
    if not arrays or any(type(array) is not np.ndarray for array in arrays) or 0 in shape:
        return None
    first = pattern.index("array")
    before, beyond = pattern[:first], pattern[first + len(arrays) :]
    is_mask = len(arrays) == 1 and arrays[0].dtype == bool
    span = arrays[0].ndim if is_mask else len(arrays)
    others = [item for item in (*before, *beyond) if item != "..."]
    if pattern[first : first + len(arrays)] != ("array",) * len(arrays) or pattern.count("...") > 1:
        return None
    if any(item != WHOLE for item in others) or not 0 < span <= len(shape) - len(others):
        return None
    start = len(shape) - span - len(beyond) if "..." in before else first
    lengths = shape[start : start + span]
    rows = mask_rows(arrays[0], lengths) if is_mask else flat_rows(arrays, lengths)
    if rows is None or not rows.size:
        return None
    picked = (*shape[:start], *rows.shape, *shape[start + span :])
    return Lookup(dense(rows).reshape(1, -1, 1), start, start + span, picked, span == rows.ndim == 1)


def mask_rows(mask: Array, lengths: Shape) -> Array | None:
    return np.flatnonzero(mask) if mask.shape == lengths else None


def flat_rows(arrays: Sequence[Array], lengths: Shape) -> Array | None:
    rows = None
    for array, length in zip(arrays, lengths, strict=True):
        if (index := within(array, length)) is None:
            return None
        try:
            rows = index if rows is None else rows * length + index
        except ValueError:  # They do not broadcast.
            return None
    return rows


def along(shape: Shape, indices: Array, axis: int, broadcast: bool) -> Lookup | None:
    """For `take_along_axis`, if the indices cover the other axes, or broadcast to them where they may."""
    picked = (*shape[:axis], *indices.shape[axis : axis + 1], *shape[axis + 1 :])
    if indices.ndim != len(shape) or 0 in shape or (index := within(indices, shape[axis])) is None:
        return None
    if index.shape != picked:
        if not broadcast or any(length not in (1, whole) for length, whole in zip(index.shape, picked, strict=True)):
            return None
        beyond = picked[axis + 1 :] if math.prod(index.shape[axis + 1 :]) > 1 else index.shape[axis + 1 :]
        index = contiguous(np.broadcast_to(index, (*picked[: axis + 1], *beyond)))
    return Lookup(index.reshape(math.prod(shape[:axis]), picked[axis], -1), axis, axis + 1, picked)
