"""Convolution."""

from typing import Any

from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.windows import Size, window_over
from dist_engine_ops import convolution


def conv2d(
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None = None,
    stride: Size = 1,
    padding: Any = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> VarBase:
    x = as_tensor(x)
    window = window_over(x, weight.shape[-2:], stride, padding, dilation)
    return convolution.conv2d(x, weight, bias, window=window, groups=groups)
