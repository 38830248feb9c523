"""Pooling."""

from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.windows import Size, window_over
from dist_engine_ops import pooling


def max_pool2d(x: VarBase, kernel_size: Size, stride: Size | None = None, padding: Any = 0) -> VarBase:
    return pooling.max_pool2d(x, window=window_over(x, kernel_size, kernel_size if stride is None else stride, padding))
