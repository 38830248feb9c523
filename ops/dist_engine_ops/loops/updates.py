"""Optimizer steps, each one pass over flat buffers. `constants` has their dtype, so nothing is widened."""

from typing import Any

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop


@loop
def sgd(values: Array, grad: Array, constants: Array) -> None:
    rate, l2 = constants
    for index in range(len(values)):
        values[index] -= rate * (grad[index] + l2 * values[index])


@loop
def momentum(values: Array, grad: Array, velocity: Array, constants: Array, nesterov: bool) -> None:
    rate, l2, kept = constants
    for index in range(len(values)):
        slope = grad[index] + l2 * values[index]
        speed = kept * velocity[index] + slope
        velocity[index] = speed
        values[index] -= rate * (slope + kept * speed if nesterov else speed)


@inlined
def moments(value: float, grad: float, first: float, second: float, factors: Any) -> tuple[float, float]:
    l2, beta1, rest1, beta2, rest2 = factors
    slope = grad + l2 * value
    return beta1 * first + rest1 * slope, beta2 * second + rest2 * slope * slope


@loop
def adam(values: Array, grad: Array, first: Array, second: Array, constants: Array) -> None:
    rate, epsilon, l2, shrink, beta1, rest1, beta2, rest2 = constants
    for index in range(len(values)):
        value = values[index]
        mean, square = moments(value, grad[index], first[index], second[index], (l2, beta1, rest1, beta2, rest2))
        first[index], second[index] = mean, square
        values[index] = value * shrink - rate * mean / (np.sqrt(square) + epsilon)


@loop
def amsgrad(values: Array, grad: Array, first: Array, second: Array, peak: Array, constants: Array) -> None:
    rate, epsilon, l2, shrink, beta1, rest1, beta2, rest2 = constants
    for index in range(len(values)):
        value, earlier = values[index], peak[index]
        mean, square = moments(value, grad[index], first[index], second[index], (l2, beta1, rest1, beta2, rest2))
        highest = earlier if (earlier > square) | (earlier != earlier) else square
        first[index], second[index], peak[index] = mean, square, highest
        values[index] = value * shrink - rate * mean / (np.sqrt(highest) + epsilon)


@loop
def rmsprop(
    values: Array, grad: Array, square: Array, mean: Array, velocity: Array, constants: Array, centered: bool
) -> None:
    rate, l2, rho, rest, epsilon, kept = constants
    zero = values.dtype.type(0)
    for index in range(len(values)):
        slope = grad[index] + l2 * values[index]
        spread = square[index] = rho * square[index] + rest * slope * slope
        if centered:
            centre = mean[index] = rho * mean[index] + rest * slope
            spread -= centre * centre
            spread = zero if spread < zero else spread
        speed = velocity[index] = kept * velocity[index] + rate * slope / np.sqrt(spread + epsilon)
        values[index] -= speed
