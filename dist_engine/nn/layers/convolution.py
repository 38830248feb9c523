"""Convolution layers."""

import math
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.windows import Size, pair, sizes
from dist_engine.nn.initializer import Normal
from dist_engine.nn.layers.configured import Configured

__all__ = ["Conv1D", "Conv2D", "Conv2DTranspose"]


def require_groups(in_channels: int, out_channels: int, groups: int) -> None:
    if groups < 1 or in_channels % groups or out_channels % groups:
        raise ValueError(f"{in_channels} inputs and {out_channels} outputs do not divide into {groups} groups")


class Convolution(Configured):
    rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Any = 0,
        dilation: Size = 1,
        groups: int = 1,
        *,
        padding_mode: str = "zeros",
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
    ) -> None:
        super().__init__()
        require_groups(in_channels, out_channels, groups)
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}")
        if padding_mode != "zeros" and not isinstance(padding, int):
            raise TypeError(f"padding_mode {padding_mode!r} needs one integer as padding, not {padding!r}")
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        self.padding_mode = padding_mode
        self.data_format = data_format or ("NCL" if self.rank == 1 else "NCHW")
        size = sizes("kernel_size", kernel_size, self.rank)
        initializer = Normal(std=math.sqrt(2 / (in_channels * math.prod(size))))
        shape = [out_channels, in_channels // groups, *size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self.bias = None if bias_attr is False else self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: VarBase) -> VarBase:
        padding = self.padding
        convolve = functional.conv1d if self.rank == 1 else functional.conv2d
        if self.padding_mode != "zeros":
            x = functional.pad(x, [padding] * 2 * self.rank, self.padding_mode, 0, self.data_format)
            padding = 0
        return convolve(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups, self.data_format)


class Conv1D(Convolution):
    rank = 1


class Conv2D(Convolution):
    rank = 2


class Conv2DTranspose(Configured):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Any = 0,
        output_padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        require_groups(in_channels, out_channels, groups)
        self.stride, self.padding, self.output_padding = stride, padding, output_padding
        self.dilation, self.groups, self.data_format = dilation, groups, data_format
        shape = [in_channels, out_channels // groups, *pair("kernel_size", kernel_size)]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = None if bias_attr is False else self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: VarBase, output_size: Size | None = None) -> VarBase:
        extra = self.output_padding if output_size is None else 0
        geometry = self.stride, self.padding, extra, self.dilation, self.groups, output_size
        return functional.conv2d_transpose(x, self.weight, self.bias, *geometry, self.data_format)
