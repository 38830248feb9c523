"""The `functions` of `cells.py`, for vectors."""

from typing import Any

from dist_engine_ops.loops.compiler import inlined
from dist_engine_ops.loops.exponential import exp
from dist_engine_ops.loops.vectors import choose

where = choose


@inlined
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@inlined
def tanh(x: Any) -> Any:
    """Near zero the difference would lose digits, so a series takes its place."""
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 - square * (17 / 315)))
    return choose(square < 2**-10, series, 2 * sigmoid(x + x) - 1)


@inlined
def relu(x: Any) -> Any:
    return choose(x < 0, 0, x)
