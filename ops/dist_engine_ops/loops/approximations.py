"""Exponentials, logarithms, sines and their kin for `Lanes` of float32, right to a few units in the last place.

The C library's are a call for each element. For float64, NumPy's own are as fast as these would be.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from dist_engine_ops.loops.instructions import LANE
from dist_engine_ops.loops.lanes import Lanes, defines, unless

LOG2_E = np.float32(1 / math.log(2))
# ln 2 in two parts, the first so short that its product with the exponent is exact.
LN2_HIGH = np.float32(355 / 512)
LN2_LOW = np.float32(math.log(2) - 355 / 512)
LOWEST, HIGHEST = np.float32(-88), np.float32(89)  # Their exponents are those of zero and of infinity.
# Adding this rounds to a whole number, and leaves it in the lowest bits with an exponent's bias.
ROUNDER = np.float32(1.5 * 2**23 + 127)
# The polynomial with the least relative error within ln 2 / 2 of zero, highest power first.
SERIES = tuple(map(np.float32, (0.00138145599, 0.00836873567, 0.0416683899, 0.166665205, 0.499999934, 1, 1)))
FRACTION_BITS = 23
TINY = float(np.finfo("float32").tiny)
ROOT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view("int32"))
TANH_SATURATED, ERF_SATURATED = 10, 3.92
SHIFT = 32
HALF_PI = 1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15  # In three float32.
LARGE_ANGLE = 1e5
# Each series has its highest power first.
EXPM1 = [1 / math.factorial(n) for n in range(7, 1, -1)]  # Of (expm1(x) - x) / x**2.
ATANH = [1 / n for n in (9, 7, 5, 3)]  # Of (atanh(x) - x) / x**3, in x squared.
SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(4, 0, -1)]  # Of (sin(x) - x) / x**3, in x squared.
COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(5, -1, -1)]  # In x squared.
ERF = [2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(9, -1, -1)]  # Of erf(x) / x.
# From 1 to 4: log(erfc(x)) in powers of x - 1, fitted by least squares with erfc(x) as the weight.
ERF_TAIL = [0.000181929955, -0.00181053326, 0.00986679651, -0.0414841744, -0.843123361, -2.63896623, -1.84960553]
# erf(x) / x up to its saturation, as the quotient of two series in x squared that has the least relative error.
ERF_ABOVE = [2.05009221e-06, 0.000284882424, 0.00376559896, 0.0527486696, 0.190406032, 1.12837915]
ERF_BELOW = [3.80917498e-05, 0.0011625313, 0.0149691811, 0.114108935, 0.502075694, 1]
# erfinv(x) / x by Giles's method, with w = -log(1 - x**2): in powers of w - 2.5 up to 5, and beyond of sqrt(w) - 3.
# Both are interpolations at Chebyshev's points.
ERFINV = [2.26059359e-08, 3.42224763e-07, -3.45477906e-06, -4.38034722e-06, 0.000218312978, -0.00125375888]
ERFINV += [-0.00417734652, 0.246640766, 1.50140935]
ERFINV_TAIL = [-0.000176285935, 7.97340378e-05, 0.00132036612, -0.00365070989, 0.00575111558, -0.00762936558]
ERFINV_TAIL += [0.0094372499, 1.00167461, 2.83297696]


approximates = partial(defines, float32_only=True)


def polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    result = coefficients[0]
    for coefficient in coefficients[1:]:
        result = result * x + coefficient
    return result


def on_bits(x: Lanes, change: Callable[[Any, Any, Callable[[int], Any]], Any]) -> Any:
    """`change(builder, bits, constant)` gives integers, which are returned."""
    words = ir.VectorType(LANE, x.emitter.lanes)
    return change(x.emitter.builder, x.emitter.builder.bitcast(x.floats, words), lambda n: ir.Constant(words, n))


def from_bits(like: Lanes, bits: Any) -> Lanes:
    return like.holding(like.emitter.builder.bitcast(bits, like.emitter.type))


def reduced(x: Any) -> tuple[Any, Any]:
    """A power of two and a rest within ln 2 / 2 of zero, so that `exp(x) == power * exp(rest)`."""
    x = np.where(x < LOWEST, LOWEST, x)  # NaN passes both.
    x = np.where(x > HIGHEST, HIGHEST, x)
    rounded = x * LOG2_E + ROUNDER
    exponent = rounded - ROUNDER
    power = on_bits(rounded, lambda builder, bits, constant: builder.shl(bits, constant(FRACTION_BITS)))
    return from_bits(x, power), x - exponent * LN2_HIGH - exponent * LN2_LOW


@approximates(np.exp)
def exp(x: Any) -> Any:
    """0 below -87.7 and infinite above 88.3."""
    power, rest = reduced(x)
    return polynomial(rest, SERIES) * power


@approximates("exp")
def exp_to_the_limits(x: Any) -> Any:
    """The operator's own goes on to the smallest and largest float32, by moving their exponents towards 0."""
    is_low, is_high = x < -2 * SHIFT, x > 2 * SHIFT
    moved = np.where(is_low, x + SHIFT, np.where(is_high, x - SHIFT, x))
    return exp(moved) * np.where(is_low, math.exp(-SHIFT), np.where(is_high, math.exp(SHIFT), 1))


@approximates(np.expm1)
def expm1(x: Any) -> Any:
    power, rest = reduced(x)
    result = (polynomial(rest, EXPM1) * (rest * rest) + rest) * power + (power - 1)
    return np.where(power == math.inf, power, result)


@approximates(np.tanh)
def tanh(x: Any) -> Any:
    growth = expm1(2 * np.where(abs(x) > TANH_SATURATED, TANH_SATURATED, abs(x)))
    return np.copysign(growth / (growth + 2), x)


@approximates(np.log)
def log(x: Any) -> Any:
    is_tiny = x < TINY
    normal: Any = np.where(is_tiny, x * 2.0**FRACTION_BITS, x)
    # The exponent that leaves a fraction between the roots of a half and of two.
    exponents = on_bits(
        normal,
        lambda builder, bits, constant: builder.ashr(
            builder.sub(bits, constant(ROOT_HALF_BITS)), constant(FRACTION_BITS)
        ),
    )
    fraction = on_bits(
        normal, lambda builder, bits, constant: builder.sub(bits, builder.shl(exponents, constant(FRACTION_BITS)))
    )
    excess = from_bits(x, fraction) - 1
    exponent = x.holding(x.emitter.builder.sitofp(exponents, x.emitter.type)) - np.where(is_tiny, FRACTION_BITS, 0)
    ratio = excess / (excess + 2)  # The logarithm of the fraction is twice its atanh.
    square = ratio * ratio
    result = exponent * math.log(2) + (excess - ratio * (excess - 2 * square * polynomial(square, ATANH)))
    return np.where(x > 0, np.where(x < math.inf, result, x), np.where(x == 0, -math.inf, math.nan))


@approximates(np.log1p)
def log1p(x: Any) -> Any:
    rounded = 1 + x
    lost = x - (rounded - 1)
    return log(rounded) + np.where(abs(x) < 1, lost / rounded, 0)


@approximates(np.logaddexp)
def logaddexp(x: Any, y: Any) -> Any:
    return np.maximum(x, y) + log1p(exp(np.where(x == y, 0, -abs(x - y))))  # Equal infinities have no difference.


@approximates("erf")
def erf(x: Any) -> Any:
    distance = np.where(abs(x) < ERF_SATURATED, abs(x), 4) - 1
    tail = np.copysign(1 - exp(polynomial(distance, ERF_TAIL)), x)
    return np.where(x * x >= 1, tail, x * polynomial(x * x, ERF))  # NaN takes the series.


@approximates("normal_cdf")
def normal_cdf(x: Any) -> Any:
    """Right to 3e-7, at a third of the cost of `erf`."""
    x = x * math.sqrt(0.5)
    centred = x * polynomial(x * x, ERF_ABOVE) / polynomial(x * x, ERF_BELOW)
    return 0.5 + 0.5 * np.where((abs(x) > ERF_SATURATED) | (abs(centred) > 1), np.copysign(1, x), centred)


def sine(x: Any, turned: int, name: str) -> Any:
    """Of `x` and so many right angles. `name` is the C library's function, which takes the large angles."""
    quarters = np.floor(x * (2 / math.pi) + 0.5)
    rest = x
    for part in HALF_PI:
        rest = quarters.call("fma", x.lifted(-part), rest)
    square = rest * rest
    turns = (quarters + turned) * 0.25
    phase = turns - np.floor(turns)
    is_odd = (phase == 0.25) | (phase == 0.75)
    size = np.where(is_odd, polynomial(square, COSINE), rest * (polynomial(square, SINE) * square + 1))
    return unless(abs(x) > LARGE_ANGLE, lambda: x.call(name), np.where(phase >= 0.5, -size, size))


@approximates(np.sin)
def sin(x: Any) -> Any:
    return sine(x, 0, "sin")


@approximates(np.cos)
def cos(x: Any) -> Any:
    return sine(x, 1, "cos")


@approximates(np.tan)
def tan(x: Any) -> Any:
    return sin(x) / cos(x)


@approximates("erfinv")
def erfinv(x: Any) -> Any:
    depth = -log((1 - x) * (1 + x))
    ratio = np.where(depth < 5, polynomial(depth - 2.5, ERFINV), polynomial(np.sqrt(depth) - 3, ERFINV_TAIL))
    return x * np.where(depth == math.inf, depth, ratio)
