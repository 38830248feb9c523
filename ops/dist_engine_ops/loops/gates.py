"""The `functions` of `cells.py`, for vectors."""

from typing import Any

from dist_engine_ops.loops import exponential
from dist_engine_ops.loops.compiler import inlined
from dist_engine_ops.loops.vectors import choose

where, tanh = choose, exponential.tanh


@inlined
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exponential.exp(0 - x))


@inlined
def relu(x: Any) -> Any:
    return choose(x < 0, 0, x)
