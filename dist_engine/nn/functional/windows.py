"""The ways in which users write a window's size, stride and padding."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from dist_engine.imperative.functions.conversion import integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import is_channels_last
from dist_engine_ops.core.arrays import Pair, Shape
from dist_engine_ops.nn.windows import Padding, Window

Size: TypeAlias = int | Sequence[int]


def sizes(name: str, value: Size, rank: int) -> Shape:
    """A number for each of `rank` spatial axes."""
    values = integers(value)
    if len(values) not in (1, rank):
        raise ValueError(f"{name} must be one integer, or one for each of {rank} spatial axes, not {value!r}")
    return values * (rank // len(values))


def padding_sides(padding: Any, rank: int, data_format: str) -> Shape:
    """Before and after for each spatial axis: from one number, one an axis, two an axis, or a pair for every axis."""
    if isinstance(padding, Sequence) and len(padding) == rank + 2 and isinstance(padding[0], Sequence):
        spatial = list(padding)
        if any((*spatial.pop(-1 if is_channels_last(data_format) else 1), *spatial.pop(0))):
            raise ValueError(f"padding {padding!r} must leave the batch and the channels as they are")
        padding = [side for before, after in spatial for side in (before, after)]
    sides = integers(padding)
    return sides if len(sides) == 2 * rank else tuple(side for side in sizes("padding", sides, rank) for _ in range(2))


def window_over(x: VarBase, size: Size, stride: Size, padding: Any, dilation: Size, data_format: str) -> Window:
    """For `x` with its channels first. `padding` may also be "same" or "valid"."""
    rank = x.ndim - 2
    window = Window(
        sizes("kernel_size", size, rank),
        sizes("stride", stride, rank),
        ((0, 0),) * rank,
        sizes("dilation", dilation, rank),
    )
    if min(window.size) < 1:
        raise ValueError(f"kernel_size must be positive, not {size!r}")
    if min(window.stride) < 1:
        raise ValueError(f"stride must be positive, not {stride!r}")
    if isinstance(padding, str):
        if padding.lower() not in ("same", "valid"):
            raise ValueError(f"padding must be numbers, 'same' or 'valid', not {padding!r}")
        return window._replace(padding=same_padding(window, x.shape[2:])) if padding.lower() == "same" else window
    sides = padding_sides(padding, rank, data_format)
    return window._replace(padding=tuple(zip(sides[::2], sides[1::2], strict=True)))


def same_padding(window: Window, image: Sequence[int]) -> Padding:
    """What makes the output's size the input's divided by the stride, rounded up."""

    def along(axis: int) -> Pair:
        span = window.dilation[axis] * (window.size[axis] - 1) + 1
        stride = window.stride[axis]
        total = max((-(-image[axis] // stride) - 1) * stride + span - image[axis], 0)
        return total // 2, total - total // 2

    return tuple(map(along, range(len(image))))
