"""Convolution."""

from typing import Any

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format, to_format
from dist_engine.nn.functional.windows import Size, padding_sides, pair, sizes, window_over
from dist_engine_ops.nn.convolution import operators
from dist_engine_ops.tensor.batch_shapes import split_axis

__all__ = ["conv1d", "conv2d", "conv2d_transpose"]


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
    x = from_format(x, data_format, 4)
    window = window_over(x, weight.shape[-2:], stride, padding, dilation, data_format)
    return to_format(operators.conv2d(x, weight, bias, window=window, groups=groups), data_format)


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
    """A convolution of images that are one row high."""
    if weight.ndim != 3:
        raise ValueError(f"conv1d at {user_line()}: weight must be [outputs, inputs, size], not {weight.shape}")
    images, filters = (split_axis(each, axis=2, parts=1) for each in (from_format(x, data_format, 3), weight))
    if not isinstance(padding, str):
        padding = (0, 0, *padding_sides(padding, 1, data_format))
    stride = (1, *sizes("stride", stride, 1))
    dilation = (1, *sizes("dilation", dilation, 1))
    return to_format(conv2d(images, filters, bias, stride, padding, dilation, groups).flatten(2), data_format)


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
    """`weight` is [inputs, outputs / groups, height, width]."""
    x = from_format(x, data_format, 4)
    window = window_over(x, weight.shape[-2:], stride, padding, dilation, data_format)
    least = window.least_input((x.shape[2], x.shape[3]))
    extra = pair("output_padding", output_padding)
    if output_size is not None and any(extra):
        raise ValueError("give output_padding or output_size, not both")
    size = (least[0] + extra[0], least[1] + extra[1]) if output_size is None else pair("output_size", output_size)
    if not all(0 <= size[axis] - least[axis] < window.stride[axis] for axis in (0, 1)):
        raise ValueError(
            f"conv2d_transpose at {user_line()}: output_padding and output_size must add less than the stride to "
            f"{list(least)}, and here they make {list(size)}"
        )
    output = operators.conv2d_transpose(x, weight, size=size, window=window, groups=groups)
    if bias is not None and (bias.shape != output.shape[1:2] or bias.dtype != output.dtype):
        raise ValueError(f"conv2d_transpose at {user_line()}: bias must be {output.dtype}{output.shape[1:2]}")
    return to_format(output if bias is None else output + bias.reshape([-1, 1, 1]), data_format)
