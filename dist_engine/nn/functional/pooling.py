"""Pooling over `rank` spatial axes. The order of the arguments is PaddlePaddle's, which varies with the rank."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.conversion import integers, to_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import CHANNELS_FIRST, CHANNELS_LAST, from_format, is_channels_last, to_format
from dist_engine.nn.functional.windows import Size, sizes, window_over
from dist_engine_ops.core.arrays import Shape
from dist_engine_ops.nn import average_pooling, pooling
from dist_engine_ops.tensor import indexing
from dist_engine_ops.tensor.batch_shapes import filled_after

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

OutputSize: TypeAlias = int | Sequence[int | None]  # None keeps the input's.
Maxima: TypeAlias = Any  # A tensor, or with `return_mask` that and each one's position in its flattened image.


def max_pool(
    rank: int,
    x: VarBase,
    kernel_size: Size,
    stride: Size | None,
    padding: Any,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
) -> Maxima:
    x = from_format(x, data_format, rank + 2, f"max_pool{rank}d")
    window = window_over(x, kernel_size, kernel_size if stride is None else stride, padding, 1, data_format)
    if ceil_mode:
        window = window.rounded_up(tuple(x.shape[2:]))
    maxima = to_format(pooling.max_pool2d(x, window=window), data_format)
    return (maxima, to_format(pooling.winner_positions(x, window=window), data_format)) if return_mask else maxima


def avg_pool(
    rank: int,
    x: VarBase,
    kernel_size: Size,
    stride: Size | None,
    padding: Any,
    ceil_mode: bool,
    exclusive: bool,
    divisor_override: float | None,
    data_format: str,
) -> VarBase:
    """As in PaddlePaddle, `divisor_override` scales each mean by the whole window's area over that divisor."""
    if divisor_override is not None and not divisor_override > 0:
        raise ValueError(f"divisor_override must be positive, not {divisor_override}")
    x = from_format(x, data_format, rank + 2, f"avg_pool{rank}d")
    window = window_over(x, kernel_size, kernel_size if stride is None else stride, padding, 1, data_format)
    means = average_pooling.avg_pool2d(x, window=window, ceil_mode=bool(ceil_mode), exclusive=bool(exclusive))
    return to_format(means * (math.prod(window.size) / divisor_override) if divisor_override else means, data_format)


def adaptive_size(x: VarBase, output_size: Any) -> Shape:
    if isinstance(output_size, Sequence) and len(output_size) == x.ndim - 2:
        output_size = [own if size is None else size for size, own in zip(output_size, x.shape[2:], strict=True)]
    return sizes("output_size", output_size, x.ndim - 2)


def adaptive_avg_pool(rank: int, x: VarBase, output_size: OutputSize, data_format: str) -> VarBase:
    x = from_format(x, data_format, rank + 2, f"adaptive_avg_pool{rank}d")
    return to_format(average_pooling.adaptive_avg_pool2d(x, size=adaptive_size(x, output_size)), data_format)


def adaptive_max_pool(rank: int, x: VarBase, output_size: OutputSize, return_mask: bool) -> Maxima:
    """Uneven windows are laid side by side, and made even by repeating their last positions."""
    name = f"adaptive_max_pool{rank}d"
    x = from_format(x, CHANNELS_FIRST[rank], rank + 2, name)
    image, size = tuple(x.shape[2:]), adaptive_size(x, output_size)
    if min(*image, *size) < 1:
        raise ValueError(f"{name} at {user_line()}: cannot pool {list(image)} to {list(size)}")
    if not any(length % count for length, count in zip(image, size, strict=True)):
        even = [length // count for length, count in zip(image, size, strict=True)]
        return max_pool(rank, x, even, None, 0, return_mask, False, CHANNELS_FIRST[rank])
    sources, kernel_size = [], []
    for axis, spans in enumerate(average_pooling.adaptive_spans(image, size)):
        starts, stops, lengths = np.array(spans).T
        kernel_size.append(int(lengths.max()))
        sources.append(np.minimum(starts[:, None] + np.arange(lengths.max()), stops[:, None] - 1).reshape(-1))
        if image[axis] % size[axis]:
            x = x[*[slice(None)] * (2 + axis), sources[axis]]
    pooled = max_pool(rank, x, kernel_size, None, 0, return_mask, False, CHANNELS_FIRST[rank])
    if not return_mask:
        return pooled
    positions = to_tensor(np.ravel_multi_index(np.ix_(*sources), image).reshape(-1), "int32", x.place)
    return pooled[0], positions[pooled[1]]


def max_unpool(
    rank: int,
    x: VarBase,
    indices: VarBase,
    kernel_size: Size,
    stride: Size | None,
    padding: Size,
    data_format: str,
    output_size: Sequence[int] | None,
) -> VarBase:
    """Zeros, with each value of `x` where `indices`, a max pooling's mask, says."""
    name = f"max_unpool{rank}d"
    x, indices = (from_format(each, data_format, rank + 2, name) for each in (x, indices))
    if x.shape != indices.shape:
        raise ValueError(f"{name} at {user_line()}: the input {x.shape} and indices {indices.shape} must be alike")
    window = window_over(x, kernel_size, kernel_size if stride is None else stride, integers(padding), 1, data_format)
    size = least = window.least_input(tuple(x.shape[2:]))
    if output_size is not None:
        size = integers(output_size)
        if len(size) == rank + 2:
            size = size[1:-1] if is_channels_last(data_format) else size[2:]
    if len(size) != rank or min(size) < 1 or any(abs(size[at] - least[at]) >= window.stride[at] for at in range(rank)):
        raise ValueError(
            f"{name} at {user_line()}: output_size {list(size)} must be positive and within a stride of {list(least)}"
        )
    layout = CHANNELS_LAST[rank - 1]  # In which pooling leaves its results.
    values, positions = (to_format(each, layout).flatten(1, rank) for each in (x, indices))
    positions = pooling.checked_positions(positions, count=math.prod(size))
    zeros = filled_after(values, shape=(None, math.prod(size), None), value=0.0)
    output = indexing.put_along_axis(zeros, values, positions, axis=1, accumulate=False)
    return to_format(from_format(output.reshape([x.shape[0], *size, x.shape[1]]), layout), data_format)


def max_pool1d(
    x: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
) -> Maxima:
    return max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL")


def max_pool2d(
    x: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
) -> Maxima:
    return max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def max_pool3d(
    x: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
) -> Maxima:
    return max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def avg_pool1d(
    x: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
) -> VarBase:
    return avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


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
    return avg_pool(2, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


def avg_pool3d(
    x: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
) -> VarBase:
    return avg_pool(3, x, kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format)


def adaptive_avg_pool1d(x: VarBase, output_size: OutputSize) -> VarBase:
    return adaptive_avg_pool(1, x, output_size, "NCL")


def adaptive_avg_pool2d(x: VarBase, output_size: OutputSize, data_format: str = "NCHW") -> VarBase:
    return adaptive_avg_pool(2, x, output_size, data_format)


def adaptive_avg_pool3d(x: VarBase, output_size: OutputSize, data_format: str = "NCDHW") -> VarBase:
    return adaptive_avg_pool(3, x, output_size, data_format)


def adaptive_max_pool1d(x: VarBase, output_size: OutputSize, return_mask: bool = False) -> Maxima:
    return adaptive_max_pool(1, x, output_size, return_mask)


def adaptive_max_pool2d(x: VarBase, output_size: OutputSize, return_mask: bool = False) -> Maxima:
    return adaptive_max_pool(2, x, output_size, return_mask)


def adaptive_max_pool3d(x: VarBase, output_size: OutputSize, return_mask: bool = False) -> Maxima:
    return adaptive_max_pool(3, x, output_size, return_mask)


def max_unpool1d(
    x: VarBase,
    indices: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    data_format: str = "NCL",
    output_size: Sequence[int] | None = None,
) -> VarBase:
    return max_unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool2d(
    x: VarBase,
    indices: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    data_format: str = "NCHW",
    output_size: Sequence[int] | None = None,
) -> VarBase:
    return max_unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size)


def max_unpool3d(
    x: VarBase,
    indices: VarBase,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    data_format: str = "NCDHW",
    output_size: Sequence[int] | None = None,
) -> VarBase:
    return max_unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size)
