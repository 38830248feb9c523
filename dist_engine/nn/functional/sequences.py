"""Functions of ids and of ragged sequences."""

import operator
from typing import TypeVar, cast

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.functions.creation import arange
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.nn import embedding as embedding_ops
from dist_engine_ops.nn import sequences

__all__ = ["embedding", "one_hot", "sequence_mask", "sequence_pool"]

Ids = TypeVar("Ids", bound=VarBase | LoDTensor)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx must be from {-rows} to {rows - 1}, not {padding_idx}")
    return None if padding_idx is None else operator.index(padding_idx) % rows


def embedding(x: Ids, weight: VarBase, padding_idx: int | None = None, *, sparse: bool = False) -> Ids:
    """The rows of `weight` at the ids in `x`. If `sparse`, the gradient of `weight` is SelectedRows."""
    ids = x.values if isinstance(x, LoDTensor) else as_tensor(x)
    padding_index = padding_row(padding_idx, len(weight))
    rows = embedding_ops.embedding(weight, ids, padding_index=padding_index, sparse=bool(sparse))
    return cast(Ids, LoDTensor(rows, x.offsets) if isinstance(x, LoDTensor) else rows)


def one_hot(x: VarBase, num_classes: int = -1) -> VarBase:
    return embedding_ops.one_hot(as_tensor(x), classes=operator.index(num_classes))


def sequence_mask(x: VarBase, maxlen: int | VarBase | None = None, dtype: DTypeLike = "int64") -> VarBase:
    """For each length in `x`, that many ones and then zeros, up to `maxlen` or else the largest length."""
    x = as_tensor(x)
    if maxlen is None or maxlen < 0:
        maxlen = max(int(x.max()), 0) if x.size else 0
    return (arange(operator.index(maxlen)) < x.unsqueeze(-1)).astype(dtype)


def sequence_pool(input: LoDTensor, pool_type: str, *, pad_value: float = 0.0) -> VarBase:
    """One row for each sequence: its "sum", "average", "sqrt", "max", "first" or "last", or `pad_value` if empty."""
    if not isinstance(input, LoDTensor):
        raise TypeError(f"sequence_pool takes a LoDTensor, not {type(input).__name__}")
    return sequences.sequence_pool(input.values, input.offsets, pool_type=pool_type.lower(), pad_value=float(pad_value))
