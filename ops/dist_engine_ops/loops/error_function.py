"""An error function that vectorises. The C library's is a call per element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop
from dist_engine_ops.loops.exponential import exp

ONE, SATURATED = np.float32(1), np.float32(4)
# Below 1: the Taylor series of erf(x) / x in x squared.
TAYLOR = tuple(
    np.float32(2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1)) for n in range(9, -1, -1)
)
# From 1 to 4: log(erfc(x)) in powers of x - 1, fitted by least squares with erfc(x) as the weight.
TAIL = tuple(
    map(
        np.float32,
        (0.000181929955, -0.00181053326, 0.00986679651, -0.0414841744, -0.843123361, -2.63896623, -1.84960553),
    )
)


def erf(x: Any) -> Any:
    """Inside loops, float32 is right to three units in the last place."""
    return math.erf(x)


def erf_float32(x: Any) -> Any:
    square, distance = x * x, (abs(x) if abs(x) < SATURATED else SATURATED) - ONE
    series, logarithm = TAYLOR[0], TAIL[0]
    for coefficient in TAYLOR[1:]:
        series = series * square + coefficient
    for coefficient in TAIL[1:]:
        logarithm = logarithm * distance + coefficient
    tail = ONE - exp(logarithm)
    return (tail if x > 0 else -tail) if square >= ONE else x * series  # NaN takes the series.


def choose_erf(x: Any) -> Callable[[Any], Any]:
    return erf_float32 if x == types.float32 else erf


overload(erf, jit_options={"fastmath": {"contract"}, "forceinline": True})(choose_erf)


@loop
def erf_of_each(x: Array, output: Array) -> None:
    for index in range(len(x)):
        output[index] = erf(x[index])
