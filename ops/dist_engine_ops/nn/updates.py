"""Optimizer steps. Each changes flat `values` and its state in place, and returns `values`.

`l2` adds that multiple of the values to the gradient. Every element is computed by itself with exact rounding, so the
result does not depend on how a buffer is cut into calls.
"""

import math

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.portable_math import power
from dist_engine_ops.core.registry import operator


def check_buffers(values: Array, *others: Array, **_: float) -> None:
    for buffer in (values, *others):
        if buffer.shape != (values.size,) or buffer.dtype != values.dtype:
            raise ValueError("the buffers must be flat, and alike in length and dtype")


@operator(differentiable=False)
def sgd_update(values: Array, grad: Array, *, rate: float, l2: float) -> Array:
    values -= rate * (grad + l2 * values)
    return values


@sgd_update.fast
def sgd_update_fast(values: Array, grad: Array, *, rate: float, l2: float) -> Array:
    threads.by_rows(loops.updates.sgd, (values, grad), np.array([rate, l2], values.dtype))
    return values


@operator(differentiable=False)
def momentum_update(
    values: Array, grad: Array, velocity: Array, *, rate: float, l2: float, momentum: float, nesterov: bool
) -> Array:
    grad = grad + l2 * values
    velocity[:] = momentum * velocity + grad
    values -= rate * (grad + momentum * velocity if nesterov else velocity)
    return values


@momentum_update.fast
def momentum_update_fast(
    values: Array, grad: Array, velocity: Array, *, rate: float, l2: float, momentum: float, nesterov: bool
) -> Array:
    constants = np.array([rate, l2, momentum], values.dtype)
    threads.by_rows(loops.updates.momentum, (values, grad, velocity), constants, nesterov)
    return values


def advance_moments(grad: Array, first: Array, second: Array, beta1: float, beta2: float) -> None:
    first[:] = beta1 * first + (1 - beta1) * grad
    second[:] = beta2 * second + (1 - beta2) * grad * grad


def adam_direction(first: Array, second: Array, beta1: float, beta2: float, epsilon: float, step: int) -> Array:
    return (first / (1 - power(beta1, step))) / (np.sqrt(second / (1 - power(beta2, step))) + epsilon)


@operator(differentiable=False)
def adam_update(
    values: Array,
    grad: Array,
    first: Array,
    second: Array,
    *,
    rate: float,
    l2: float,
    decay: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
) -> Array:
    """`decay` is AdamW's: it shrinks the values without passing through the moments."""
    grad = grad + l2 * values
    first[:] = beta1 * first + (1 - beta1) * grad
    second[:] = beta2 * second + (1 - beta2) * grad * grad
    values *= 1 - rate * decay
    values -= rate * (first / (1 - power(beta1, step))) / (np.sqrt(second / (1 - power(beta2, step))) + epsilon)
    return values


@adam_update.fast
def adam_update_fast(
    values: Array,
    *others: Array,
    rate: float,
    l2: float,
    decay: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
) -> Array:
    # Both bias corrections fold into two constants, which leaves one division and one root per element.
    correction = math.sqrt(1 - power(beta2, step))
    corrected = (rate * correction / (1 - power(beta1, step)), epsilon * correction)
    constants = np.array([*corrected, l2, 1 - rate * decay, beta1, 1 - beta1, beta2, 1 - beta2], values.dtype)
    loop = loops.updates.adam if len(others) == 3 else loops.updates.amsgrad
    threads.by_rows(loop, (values, *others), constants, work=3 * values.size)
    return values


@operator(differentiable=False)
def amsgrad_update(
    values: Array,
    grad: Array,
    first: Array,
    second: Array,
    peak: Array,
    *,
    rate: float,
    l2: float,
    decay: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
) -> Array:
    """Adam's, with the highest second moment so far in place of the present one."""
    advance_moments(grad + l2 * values, first, second, beta1, beta2)
    peak[:] = np.maximum(peak, second)
    values *= 1 - rate * decay
    values -= rate * adam_direction(first, peak, beta1, beta2, epsilon, step)
    return values


amsgrad_update.fast(adam_update_fast)


@operator(differentiable=False)
def rmsprop_update(
    values: Array,
    grad: Array,
    square: Array,
    mean: Array,
    velocity: Array,
    *,
    rate: float,
    l2: float,
    rho: float,
    epsilon: float,
    momentum: float,
    centered: bool,
) -> Array:
    """`mean` is left alone unless `centered`."""
    grad = grad + l2 * values
    spread = square[:] = rho * square + (1 - rho) * grad * grad
    if centered:
        mean[:] = rho * mean + (1 - rho) * grad
        spread = np.maximum(square - mean * mean, 0)  # Rounding can take a steady gradient's variance below zero.
    velocity[:] = momentum * velocity + rate * grad / np.sqrt(spread + epsilon)
    values -= velocity
    return values


@rmsprop_update.fast
def rmsprop_update_fast(
    values: Array,
    grad: Array,
    *state: Array,
    rate: float,
    l2: float,
    rho: float,
    epsilon: float,
    momentum: float,
    centered: bool,
) -> Array:
    constants = np.array([rate, l2, rho, 1 - rho, epsilon, momentum], values.dtype)
    threads.by_rows(loops.updates.rmsprop, (values, grad, *state), constants, centered, work=3 * values.size)
    return values


for update in (sgd_update, momentum_update, adam_update, amsgrad_update, rmsprop_update):
    update.check(check_buffers)
