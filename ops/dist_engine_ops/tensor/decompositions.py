"""Factorisations of the matrices in the last two axes, and the determinant, whose gradient may need one.

Those of symmetric matrices take the symmetric part of their input, so their gradients are symmetric.
"""

import math

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import equal, where
from dist_engine_ops.tensor.elimination import suits_elimination
from dist_engine_ops.tensor.linear_algebra import (
    inverse,
    log_determinant,
    on_finite_matrices,
    require_square,
    triangular_solve,
)
from dist_engine_ops.tensor.products import swap_last_axes as transposed
from dist_engine_ops.tensor.reductions import reduce_all, reduce_prod_gradient
from dist_engine_ops.tensor.shapes import concat, triangle
from dist_engine_ops.tensor.unary import absolute


def symmetric_part(x: Array) -> Array:
    require_square(x)
    return x / 2 + transposed(x) / 2


def diagonal_mask(x: Array) -> Array:
    return np.eye(x.shape[-1], dtype=bool)


def unused_columns(grad: Array) -> Array:
    """A row that is true for each column on which nothing depends."""
    return reduce_all(equal(grad, 0), axes=(grad.ndim - 2,), keepdim=True)


def gaps_between(values: Array, unused: Array) -> Array:
    """`values[j] - values[i]`, to divide by. A repeated value's vectors have no slope, which matters only if used."""
    gaps = values[..., None, :] - values[..., :, None]
    return where((equal(gaps, 0) & unused & transposed(unused)) | diagonal_mask(gaps), math.inf, gaps)


def determined_columns(grad: Array, count: int) -> Array:
    """The gradient of the first `count` columns. The rest of a full basis is an arbitrary choice, with no slope."""
    if grad.shape[-1] > count and (absolute(grad[..., count:]) > 0).any():
        raise NotImplementedError(f"only the first {count} vectors of the full basis have a gradient")
    return grad[..., :count]


@operator()
@on_finite_matrices
def cholesky(x: Array) -> Array:
    """The lower factor."""
    return np.linalg.cholesky(symmetric_part(x))


@cholesky.gradient
def cholesky_gradient(grad: Array, output: Array) -> Array:
    upper = transposed(output)
    middle = triangle(upper @ grad, diagonal=0, lower=True)
    half_solved = triangular_solve(upper, where(diagonal_mask(middle), middle / 2, middle), lower=False)
    return symmetric_part(triangular_solve(upper, transposed(half_solved), lower=False))


@operator(extras=["r"], many_outputs=True)
@on_finite_matrices
def qr(x: Array, *, complete: bool) -> tuple[Array, ...]:
    return tuple(np.linalg.qr(x, "complete" if complete else "reduced"))


@qr.gradient
def qr_gradient(grad: tuple[Array, Array], output: Array, r: Array) -> Array:
    count = min(r.shape[-2:])
    q, q_grad = output[..., :count], determined_columns(grad[0], count)
    r, r_grad = r[..., :count, :], triangle(grad[1][..., :count, :], diagonal=0, lower=False)
    # The first `count` columns settle Q. Any others of R are Q.T times those of the input.
    middle = r_grad @ transposed(r) - transposed(q) @ q_grad
    mirrored = triangle(middle, diagonal=0, lower=False) + transposed(triangle(middle, diagonal=1, lower=False))
    rest = q @ r_grad[..., count:]
    q_grad = q_grad + q @ (mirrored - r_grad[..., count:] @ transposed(r[..., count:]))
    first = transposed(triangular_solve(r[..., :count], transposed(q_grad), lower=False))
    return concat(first, rest, axis=r.ndim - 1)


@operator(extras=["vectors"], many_outputs=True)
@on_finite_matrices
def eigh(x: Array) -> tuple[Array, ...]:
    return tuple(np.linalg.eigh(symmetric_part(x)))


@eigh.gradient
def eigh_gradient(grad: tuple[Array, Array], output: Array, vectors: Array) -> Array:
    values_grad, vectors_grad = grad
    rotation = transposed(vectors) @ vectors_grad / gaps_between(output, unused_columns(vectors_grad))
    return symmetric_part((vectors * values_grad[..., None, :] + vectors @ rotation) @ transposed(vectors))


@eigh.gradient_of("x", fast=True)
def eigh_gradient_fast(grad: tuple[Array, Array], output: Array, vectors: Array) -> Array:
    if grad[1].any():
        return eigh_gradient(grad, output, vectors)
    return (vectors * grad[0][..., None, :]) @ transposed(vectors)


@operator()
@on_finite_matrices
def eigvalsh(x: Array) -> Array:
    return np.linalg.eigvalsh(symmetric_part(x))


@eigvalsh.gradient
def eigvalsh_gradient(grad: Array, x: Array) -> Array:
    _, vectors = eigh.all_outputs(x)
    return (vectors * grad[..., None, :]) @ transposed(vectors)


@operator(extras=["values", "vh"], many_outputs=True)
@on_finite_matrices
def svd(x: Array, *, full_matrices: bool = False) -> tuple[Array, ...]:
    return tuple(np.linalg.svd(x, full_matrices))


@svd.gradient
def svd_gradient(grad: tuple[Array, Array, Array], output: Array, values: Array, vh: Array) -> Array:
    count = values.shape[-1]
    u, u_grad = output[..., :count], determined_columns(grad[0], count)
    v, v_grad = transposed(vh)[..., :count], determined_columns(transposed(grad[2]), count)
    u_turn, v_turn = transposed(u) @ u_grad, transposed(v) @ v_grad
    row = values[..., None, :]
    unused = unused_columns(u_grad) & unused_columns(v_grad)
    # Squares of the values would leave float32's range, so their difference is divided by in two steps.
    sums = row + transposed(row)
    turns = (u_turn - transposed(u_turn)) * row + transposed(row) * (v_turn - transposed(v_turn))
    rotation = turns / where(equal(sums, 0), 1, sums) / gaps_between(values, unused)
    left = u * grad[1][..., None, :] + u @ rotation
    divisors = where(unused & equal(row, 0), 1, row)
    if u.shape[-2] > count:  # The longer vectors can also leave the space that they span.
        left = left + (u_grad - u @ u_turn) / divisors
    if v.shape[-2] > count:
        return left @ transposed(v) + u @ transposed((v_grad - v @ v_turn) / divisors)
    return left @ transposed(v)


@svd.gradient_of("x", fast=True)
def svd_gradient_fast(grad: tuple[Array, Array, Array], output: Array, values: Array, vh: Array) -> Array:
    if grad[0].any() or grad[2].any():
        return svd_gradient(grad, output, values, vh)
    count = values.shape[-1]
    return (output[..., :count] * grad[1][..., None, :]) @ vh[..., :count, :]


@operator()
@on_finite_matrices
def svdvals(x: Array) -> Array:
    return np.linalg.svdvals(x)


@svdvals.gradient
def svdvals_gradient(grad: Array, x: Array) -> Array:
    u, _, vh = svd.all_outputs(x)
    return (u * grad[..., None, :]) @ vh


@operator()
@on_finite_matrices
def determinant(x: Array) -> Array:
    require_square(x)
    return np.linalg.det(x)


@determinant.fast
def determinant_fast(x: Array) -> Array:
    """By way of its logarithm, as in NumPy, so that no partial product leaves the range."""
    if not suits_elimination(x):
        return NotImplemented
    logarithm, sign = log_determinant.all_outputs(x.astype(np.float64))
    return (sign * np.exp(logarithm)).astype(x.dtype)


@determinant.gradient
def determinant_gradient(grad: Array, x: Array, output: Array) -> Array:
    singular = equal(output, 0)[..., None, None]
    identity = np.eye(x.shape[-1], dtype=x.dtype)
    by_inverse = (grad * output)[..., None, None] * transposed(inverse(where(singular, identity, x)))
    if not singular.any():
        return by_inverse
    # Up to a sign, the determinant is the product of the singular values.
    u, values, vh = svd.all_outputs(x)
    _, sign = log_determinant.all_outputs(u @ vh)
    values_grad = reduce_prod_gradient(grad * sign, values, values.ndim - 1)
    return where(singular, (u * values_grad[..., None, :]) @ vh, by_inverse)
