"""Powers and cosines with the same bits on every host, for numbers that ranks must agree on without a message.

The C library picks its code by the processor, and its answers then differ in the last bit about once in a thousand.
These work in integers or decimals, with digits to spare, and round once.
"""

import decimal
import functools
import math

DECIMALS = decimal.Context(prec=28, traps=[])
STRIDE = 64

BITS = 88  # After the point. The numbers below are integers in units of the last.
TWO_PI = 0x6487ED5110B4611A6263314
# The Taylor series of cos(4x), highest power first. An x below 1 keeps the terms' own rounding from growing.
COSINE_TERMS = [((-16) ** order << BITS) // math.factorial(2 * order) for order in reversed(range(17))]


@functools.lru_cache(16 * STRIDE)
def decimal_power(base: float, exponent: float) -> decimal.Decimal:
    if exponent == 0:
        return decimal.Decimal(1)
    return DECIMALS.power(DECIMALS.create_decimal_from_float(base), DECIMALS.create_decimal_from_float(exponent))


def power(base: float, exponent: float) -> float:
    """From two cached factors, so that a power for each step costs one multiplication."""
    base, exponent = float(base), float(exponent)
    rest = math.fmod(exponent, STRIDE)
    return float(DECIMALS.multiply(decimal_power(base, exponent - rest), decimal_power(base, rest)))


@functools.lru_cache(16)  # The trainer asks for a step's rate more than once.
def cos(angle: float) -> float:
    turned = int(math.ldexp(angle, BITS)) % TWO_PI
    square = min(turned, TWO_PI - turned) ** 2 >> (BITS + 4)
    total = 0
    for term in COSINE_TERMS:
        total = term + (total * square >> BITS)
    return math.ldexp(total, -BITS)
