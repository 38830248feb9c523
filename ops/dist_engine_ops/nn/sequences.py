"""Operators on sequences of different lengths."""

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, dense, require_one_float_dtype, require_shape
from dist_engine_ops.core.gpu import on_host
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import where
from dist_engine_ops.tensor.indexing import get_item

POOL_TYPES = ("sum", "average", "sqrt", "max", "first", "last")
LENGTH_POWERS = {"sum": 0, "average": 1, "sqrt": 0.5}


def require_offsets(offsets: Array, rows: int) -> None:
    if offsets.dtype.kind not in "iu":
        raise TypeError(f"offsets must be integers, not {offsets.dtype}")
    if offsets.ndim != 1 or not offsets.size or offsets[0] or offsets[-1] != rows or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"offsets must be a list that runs from 0 to {rows}, the number of rows, and never falls")


@operator(extras=["owners", "shares"])
@on_host
def sequence_pool(x: Array, offsets: Array, *, pool_type: str, pad_value: float) -> tuple[Array, Array, Array]:
    """Reduce rows `offsets[i]` to `offsets[i + 1]` to one. A row's share is its weight in its owner's result."""
    offsets = offsets.astype(np.int64, copy=False)
    lengths = np.diff(offsets)
    column = (-1, *(1,) * (x.ndim - 1))
    filled = lengths > 0
    owners = np.arange(len(lengths)).repeat(lengths)
    starts = offsets[:-1][filled]
    numbers = np.arange(len(x)).reshape(column)
    output = np.full((len(lengths), *x.shape[1:]), pad_value, x.dtype)
    if pool_type in LENGTH_POWERS:
        shares = (1 / lengths[owners] ** LENGTH_POWERS[pool_type]).astype(x.dtype).reshape(column)
        output[filled] = np.add.reduceat(x, starts) * shares[starts]
        return output, owners, shares
    if pool_type == "max":
        output[filled] = np.maximum.reduceat(x, starts)
        picks = np.minimum.reduceat(np.where((x == output[owners]) | np.isnan(x), numbers, len(x)), starts)
    else:
        picks = (starts if pool_type == "first" else offsets[1:][filled] - 1).reshape(column)
        output[filled] = x[picks.reshape(-1)]
    return output, owners, numbers == picks.repeat(lengths[filled], axis=0)


@sequence_pool.fast
def sequence_pool_fast(x: Array, offsets: Array, *, pool_type: str, pad_value: float) -> Array:
    if pool_type != "max":
        return NotImplemented
    offsets, rows = dense(offsets.astype(np.int64, copy=False)), dense(x).reshape(len(x), -1)
    output, chosen = np.full((len(offsets) - 1, rows.shape[1]), pad_value, x.dtype), np.zeros(rows.shape, bool)
    threads.by_rows(loops.sequences.pool_maxima, (offsets[:-1], offsets[1:], output), rows, chosen, work=x.size)
    owners = np.arange(len(output)).repeat(np.diff(offsets))
    return output.reshape(-1, *x.shape[1:]), owners, chosen.reshape(x.shape)


@sequence_pool.check
def check_sequence_pool(x: Array, offsets: Array, *, pool_type: str, pad_value: float) -> None:
    require_one_float_dtype(x)
    require_offsets(offsets, len(x))
    if pool_type not in POOL_TYPES:
        raise ValueError(f"pool_type must be one of {', '.join(POOL_TYPES)}, not {pool_type!r}")


@sequence_pool.gradient
def sequence_pool_gradient(grad: Array, owners: Array, shares: Array, pool_type: str) -> Array:
    rows = get_item(grad, owners, pattern=("array",))
    return rows * shares if pool_type in LENGTH_POWERS else where(shares, rows, 0)


@operator(differentiable=False)
def length_mask(x: Array, lengths: Array) -> Array:
    """For padded sequences [batch, time, features], whether each step [batch, time, 1] is part of its sequence."""
    require_shape("sequence_length", lengths, x.shape[:1])
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"sequence_length must be integers, not {lengths.dtype}")
    if ((lengths < 0) | (lengths > x.shape[1])).any():
        raise ValueError(f"each sequence_length must be from 0 to {x.shape[1]}")
    return np.arange(x.shape[1])[:, None] < lengths[:, None, None]


@operator(differentiable=False)
def positions(x: Array) -> Array:
    """The number of each step of [batch, time, ...]."""
    return np.arange(x.shape[1])
