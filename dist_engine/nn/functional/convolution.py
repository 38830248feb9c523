"""Convolution over `rank` spatial axes. The order of the arguments is PaddlePaddle's, which varies with the rank."""

from operator import index
from typing import Any

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format, to_format
from dist_engine.nn.functional.windows import Size, sizes, window_over
from dist_engine_ops.core.arrays import Shape
from dist_engine_ops.nn.convolution import operators

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def kernel_size(function: str, weight: VarBase, rank: int) -> Shape:
    if weight.ndim != rank + 2:
        raise ValueError(f"{function} at {user_line()}: weight must have {rank + 2} dimensions, not {weight.shape}")
    return tuple(weight.shape[2:])


def group_count(groups: int) -> int:
    return 1 if groups == 1 else index(groups)  # 1.0 is taken too.


def convolve(
    rank: int,
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None,
    stride: Size,
    padding: Any,
    dilation: Size,
    groups: int,
    data_format: str,
) -> VarBase:
    """`weight` is [outputs, inputs / groups, *kernel]."""
    name = f"conv{rank}d"
    x = from_format(x, data_format, rank + 2, name)
    window = window_over(x, kernel_size(name, weight, rank), stride, padding, dilation, data_format)
    return to_format(operators.conv2d(x, weight, bias, window=window, groups=group_count(groups)), data_format)


def convolve_transposed(
    rank: int,
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None,
    stride: Size,
    padding: Any,
    output_padding: Size,
    dilation: Size,
    groups: int,
    output_size: Size | None,
    data_format: str,
) -> VarBase:
    """`weight` is [inputs, outputs / groups, *kernel]."""
    name = f"conv{rank}d_transpose"
    x = from_format(x, data_format, rank + 2, name)
    window = window_over(x, kernel_size(name, weight, rank), stride, padding, dilation, data_format)
    least = window.least_input(tuple(x.shape[2:]))
    extra = sizes("output_padding", output_padding, rank)
    if output_size is None:
        output_size = [length + more for length, more in zip(least, extra, strict=True)]
    elif any(extra):
        raise ValueError("give output_padding or output_size, not both")
    size = sizes("output_size", output_size, rank)
    if min(size) < 1:
        raise ValueError(f"{name} at {user_line()}: the padding leaves an output of size {list(size)}")
    if not all(0 <= size[axis] - least[axis] < window.stride[axis] for axis in range(rank)):
        raise ValueError(
            f"{name} at {user_line()}: output_padding and output_size must add less than the stride to "
            f"{list(least)}, and here they make {list(size)}"
        )
    output = operators.conv2d_transpose(x, weight, bias, size=size, window=window, groups=group_count(groups))
    return to_format(output, data_format)


def conv1d(
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None = None,
    stride: Size = 1,
    padding: Any = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCL",
) -> VarBase:
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv2d(
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None = None,
    stride: Size = 1,
    padding: Any = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCHW",
) -> VarBase:
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv3d(
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None = None,
    stride: Size = 1,
    padding: Any = 0,
    dilation: Size = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
) -> VarBase:
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv1d_transpose(
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None = None,
    stride: Size = 1,
    padding: Any = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
    output_size: Size | None = None,
    data_format: str = "NCL",
) -> VarBase:
    geometry = stride, padding, output_padding, dilation, groups, output_size
    return convolve_transposed(1, x, weight, bias, *geometry, data_format)


def conv2d_transpose(
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None = None,
    stride: Size = 1,
    padding: Any = 0,
    output_padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    output_size: Size | None = None,
    data_format: str = "NCHW",
) -> VarBase:
    geometry = stride, padding, output_padding, dilation, groups, output_size
    return convolve_transposed(2, x, weight, bias, *geometry, data_format)


def conv3d_transpose(
    x: VarBase,
    weight: VarBase,
    bias: VarBase | None = None,
    stride: Size = 1,
    padding: Any = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
    output_size: Size | None = None,
    data_format: str = "NCDHW",
) -> VarBase:
    geometry = stride, padding, output_padding, dilation, groups, output_size
    return convolve_transposed(3, x, weight, bias, *geometry, data_format)
