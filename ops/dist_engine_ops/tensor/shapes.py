"""Operators that rearrange elements."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape, channels_first
from dist_engine_ops.core.registry import operator
from dist_engine_ops.tensor.elementwise import pass_gradient, where
from dist_engine_ops.tensor.layouts import channels_last, copied, copy_into, is_large, made_like, reshaped


@operator(view=True)
def reshape(x: Array, *, shape: Shape, zeros_copy: bool = False) -> Array:
    return reshaped(x, with_copied_sizes(shape, x.shape) if zeros_copy else shape)


def with_copied_sizes(shape: Shape, source: Shape) -> Shape:
    """Replace each 0 by the source's size there, unless the source is empty and the result would not be."""
    copied = tuple(source[axis] if size == 0 and axis < len(source) else size for axis, size in enumerate(shape))
    if 0 not in source:
        return copied
    sizes = copied if 0 in copied else shape
    # Any size fits -1 in an empty tensor. It gets the one that it would have in a batch with rows.
    inferred = math.prod(size for size in source if size) // math.prod(size for size in sizes if size > 0)
    return tuple(inferred if size == -1 else size for size in sizes)


@operator(view=True)
def flatten(x: Array, *, start: int, stop: int) -> Array:
    """Merge the axes from `start` up to, but not including, `stop`."""
    return reshaped(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@operator(view=True)
def squeeze(x: Array, *, axes: Shape) -> Array:
    """Drop those of `axes` that have length one."""
    return x.squeeze(tuple([axis for axis in axes if x.shape[axis] == 1]))


@operator(view=True)
def unsqueeze(x: Array, *, axes: Shape) -> Array:
    """Insert axes of length one, which stand at `axes` in the result."""
    shape = list(x.shape)
    for axis in sorted(axes):
        shape.insert(axis, 1)
    return x.reshape(shape)


@squeeze.gradient
@unsqueeze.gradient
@reshape.gradient
@flatten.gradient
def restore_shape(grad: Array, x_shape: Shape) -> Array:
    return reshape(grad, shape=x_shape)


@operator(view=True)
def transpose(x: Array, *, order: Shape) -> Array:
    return x.transpose(order)


@transpose.gradient
def transpose_gradient(grad: Array, order: Shape) -> Array:
    return transpose(grad, order=tuple(map(order.index, range(len(order)))))


@operator(view=True)
def broadcast_to(x: Array, *, shape: Shape) -> Array:
    return np.broadcast_to(x, shape)


@broadcast_to.fast
def broadcast_to_fast(x: Array, *, shape: Shape) -> Array:
    """NumPy's takes as long as a small model's layer."""
    sizes = x.shape or (1,) * len(shape)
    if not x.flags.c_contiguous or len(sizes) != len(shape):
        return NotImplemented
    steps = []
    for size, wanted, step in zip(sizes, shape, x.strides or sizes, strict=True):
        if size != 1 and size != wanted:
            return NotImplemented
        steps.append(0 if size == 1 else step)
    view = np.ndarray(shape, x.dtype, x, 0, steps)
    view.flags.writeable = False
    return view


@operator()
def clone(x: Array) -> Array:
    return x.copy(order="K")


@operator()
def expand(x: Array, *, shape: Shape) -> Array:
    """A writable copy of the broadcast. A size of -1 keeps the input's."""
    kept = (-1,) * (len(shape) - x.ndim) + x.shape
    if len(kept) != len(shape):
        raise ValueError(f"the shape {list(shape)} has fewer dimensions than the input")
    spread = np.broadcast_to(x, [old if new == -1 else new for old, new in zip(kept, shape, strict=True)])
    if is_large(spread) and x.ndim == len(shape) > 3 and x.shape[1] > 1 and math.prod(x.shape[2:]) == 1:
        return channels_first(channels_last(spread))  # A value for each channel becomes an image.
    return copied(spread)


@operator(constants=["model"])
def expand_as(x: Array, model: Array) -> Array:
    return copied(np.broadcast_to(x, model.shape), model)


for copying in (expand, expand_as, broadcast_to, clone):
    copying.gradient(pass_gradient)


@operator()
def concat(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@concat.fast_for_any_dtype
def concat_fast(*parts: Array, axis: int) -> Array:
    first = parts[0]
    if not is_large(first) or any(type(part) is not np.ndarray or part.dtype != first.dtype for part in parts):
        return NotImplemented
    before, beyond = first.shape[:axis], first.shape[axis + 1 :]
    if any(
        part.ndim != first.ndim or (part.shape[:axis], part.shape[axis + 1 :]) != (before, beyond) for part in parts
    ):
        return NotImplemented
    lengths = [part.shape[axis] for part in parts]
    result = made_like(parts, (*before, sum(lengths), *beyond))
    if lengths == [1, 1] and not beyond and first.dtype == np.float32 and all(part.flags.carray for part in parts):
        # Complex numbers and rotary embeddings are made so, and a copy would move one number at a time.
        threads.by_rows(loops.interleaving.interleave, (*map(np.ravel, parts), result.reshape(-1, 2)))
        return result
    for target, part in zip(sections(result, lengths, axis), parts, strict=True):
        copy_into(target, part)
    return result


def sections(x: Array, lengths: Sequence[int], axis: int) -> tuple[Array, ...]:
    leading = (slice(None),) * axis
    return tuple([x[(*leading, slice(*bounds))] for bounds in pairwise(accumulate(lengths, initial=0))])


@concat.gradient
def concat_gradient(grad: Array, parts_shape: Sequence[Shape], axis: int) -> Sequence[Array]:
    return split.all_outputs(grad, sizes=tuple(shape[axis] for shape in parts_shape), axis=axis)


@operator(view=True, many_outputs=True)
def split(x: Array, *, sizes: Shape, axis: int) -> tuple[Array, ...]:
    """One size may be -1, which takes what the others leave."""
    lengths = [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(lengths) != x.shape[axis] or min(lengths) < 0 or sizes.count(-1) > 1:
        raise ValueError(f"sections {list(sizes)} do not add up to {x.shape[axis]}")
    return sections(x, lengths, axis)


@operator(view=True, many_outputs=True)
def split_evenly(x: Array, *, count: int, axis: int) -> tuple[Array, ...]:
    if count < 1 or x.shape[axis] % count:
        raise ValueError(f"axis {axis} has no {count} equal parts")
    return sections(x, [x.shape[axis] // count] * count, axis)


@split_evenly.gradient
@split.gradient
def split_gradient(grad: Sequence[Array], axis: int) -> Array:
    return concat(*grad, axis=axis)


@operator(view=True, many_outputs=True)
def unbind(x: Array, *, count: int, axis: int) -> tuple[Array, ...]:
    """The `count` slices of an axis, without that axis."""
    if x.shape[axis] != count:
        raise ValueError(f"axis {axis} does not have length {count}")
    leading: tuple[Any, ...] = (slice(None),) * axis
    return tuple([x[(*leading, position, ...)] for position in range(count)])


@unbind.gradient
def unbind_gradient(grad: Sequence[Array], axis: int) -> Array:
    return stack(*grad, axis=axis)


@operator()
def stack(*parts: Array, axis: int) -> Array:
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError("the tensors must have one shape")
    widened: tuple[Any, ...] = (*[slice(None)] * axis, None)
    return concat(*[part[widened] for part in parts], axis=axis)


@stack.gradient
def stack_gradient(grad: Array, axis: int) -> Sequence[Array]:
    return unbind.all_outputs(grad, count=grad.shape[axis], axis=axis)


@operator()
def flip(x: Array, *, axes: Shape) -> Array:
    return copied(np.flip(x, axes))


@flip.gradient
def flip_gradient(grad: Array, axes: Shape) -> Array:
    return flip(grad, axes=axes)


@operator()
def roll(x: Array, *, shifts: Shape, axes: Shape | None) -> Array:
    return np.roll(x, shifts, axes)


@roll.fast_for_any_dtype
def roll_fast(x: Array, *, shifts: Shape, axes: Shape | None) -> Array:
    if not is_large(x) or axes is None or not len(shifts) == len(axes) == len(set(axes)):
        return NotImplemented
    moves = [[(slice(None), slice(None))]] * x.ndim
    for shift, axis in zip(shifts, axes, strict=True):
        if offset := shift % x.shape[axis]:
            moves[axis] = [(slice(offset, None), slice(-offset)), (slice(offset), slice(-offset, None))]
    result = made_like([x], x.shape)
    for block in product(*moves):
        target, source = zip(*block, strict=True)
        copy_into(result[target], x[source])
    return result


@roll.gradient
def roll_gradient(grad: Array, shifts: Shape, axes: Shape | None) -> Array:
    return roll(grad, shifts=tuple(-shift for shift in shifts), axes=axes)


@operator()
def triangle(x: Array, *, diagonal: int, lower: bool) -> Array:
    if x.ndim < 2:
        raise ValueError("the input must have 2 dimensions or more")
    return np.tril(x, diagonal) if lower else np.triu(x, diagonal)


@triangle.fast
def triangle_fast(x: Array, *, diagonal: int, lower: bool) -> Array:
    if not is_large(x) or x.ndim < 2:
        return NotImplemented
    below = np.tri(x.shape[-2], x.shape[-1], diagonal - (not lower), bool)
    return where(below, x, 0) if lower else where(below, 0, x)


@triangle.gradient
def triangle_gradient(grad: Array, diagonal: int, lower: bool) -> Array:
    return triangle(grad, diagonal=diagonal, lower=lower)
