"""The einsum of two tensors."""

import math
from contextlib import suppress

import numpy as np

from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.layouts import contiguous
from dist_engine_ops.tensor.shapes import broadcast_to
from dist_engine_ops.tensor.stacks import stacked_product


@operator()
def contract(x: Array, y: Array, *, labels: tuple[str, str, str]) -> Array:
    """An einsum in which each label is in at least two of x, y and the output, and twice in none.

    Its gradients are then contractions of the same kind.
    """
    return np.einsum("{},{}->{}".format(*labels), x, y, optimize=True)


@contract.fast_for_any_dtype
def contract_fast(x: Array, y: Array, *, labels: tuple[str, str, str]) -> Array:
    """As one product of stacks, for which an operand is copied only if BLAS cannot read it where it lies."""
    if x.dtype.kind not in "fc" or x.dtype != y.dtype or not y.size or (x.ndim, y.ndim) != tuple(map(len, labels[:2])):
        return NotImplemented
    of_x, of_y, output = labels
    sizes = dict(zip(of_x, x.shape, strict=True))
    if any(sizes.setdefault(label, size) != size for label, size in zip(of_y, y.shape, strict=True)):
        return NotImplemented
    free = [label for label in output if (label in of_x) != (label in of_y)]
    if free and free[0] in of_y:  # The result then lies nearer to the order of its axes.
        x, y, of_x, of_y = y, x, of_y, of_x
    batch = [label for label in output if label not in free]
    rows, columns = ([label for label in free if label in own] for own in (of_x, of_y))
    summed = [label for label in of_x if label not in output]
    result = stacked_product(as_stack(x, of_x, batch, rows, summed), as_stack(y, of_y, batch, summed, columns))
    order = batch + rows + columns
    return result.reshape([sizes[label] for label in order]).transpose([order.index(label) for label in output])


def as_stack(x: Array, labels: str, batch: list[str], rows: list[str], columns: list[str]) -> Array:
    x = x.transpose([labels.index(label) for label in batch + rows + columns])
    first, second = len(batch), len(batch) + len(rows)
    shape = (*x.shape[:first], math.prod(x.shape[first:second]), math.prod(x.shape[second:]))
    with suppress(ValueError):
        view = x.reshape(shape, copy=False)
        if x.itemsize in view.strides[-2:] and min(view.strides[-2:]) > 0:
            return view
    return contiguous(x).reshape(shape)


@contract.gradient_of("x")
def contract_x_gradient(grad: Array, y: Array, x_shape: Shape, labels: tuple[str, str, str]) -> Array:
    result = contract(grad, y, labels=labels[::-1])
    # Where y has length one on a summed label, so has the result.
    shape = tuple(wanted if size == 1 else size for size, wanted in zip(result.shape, x_shape, strict=True))
    return result if tuple(result.shape) == shape else broadcast_to(result, shape=shape)


@contract.gradient_of("y")
def contract_y_gradient(grad: Array, x: Array, y_shape: Shape, labels: tuple[str, str, str]) -> Array:
    return contract_x_gradient(grad, x, y_shape, (labels[1], labels[0], labels[2]))
