"""Powers and cosines with the same bits on every host, for numbers that ranks must agree on without a message.

The C library picks its code by the processor, and its answers then differ in the last bit about once in a thousand.
These use only sums and products, which round alike everywhere. They start from cached values that have digits to
spare, so a call in each step costs little and is as accurate as the library's.
"""

import decimal
import functools
import math
from fractions import Fraction

DECIMALS = decimal.Context(prec=28, traps=[])
STRIDE = 256  # Between the exponents of cached powers.
SPACING = 2.0**-8  # Between the angles of cached cosines.
BITS = 120  # After the point, in the integers of their series.
TWO_PI = Fraction("6.2831853071795864769252867665590058")


@functools.lru_cache(16 * STRIDE)
def split_power(base: float, exponent: float) -> tuple[float, float]:
    """As a head of 26 bits, so that the product of two is exact, and the rest."""
    if exponent == 0:
        return 1.0, 0.0
    value = DECIMALS.power(DECIMALS.create_decimal_from_float(base), DECIMALS.create_decimal_from_float(exponent))
    fraction, scale = math.frexp(float(value))
    head = math.ldexp(int(fraction * 2**26), scale - 26)
    return head, float(DECIMALS.subtract(value, DECIMALS.create_decimal_from_float(head)))


def power(base: float, exponent: float) -> float:
    base, exponent = float(base), float(exponent)
    rest = math.fmod(exponent, STRIDE)
    head, tail = split_power(base, exponent - rest)
    other_head, other_tail = split_power(base, rest)
    return head * other_head + (head * other_tail + tail * (other_head + other_tail))


@functools.lru_cache(16)
def split_cosine(angle: float) -> tuple[float, float, float]:
    """The cosine, its rounding error, and the sine."""
    turned = int(Fraction(angle) % TWO_PI * 2**BITS)
    sums = [0, 0, 0, 0]  # Of the series of exp(i * angle), by the power of i.
    term, order = 2**BITS, 0
    while term:
        sums[order % 4] += term
        order += 1
        term = (term * turned >> BITS) // order
    cosine = sums[0] - sums[2]
    error = cosine - int(float(cosine))
    return cosine / 2**BITS, error / 2**BITS, (sums[1] - sums[3]) / 2**BITS


def cos(angle: float) -> float:
    """By the rule for a sum of angles, of which the second is small."""
    small = math.remainder(angle, SPACING)
    cosine, error, sine = split_cosine(angle - small)
    square = small * small
    small_sine = small - small * square * (1 / 6 - square / 120)
    small_versine = square * (1 / 2 - square / 24)
    return cosine + (error - cosine * small_versine - sine * small_sine)
