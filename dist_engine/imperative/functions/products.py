"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dist_engine.imperative.functions import conversion
from dist_engine_ops import products

if TYPE_CHECKING:
    from dist_engine.imperative.varbase import VarBase


def matmul(x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False) -> VarBase:
    """A vector on the left is a row and on the right a column; the result loses that axis."""
    x, y = conversion.promoted(conversion.as_tensor(x), conversion.as_tensor(y))
    if not x.ndim or not y.ndim:
        raise ValueError(f"matmul needs a dimension in each input, and got shapes {x.shape} and {y.shape}")
    left: Any = x[None] if x.ndim == 1 else products.swap_last_axes(x) if transpose_x else x
    right = y[:, None] if y.ndim == 1 else products.swap_last_axes(y) if transpose_y else y
    result: VarBase = products.matmul(left, right)
    if x.ndim > 1 and y.ndim > 1:
        return result
    return result[..., 0 if x.ndim == 1 else slice(None), 0 if y.ndim == 1 else slice(None)]
