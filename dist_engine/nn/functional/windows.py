"""The ways in which users write a window's size, stride and padding."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from dist_engine.imperative.functions.conversion import integers
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.arrays import Pair
from dist_engine_ops.windows import Padding, Window

Size: TypeAlias = int | Sequence[int]


def pair(name: str, value: Size) -> Pair:
    values = integers(value)
    if len(values) not in (1, 2):
        raise ValueError(f"{name} must be one integer or two, not {value!r}")
    return values[0], values[-1]


def window_over(x: VarBase, size: Size, stride: Size, padding: Any, dilation: Size = 1) -> Window:
    """`padding` is one integer, [height, width], [top, bottom, left, right], "same" or "valid"."""
    if x.ndim != 4:
        raise ValueError(f"the input must be [batch, channels, height, width], not {x.shape}")
    window = Window(pair("kernel_size", size), pair("stride", stride), ((0, 0), (0, 0)), pair("dilation", dilation))
    if isinstance(padding, str):
        if padding.lower() not in ("same", "valid"):
            raise ValueError(f"padding must be numbers, 'same' or 'valid', not {padding!r}")
        return window._replace(padding=same_padding(window, x.shape[2:])) if padding.lower() == "same" else window
    sides = integers(padding)
    if len(sides) != 4:
        height, width = pair("padding", sides)
        sides = (height, height, width, width)
    return window._replace(padding=((sides[0], sides[1]), (sides[2], sides[3])))


def same_padding(window: Window, image: Sequence[int]) -> Padding:
    """What makes the output's size the input's divided by the stride, rounded up."""

    def along(axis: int) -> Pair:
        span, stride = window.dilation[axis] * (window.size[axis] - 1) + 1, window.stride[axis]
        total = max((-(-image[axis] // stride) - 1) * stride + span - image[axis], 0)
        return total // 2, total - total // 2

    return along(0), along(1)
