"""An exponential for numbers and for vectors. The C library's is a call per element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from dist_engine_ops.loops.compiler import intrinsic
from dist_engine_ops.loops.instructions import LANE, Emitter
from dist_engine_ops.loops.processor import LANES
from dist_engine_ops.loops.vectors import Vector, choose

LOG2_E = np.float32(1 / math.log(2))
# ln 2 in two parts, the first so short that its product with the exponent is exact.
LN2_HIGH = np.float32(355 / 512)
LN2_LOW = np.float32(math.log(2) - 355 / 512)
LOWEST, HIGHEST = np.float32(-88), np.float32(89)  # Their exponents are those of zero and of infinity.
# Adding this rounds to a whole number, and leaves it in the lowest bits with an exponent's bias.
ROUNDER = np.float32(1.5 * 2**23 + 127)
# The polynomial with the least relative error within ln 2 / 2 of zero, highest power first.
SERIES = tuple(map(np.float32, (0.00138145599, 0.00836873567, 0.0416683899, 0.166665205, 0.499999934, 1, 1)))


@intrinsic
def lowest_bits_as_exponent(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = ir.VectorType(LANE, LANES) if isinstance(number, Vector) else LANE
        shifted = builder.shl(builder.bitcast(arguments[0], integer), ir.Constant(integer, 23))
        return builder.bitcast(shifted, arguments[0].type)

    return number(number), generate


@intrinsic
def exp_of_lanes(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, vector.element, LANES)
        return emitter.call(f"llvm.exp.{emitter.suffix}", emitter.type, *arguments)

    return vector(vector), generate


def exp(x: Any) -> Any:
    """Inside loops, float32 is right to two units in the last place, 0 below -87.7 and infinite above 88.3."""
    return math.exp(x)


def exp_float32(x: Any) -> Any:
    x = choose(x < LOWEST, LOWEST, x)  # NaN passes both.
    x = choose(x > HIGHEST, HIGHEST, x)
    rounded = x * LOG2_E + ROUNDER
    exponent = rounded - ROUNDER
    rest = x - exponent * LN2_HIGH - exponent * LN2_LOW
    series = rest * SERIES[0] + SERIES[1]
    for coefficient in SERIES[2:]:
        series = series * rest + coefficient
    return series * lowest_bits_as_exponent(rounded)


def exp_float64_vector(x: Any) -> Any:
    return exp_of_lanes(x)


def choose_exp(x: Any) -> Callable[[Any], Any]:
    if getattr(x, "element", x) == types.float32:
        return exp_float32
    return exp_float64_vector if isinstance(x, Vector) else exp


overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True})(choose_exp)
