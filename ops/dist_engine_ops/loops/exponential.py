"""An exponential that vectorises. The C library's is a call per element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from dist_engine_ops.loops.compiler import intrinsic

LOG2_E = np.float32(1 / math.log(2))
# ln 2 in two parts, the first so short that its product with the exponent is exact.
LN2_HIGH = np.float32(355 / 512)
LN2_LOW = np.float32(math.log(2) - 355 / 512)
LOWEST, HIGHEST = np.float32(-87.3), np.float32(88.3)
TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """For a whole float32 from -126 to 127, by writing the exponent bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(types.int32)
        biased = builder.add(builder.fptosi(arguments[0], integer), integer(127))
        return builder.bitcast(builder.shl(biased, integer(23)), arguments[0].type)

    return types.float32(types.float32), generate


def exp(x: Any) -> Any:
    """Inside loops, float32 is right to two units in the last place, 0 below -87.3 and infinite above 88.3."""
    return math.exp(x)


def exp_float32(x: Any) -> Any:
    bounded = x if x > LOWEST else LOWEST
    bounded = bounded if bounded < HIGHEST else HIGHEST
    exponent = np.floor(bounded * LOG2_E + np.float32(0.5))
    rest = bounded - exponent * LN2_HIGH - exponent * LN2_LOW
    series = TAYLOR[0]
    for coefficient in TAYLOR[1:]:
        series = series * rest + coefficient
    result = series * power_of_two(exponent)
    result = result if x <= HIGHEST else x * np.float32(np.inf)  # NaN takes this way too.
    return np.float32(0) if x < LOWEST else result


def choose_exp(x: Any) -> Callable[[Any], Any]:
    return exp_float32 if x == types.float32 else exp


overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True})(choose_exp)
