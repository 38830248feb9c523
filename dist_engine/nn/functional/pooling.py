"""Pooling."""

import math
from collections.abc import Sequence
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format, to_format
from dist_engine.nn.functional.windows import Size, pair, window_over
from dist_engine_ops.nn import average_pooling, pooling

__all__ = ["adaptive_avg_pool2d", "avg_pool2d", "max_pool2d"]


def max_pool2d(
    x: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> VarBase:
    if return_mask:
        raise ValueError("max pooling does not support return_mask")
    x = from_format(x, data_format, 4)
    window = window_over(x, kernel_size, kernel_size if stride is None else stride, padding, 1, data_format)
    if ceil_mode:
        window = window.rounded_up((x.shape[2], x.shape[3]))
    return to_format(pooling.max_pool2d(x, window=window), data_format)


def avg_pool2d(
    x: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
) -> VarBase:
    """As in PaddlePaddle, `divisor_override` scales each mean by the whole window's area over that divisor."""
    if divisor_override is not None and not divisor_override > 0:
        raise ValueError(f"divisor_override must be positive, not {divisor_override}")
    x = from_format(x, data_format, 4)
    window = window_over(x, kernel_size, kernel_size if stride is None else stride, padding, 1, data_format)
    means = average_pooling.avg_pool2d(x, window=window, ceil_mode=bool(ceil_mode), exclusive=bool(exclusive))
    return to_format(means * (math.prod(window.size) / divisor_override) if divisor_override else means, data_format)


def adaptive_avg_pool2d(x: VarBase, output_size: int | Sequence[int | None], data_format: str = "NCHW") -> VarBase:
    """A size of None keeps the input's."""
    x = from_format(x, data_format, 4)
    sizes: Any = output_size
    if isinstance(sizes, Sequence) and len(sizes) == 2:
        sizes = [own if size is None else size for size, own in zip(sizes, x.shape[2:], strict=True)]
    return to_format(average_pooling.adaptive_avg_pool2d(x, size=pair("output_size", sizes)), data_format)
