"""Products and distances that are composed from `matmul`."""

import math
from typing import Any

from dist_engine.imperative.core.dtypes import common_dtype
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions.conversion import as_float, axis_of, integers
from dist_engine.imperative.functions.creation import ones_like
from dist_engine.imperative.functions.products import matmul
from dist_engine.imperative.functions.registry import public
from dist_engine.imperative.functions.shapes import concat
from dist_engine_ops.tensor.elementwise import less_equal, sqrt, where
from dist_engine_ops.tensor.fusion import fused
from dist_engine_ops.tensor.shapes import reshape

# For each of `cdist`'s modes, the number of points above which it takes a matrix product.
PRODUCT_ABOVE = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": -1,
    "donot_use_mm_for_euclid_dist": math.inf,
}


@public()
def mm(input: VarBase, mat2: VarBase) -> VarBase:
    return matmul(input, mat2)


@public()
def mv(x: VarBase, vec: VarBase) -> VarBase:
    if (x.ndim, vec.ndim) != (2, 1):
        raise ValueError(f"mv at {user_line()} takes a matrix and a vector, not shapes {x.shape} and {vec.shape}")
    return matmul(x, vec)


@public(in_place=True)
def addmm(input: VarBase, x: VarBase, y: VarBase, beta: float = 1.0, alpha: float = 1.0) -> VarBase:
    product = matmul(x, y)
    return beta * input.expand_as(product) + alpha * product


@public()
def inner(x: VarBase, y: VarBase) -> VarBase:
    return tensordot(x, y, [-1]) if x.ndim and y.ndim else x * y


@public()
def tensordot(x: VarBase, y: VarBase, axes: Any = 2) -> VarBase:
    """`axes` is a count, one list for both tensors, or a list for each. A shorter list goes on as the longer does."""
    axes = axes.tolist() if isinstance(axes, VarBase) else axes
    if not isinstance(axes, list | tuple):
        if not 0 <= axes <= min(x.ndim, y.ndim):
            raise ValueError(f"tensordot at {user_line()}: shapes {x.shape} and {y.shape} have no {axes} axes to share")
        axes = [range(-axes, 0), range(axes)]
    elif not axes or isinstance(axes[0], int):
        axes = [axes]
    of_x, of_y = integers(axes[0]), integers(axes[1] if len(axes) > 1 else [])
    of_x, of_y = of_x + of_y[len(of_x) :], of_y + of_x[len(of_y) :]
    count = len(of_x)
    x = x.moveaxis([axis_of("tensordot", axis, x.ndim) for axis in of_x], range(-count, 0))
    y = y.moveaxis([axis_of("tensordot", axis, y.ndim) for axis in of_y], range(count))
    rows, columns = x.shape[: x.ndim - count], y.shape[count:]
    for at, lengths in enumerate(zip(x.shape[len(rows) :], y.shape, strict=False)):
        if lengths[0] != lengths[1] and 1 not in lengths:
            raise ValueError(f"tensordot at {user_line()}: axes of lengths {lengths} cannot be contracted")
        if lengths[0] != lengths[1]:  # A length of 1 broadcasts.
            x, y = x.sum(len(rows) + at, x.dtype, keepdim=True), y.sum(at, y.dtype, keepdim=True)
    depth = math.prod(y.shape[:count])
    product = matmul(reshape(x, shape=(math.prod(rows), depth)), reshape(y, shape=(depth, math.prod(columns))))
    return reshape(product, shape=(*rows, *columns))


@public()
def kron(x: VarBase, y: VarBase) -> VarBase:
    rank = max(x.ndim, y.ndim)
    x, y = (each.unsqueeze([0] * (rank - each.ndim)) for each in (x, y))
    blocks = x.unsqueeze(range(1, 2 * rank, 2)) * y.unsqueeze(range(0, 2 * rank, 2))
    return reshape(blocks, shape=tuple(map(math.prod, zip(x.shape, y.shape, strict=True))))


@public()
def cdist(x: VarBase, y: VarBase, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> VarBase:
    """The distance from each row of `x` to each row of `y`. Leading axes broadcast."""
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(f"cdist at {user_line()} needs matrices with rows of one length, not {x.shape} and {y.shape}")
    if p < 0 or compute_mode not in PRODUCT_ABOVE:
        raise ValueError(f"cdist at {user_line()}: p must be 0 or more, and compute_mode one of {list(PRODUCT_ABOVE)}")
    is_large = max(x.shape[-2], y.shape[-2]) > PRODUCT_ABOVE[compute_mode]
    if tracer.recorder is not None:  # A program has one way for all sizes. This one loses no digits.
        is_large = compute_mode == "use_mm_for_euclid_dist"
    if p != 2 or not is_large:
        return (x.unsqueeze(-2) - y.unsqueeze(-3)).norm(p, -1)
    dtype = common_dtype(as_float(x).dtype, as_float(y).dtype)
    x, y = x.astype("float64"), y.astype("float64")  # In float32, near points would lose half of their digits.
    # With two more columns, the product is the whole of x.x - 2 x.y + y.y.
    x_squares, y_squares = (each.square().sum(-1, keepdim=True) for each in (x, y))
    left, right = (
        concat([-2 * x, x_squares, ones_like(x_squares)], -1),
        concat([y, ones_like(y_squares), y_squares], -1),
    )
    distances: VarBase = _root(matmul(left, right, transpose_y=True))
    return distances.astype(dtype)


@fused
def _root(squares: Any) -> Any:
    is_zero = less_equal(squares, 0)  # The root has no slope there.
    return where(is_zero, 0, sqrt(where(is_zero, 1, squares)))
