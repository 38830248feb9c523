"""Convolution layers."""

import math
from typing import Any

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.convolution import convolve, convolve_transposed
from dist_engine.nn.functional.formats import CHANNELS_FIRST
from dist_engine.nn.functional.windows import Size, sizes
from dist_engine.nn.initializer import Normal
from dist_engine.nn.layers.configured import Configured

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]


class ConvolutionBase(Configured):
    """Model code reads these settings, as in `layer._kernel_size[0]`, so sizes are kept as PaddlePaddle's lists."""

    rank: int  # The number of spatial axes.

    def _set_channels(self, in_channels: int, out_channels: int, groups: int, data_format: str | None) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{in_channels} inputs and {out_channels} outputs do not divide into {groups} groups")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.data_format = data_format or CHANNELS_FIRST[self.rank]

    def _set_window(self, kernel_size: Size, stride: Size, padding: Any, dilation: Size) -> None:
        self.kernel_size = list(sizes("kernel_size", kernel_size, self.rank))
        self.stride = list(sizes("stride", stride, self.rank))
        self.dilation = list(sizes("dilation", dilation, self.rank))
        self.padding = padding

    def _create_bias(self, bias_attr: Any) -> None:
        self.bias_attr = bias_attr
        self.bias = None if bias_attr is False else self.create_parameter([self.out_channels], bias_attr, is_bias=True)


class Convolution(ConvolutionBase):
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
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype)
        self._set_channels(in_channels, out_channels, groups, data_format)
        self._set_window(kernel_size, stride, padding, dilation)
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"padding_mode must be zeros, reflect, replicate or circular, not {padding_mode!r}")
        if padding_mode != "zeros" and not isinstance(padding, int):
            raise TypeError(f"padding_mode {padding_mode!r} needs one integer as padding, not {padding!r}")
        self.padding_mode = padding_mode
        initializer = Normal(std=math.sqrt(2 / (in_channels * math.prod(self.kernel_size))))
        shape = [out_channels, in_channels // groups, *self.kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=initializer)
        self._create_bias(False if bias is False else bias_attr)
        self.to(device)

    def forward(self, x: VarBase) -> VarBase:
        padding = self.padding
        if self.padding_mode != "zeros":
            x = functional.pad(x, [padding] * 2 * self.rank, self.padding_mode, 0, self.data_format)
            padding = 0
        geometry = self.stride, padding, self.dilation, self.groups
        return convolve(self.rank, x, self.weight, self.bias, *geometry, self.data_format)


class Conv1D(Convolution):
    rank = 1


class Conv2D(Convolution):
    rank = 2


class Conv3D(Convolution):
    rank = 3


class TransposedConvolution(ConvolutionBase):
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
        self._set_channels(in_channels, out_channels, groups, data_format)
        self._set_window(kernel_size, stride, padding, dilation)
        self.output_padding = output_padding
        self.weight = self.create_parameter([in_channels, out_channels // groups, *self.kernel_size], weight_attr)
        self._create_bias(bias_attr)

    def forward(self, x: VarBase, output_size: Size | None = None) -> VarBase:
        extra = self.output_padding if output_size is None else 0
        geometry = self.stride, self.padding, extra, self.dilation, self.groups, output_size
        return convolve_transposed(self.rank, x, self.weight, self.bias, *geometry, self.data_format)


class Conv1DTranspose(TransposedConvolution):
    rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Any = 0,
        output_padding: Size = 0,
        groups: int = 1,  # PaddlePaddle has it before the dilation in this layer only.
        dilation: Size = 1,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
    ) -> None:
        geometry = kernel_size, stride, padding, output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, weight_attr, bias_attr, data_format)


class Conv2DTranspose(TransposedConvolution):
    rank = 2


class Conv3DTranspose(TransposedConvolution):
    rank = 3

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
        data_format: str = "NCDHW",
    ) -> None:
        geometry = kernel_size, stride, padding, output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *geometry, weight_attr, bias_attr, data_format)
