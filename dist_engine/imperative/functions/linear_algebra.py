"""Linear algebra on the matrices in the last two axes. `linalg` exports it, and some names are also methods."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from dist_engine.imperative.core import errors
from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.inplace import is_recorded
from dist_engine.imperative.core.tracer import tracer, tracer_mode
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion, reductions
from dist_engine.imperative.functions.arithmetic import where
from dist_engine.imperative.functions.conversion import as_float
from dist_engine.imperative.functions.creation import eye, ones_like, zeros
from dist_engine.imperative.functions.registry import method_only, public
from dist_engine.imperative.functions.shapes import stack
from dist_engine_ops.core.registry import Function
from dist_engine_ops.tensor import decompositions, linear_algebra
from dist_engine_ops.tensor.indexing import main_diagonal
from dist_engine_ops.tensor.products import swap_last_axes

transposed = cast(Callable[[VarBase], VarBase], swap_last_axes)

FIRST_OF_THREE = 9  # PaddlePaddle's default for the axis of `cross`.


def _matrix_function(function: Function) -> Function:
    """Its products have full precision under `auto_cast`, and errors name it even if they come from an operator."""
    name = function.__name__

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            with tracer_mode("bfloat16", False):
                return function(*arguments, **keywords)
        except errors.MISUSE as error:
            if str(error).startswith((f"{name}(", f"{name} at ")):
                raise
            subject = name if errors.user_line() in str(error) else f"{name} at {errors.user_line()}"
            raise errors.reworded(error, subject) from error

    return cast(Function, call)


def _square(x: Any) -> VarBase:
    matrix = as_float(x)
    linear_algebra.require_square(matrix.array)
    return matrix


def _system(x: Any, y: Any) -> tuple[VarBase, VarBase]:
    return conversion.promoted(as_float(x), as_float(y))


def _symmetric(x: Any, lower: bool) -> VarBase:
    """The symmetric matrix that one triangle describes. Both get a gradient, so updates keep it symmetric."""
    matrix = _square(x)
    values = matrix.detach()
    triangle = values if lower else transposed(values)
    return triangle.tril() + transposed(triangle.tril(-1)) + (matrix - values)


def _is_lower(triangle: str) -> bool:
    if triangle not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    return triangle == "L"


@method_only
@_matrix_function
def solve(x: VarBase, y: VarBase, left: bool = True) -> VarBase:
    """The `z` of `x @ z = y`, or of `z @ x = y`. `y` holds vectors if it has one axis, or the shape `x.shape[:-1]`."""
    x, y = _system(_square(x), y)
    if not left:
        if y.ndim < 2:
            raise ValueError("with left=False, y must have 2 dimensions or more")
        return transposed(linear_algebra.solve(transposed(x), transposed(y)))
    if y.ndim == 1 or y.shape == x.shape[:-1]:
        return linear_algebra.solve(x, y.unsqueeze(-1)).squeeze(-1)
    return linear_algebra.solve(x, y)


@_matrix_function
def triangular_solve(
    x: VarBase, y: VarBase, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> VarBase:
    """Only one triangle of `x` is read. `unitriangular` takes its diagonal for ones."""
    x, y = _system(_square(x), y)
    if unitriangular:
        x = where(eye(x.shape[-1], dtype=bool), 1, x)
    return linear_algebra.triangular_solve(transposed(x) if transpose else x, y, lower=bool(upper) == bool(transpose))


@method_only
@_matrix_function
def cholesky_solve(x: VarBase, y: VarBase, upper: bool = False) -> VarBase:
    """Solves for the right-hand side `x`, given the matrix's Cholesky factor `y`."""
    factor, x = _system(_square(y), x)
    lower = transposed(factor) if upper else factor
    halfway = linear_algebra.triangular_solve(lower, x, lower=True)
    return linear_algebra.triangular_solve(transposed(lower), halfway, lower=False)


@method_only
@_matrix_function
def lstsq(x: VarBase, y: VarBase, rcond: float | None = None, driver: str | None = None) -> tuple[VarBase, ...]:
    """The shortest least-squares solution, the residuals, the rank and the singular values.

    All come from the SVD. `driver` says which of the last three are left empty.
    """
    if driver not in (None, "gelsy", "gels", "gelsd", "gelss"):
        raise ValueError(f"driver must be 'gelsy', 'gels', 'gelsd' or 'gelss', not {driver!r}")
    x, y = _system(x, y)
    if min(x.ndim, y.ndim) < 2 or x.shape[-2] != y.shape[-2]:
        raise ValueError(f"x and y must be matrices with as many rows, not {x.shape} and {y.shape}")
    if rcond is None:
        rcond = (1e-15 if x.dtype == np.float64 else 1e-7) * max(x.shape[-2:])
    solution = linear_algebra.pseudo_inverse(x, rcond=float(rcond)) @ y
    has_residuals = driver not in (None, "gelsy") and x.shape[-2] > x.shape[-1]
    residuals = (x @ solution - y).square().sum(-2) if has_residuals else zeros([0], x.dtype)
    if driver == "gels":
        return solution, residuals, zeros([0], "int64"), zeros([0], x.dtype)
    values = decompositions.svdvals(x)
    rank = (values > rcond * values[..., :1]).sum(-1, "int32")
    return solution, residuals, rank, values if driver in ("gelsd", "gelss") else zeros([0], x.dtype)


@_matrix_function
def inv(x: VarBase) -> VarBase:
    return linear_algebra.inverse(as_float(x))


@public()
def inverse(x: VarBase) -> VarBase:
    return linear_algebra.inverse(as_float(x))


@method_only
@_matrix_function
def pinv(x: VarBase, rcond: float = 1e-15, hermitian: bool = False) -> VarBase:
    """Singular values up to `rcond` times the largest count as zero. `hermitian` reads only the lower triangle."""
    x = cast(VarBase, decompositions.symmetric_part(_symmetric(x, lower=True))) if hermitian else as_float(x)
    return linear_algebra.pseudo_inverse(x, rcond=float(rcond))


@_matrix_function
def det(x: VarBase) -> VarBase:
    return decompositions.determinant(as_float(x))


@method_only
@_matrix_function
def slogdet(x: VarBase) -> VarBase:
    """The determinant's sign and the logarithm of its absolute value, stacked on a new first axis."""
    logarithm, sign = linear_algebra.log_determinant.all_outputs(as_float(x))
    return stack([sign, logarithm])


@public()
@_matrix_function
def cholesky(x: VarBase, upper: bool = False) -> VarBase:
    """It reads the triangle that it returns."""
    factor = decompositions.cholesky(_symmetric(x, lower=not upper))
    return transposed(factor).clone() if upper else factor


@method_only
@_matrix_function
def qr(x: VarBase, mode: str = "reduced") -> Any:
    """Q and R, or in mode "r" only R."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    factors = decompositions.qr.all_outputs(as_float(x), complete=mode == "complete")
    return factors[1] if mode == "r" else factors


def svd(x: VarBase, full_matrices: bool = False) -> tuple[VarBase, ...]:
    """U, the singular values from the largest down, and the transpose of V."""
    return decompositions.svd.all_outputs(as_float(x), full_matrices=bool(full_matrices))


def svdvals(x: VarBase) -> VarBase:
    matrix = as_float(x)
    return decompositions.svd.all_outputs(matrix)[1] if _needs_vectors(matrix) else decompositions.svdvals(matrix)


def _needs_vectors(matrix: VarBase) -> bool:
    """The values' gradient is made of the vectors, and would otherwise factor the matrix again."""
    return is_recorded(matrix) and tracer.recorder is None


@_matrix_function
def eigh(x: VarBase, UPLO: str = "L") -> tuple[VarBase, ...]:
    """A symmetric matrix's eigenvalues from the smallest up, and its eigenvectors as columns."""
    return decompositions.eigh.all_outputs(_symmetric(x, _is_lower(UPLO)))


@public()
@_matrix_function
def eigvalsh(x: VarBase, UPLO: str = "L") -> VarBase:
    matrix = _symmetric(x, _is_lower(UPLO))
    return decompositions.eigh(matrix) if _needs_vectors(matrix) else decompositions.eigvalsh(matrix)


@method_only
@_matrix_function
def matrix_power(x: VarBase, n: int) -> VarBase:
    x = _square(x)
    n = operator.index(n)
    if n == 0:
        return x * 0 + eye(x.shape[-1], dtype=x.dtype)  # It has the batch's shape, and a gradient of zero.
    result = base = linear_algebra.inverse(x) if n < 0 else x.clone()
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def matrix_exp(x: VarBase) -> VarBase:
    return linear_algebra.matrix_exp(as_float(x))


@method_only
@_matrix_function
def multi_dot(x: Sequence[VarBase]) -> VarBase:
    """The product of matrices, from left to right. The first and the last may be vectors."""
    ranks = [factor.ndim for factor in x]
    if len(ranks) < 2 or {ranks[0], ranks[-1]} - {1, 2} or set(ranks[1:-1]) - {2}:
        raise ValueError(f"it takes two matrices or more, not the shapes {[factor.shape for factor in x]}")
    return functools.reduce(operator.matmul, x)


@_matrix_function
def matrix_rank(x: VarBase, tol: Any = None, hermitian: bool = False, atol: Any = None, rtol: Any = None) -> VarBase:
    """The number of singular values above both `atol`, or `tol`, and `rtol` times the largest."""
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("give either tol, or atol and rtol")
    x = _symmetric(x, lower=True) if hermitian else as_float(x)
    values = decompositions.svdvals(x)
    absolute = as_float(next((bound for bound in (tol, atol) if bound is not None), 0.0)).astype(x.dtype)
    if rtol is None:
        rtol = where(absolute > 0, 0, conversion.to_tensor(np.finfo(x.dtype).eps * max(x.shape[-2:]), x.dtype))
    relative = as_float(rtol).unsqueeze(-1) * values[..., :1]
    return (values > absolute.unsqueeze(-1).maximum(relative)).sum(-1, "int64")


@_matrix_function
def vector_norm(
    x: VarBase, p: float = 2.0, axis: conversion.Axes = None, keepdim: bool = False, *, dtype: DTypeLike = None
) -> VarBase:
    """All the elements on the listed axes count as one vector."""
    x = as_float(x if dtype is None else x.astype(dtype))
    axes = conversion.axes_of("vector_norm", axis, x.ndim)
    if len(axes) != 2:
        return reductions.norm(x, p, axes, keepdim)
    # `norm` takes two axes for a matrix, so it gets a third of length one.
    result = reductions.norm(x.unsqueeze(-1), p, (*axes, x.ndim), keepdim)
    return result.squeeze(-1) if keepdim else result


@_matrix_function
def matrix_norm(x: VarBase, p: float | str = "fro", axis: Sequence[int] = (-2, -1), keepdim: bool = False) -> VarBase:
    x = as_float(x)
    axes = tuple(conversion.axis_of("matrix_norm", each, x.ndim) for each in conversion.integers(axis))
    if len(axes) != 2 or axes[0] == axes[1]:
        raise ValueError(f"a matrix has two different axes, not {list(axes)}")
    if p in ("fro", 1, -1, math.inf, -math.inf):
        return reductions.norm(x, p, axes, keepdim)
    if p not in ("nuc", 2, -2):
        raise ValueError(f"p={p!r} is not supported; matrices take 'fro', 'nuc', 1, -1, 2, -2, inf and -inf")
    values = decompositions.svdvals(x.transpose([*(each for each in range(x.ndim) if each not in axes), *axes]))
    result: VarBase = values.sum(-1) if p == "nuc" else values.amax(-1) if p == 2 else values.amin(-1)
    return result.unsqueeze(sorted(axes)) if keepdim else result


@_matrix_function
def norm(
    x: VarBase,
    p: float | str | None = None,
    axis: conversion.Axes = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike = None,
) -> VarBase:
    """A matrix norm over two listed axes, or for "nuc". Otherwise a vector norm. `p` defaults to 2."""
    x = as_float(x if dtype is None else x.astype(dtype))
    if p == "nuc" or (axis is not None and len(conversion.integers(axis)) == 2):
        return matrix_norm(x, 2 if p is None else p, conversion.axes_of("norm", axis, x.ndim), keepdim)
    return reductions.norm(x, p, axis, keepdim)


@method_only
@_matrix_function
def cond(x: VarBase, p: float | str | None = None) -> VarBase:
    """The condition number in a matrix norm. Only for 2, the default, and -2 may the matrix be other than square."""
    if p is None or p in (2, -2):
        values = svdvals(x)
        return values.amin(-1) / values.amax(-1) if p == -2 else values.amax(-1) / values.amin(-1)
    return matrix_norm(x, p) * matrix_norm(inverse(x), p)


@public()
@_matrix_function
def dist(x: VarBase, y: VarBase, p: float = 2) -> VarBase:
    """The vector norm of the whole difference."""
    return reductions.norm(x - y, p)


@public()
@_matrix_function
def cross(x: VarBase, y: VarBase, axis: int | None = FIRST_OF_THREE) -> VarBase:
    """By default along the first axis of length 3."""
    if x.shape != y.shape or 3 not in x.shape:
        raise ValueError(f"x and y must have one shape with an axis of length 3, not {x.shape} and {y.shape}")
    if axis is None or axis == FIRST_OF_THREE:
        axis = x.shape.index(3)
        if x.shape.count(3) > 1:
            errors.warn_user(
                f"cross takes axis {axis} of {x.shape}, the first of length 3. Pass the axis that you mean."
            )
    if x.shape[conversion.axis_of("cross", axis, x.ndim)] != 3:
        raise ValueError(f"axis {axis} of {x.shape} must have length 3")
    return (x * y.roll(-1, axis) - x.roll(-1, axis) * y).roll(-1, axis)


@method_only
@_matrix_function
def cov(
    x: VarBase, rowvar: bool = True, ddof: bool = True, fweights: VarBase | None = None, aweights: VarBase | None = None
) -> VarBase:
    """Of the variables in the rows, or in the columns. The weights are the observations' counts and importances."""
    x = as_float(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"x must have 1 or 2 dimensions, not {x.shape}")
    x = x.unsqueeze(0) if x.ndim == 1 else x if rowvar else x.T
    importances = _weights("aweights", aweights, x)
    weights = _weights("fweights", fweights, x) * importances
    total = weights.sum()
    centred = x - (x * weights).sum(1, keepdim=True) / total
    freedom = total - ddof * (weights * importances).sum() / total
    return ((centred * weights) @ centred.T / freedom.clip(min=0)).squeeze()


def _weights(name: str, weights: VarBase | None, x: VarBase) -> VarBase:
    if weights is None:
        return ones_like(x.sum(0))
    values = (weights := as_float(weights)).array
    if weights.shape != x.shape[1:] or (values < 0).any() or not values.any():
        raise ValueError(f"{name} must be {x.shape[1]} numbers that are not negative, and not all zero")
    if name == "fweights" and (values % 1).any():
        raise ValueError("fweights must be whole numbers")
    return weights.astype(x.dtype)


@method_only
@_matrix_function
def corrcoef(x: VarBase, rowvar: bool = True) -> VarBase:
    covariance = cov(x, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    deviations = main_diagonal(covariance).sqrt()
    return (covariance / deviations.unsqueeze(1) / deviations).clip(-1, 1)
