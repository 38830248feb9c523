"""Pooling layers."""

from collections.abc import Sequence
from typing import Any

from dist_engine.nn import functional
from dist_engine.nn.functional.windows import Size
from dist_engine.nn.layers.stateless import Stateless

__all__ = ["AdaptiveAvgPool2D", "AvgPool2D", "MaxPool2D"]


class MaxPool2D(Stateless):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            functional.max_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AvgPool2D(Stateless):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            functional.avg_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclusive=exclusive,
            divisor_override=divisor_override,
            data_format=data_format,
        )


class AdaptiveAvgPool2D(Stateless):
    def __init__(self, output_size: int | Sequence[int | None], data_format: str = "NCHW") -> None:
        super().__init__(functional.adaptive_avg_pool2d, output_size=output_size, data_format=data_format)
