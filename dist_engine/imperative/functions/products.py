"""Matrix products."""

from typing import Any

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import products


@public(operators=["__matmul__"], reflected="__rmatmul__")
def matmul(x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False) -> VarBase:
    """A vector on the left is a row and on the right a column; the result loses that axis."""
    x, y = conversion.promoted(conversion.as_tensor(x), conversion.as_tensor(y))
    if not x.ndim or not y.ndim:
        raise ValueError(f"matmul at {user_line()} needs a dimension in each input, not {x.shape} and {y.shape}")
    left: Any = x[None] if x.ndim == 1 else products.swap_last_axes(x) if transpose_x else x
    right = y[:, None] if y.ndim == 1 else products.swap_last_axes(y) if transpose_y else y
    result: VarBase = products.matmul(left, right)
    if x.ndim > 1 and y.ndim > 1:
        return result
    return result[..., 0 if x.ndim == 1 else slice(None), 0 if y.ndim == 1 else slice(None)]


def _require_ranks(name: str, x: VarBase, y: VarBase, ranks: tuple[int, ...], shared_axes: int) -> None:
    if x.ndim not in ranks or x.ndim != y.ndim or x.shape[:shared_axes] != y.shape[:shared_axes]:
        raise ValueError(
            f"{name} at {user_line()}: shapes {x.shape} and {y.shape} do not fit. Both need "
            f"{' or '.join(map(str, ranks))} dimensions, which do not broadcast; matmul is more general."
        )


@public()
def bmm(x: VarBase, y: VarBase) -> VarBase:
    _require_ranks("bmm", x, y, (3,), shared_axes=1)
    return matmul(x, y)


@public()
def dot(x: VarBase, y: VarBase) -> VarBase:
    """Of two vectors, or of two matrices row by row."""
    _require_ranks("dot", x, y, (1, 2), shared_axes=2)
    terms = x * y
    return terms.sum(-1, terms.dtype)


@public()
def outer(x: VarBase, y: VarBase) -> VarBase:
    return x.flatten().unsqueeze(1) * y.flatten()
