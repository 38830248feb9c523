"""What every rank computes for itself has bits that are defined without the processor."""

import math
from fractions import Fraction

import numpy as np
import pytest

from dist_engine.optimizer.runs import block_squares
from dist_engine_ops.core import portable_math


def test_powers_are_rounded_correctly():
    for base in (0.0, 0.1, 0.9, 0.999, 1.0, 1.5):
        for exponent in (*range(0, 280 if base == 0.1 else 1500, 7), *([-70, -1] if base else [])):
            assert portable_math.power(base, exponent) == float(Fraction(base) ** exponent), (base, exponent)
    assert [portable_math.power(base, 0.5) for base in (0, 2, 0.3)] == [0, math.sqrt(2), math.sqrt(0.3)]


def test_cosines_have_hardly_more_than_one_rounding_error():
    for angle in np.linspace(-1, 8, 60).tolist():
        series = sum((-(Fraction(angle) ** 2)) ** order / math.factorial(2 * order) for order in range(32))
        assert abs(Fraction(portable_math.cos(angle)) - series) < math.ulp(float(series)) / 2 + 2**-59, angle
    assert [portable_math.cos(angle) for angle in (0, math.pi, 2 * math.pi)] == [1, -1, 1]


def squares_in_order(values):
    """Every product and sum is rounded by itself."""
    whole = len(values) // 32 * 32
    sums = sum((row * row for row in values[:whole].reshape(-1, 32)), np.zeros(32, values.dtype))
    while len(sums) > 1:
        sums = np.add(*np.split(sums, 2))
    return float(sum((value * value for value in values[whole:]), sums[0]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_clipping_norm_is_summed_in_one_order(dtype):
    for start, size in ((0, 1), (0, 2048), (1000, 10), (1000, 24), (5, 4100)):
        values = np.random.default_rng(size).normal(size=size).astype(dtype)
        blocks = np.split(values, range(-start % 1024, size, 1024))
        assert list(filter(None, block_squares(values, start))) == list(filter(None, map(squares_in_order, blocks)))
