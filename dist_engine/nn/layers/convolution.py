"""Convolution layers."""

import math
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.windows import Size, pair
from dist_engine.nn.initializer import Normal
from dist_engine.nn.layer import Layer


class Conv2D(Layer):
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
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{in_channels} inputs and {out_channels} outputs do not divide into {groups} groups")
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        size = pair("kernel_size", kernel_size)
        initializer = Normal(std=math.sqrt(2 / (in_channels * math.prod(size))))
        shape = [out_channels, in_channels // groups, *size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self.bias = None if bias_attr is False else self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: VarBase) -> VarBase:
        return functional.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
