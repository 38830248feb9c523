"""The error function, which NumPy lacks."""

import math

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import loop


@loop
def erf_in_place(x: Array) -> None:
    for index in range(len(x)):
        x[index] = math.erf(x[index])
