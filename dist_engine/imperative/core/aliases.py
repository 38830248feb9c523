"""Keeping the tensors that share one piece of memory together when it moves, and parting them when it is reused."""

import math
from typing import Any, NamedTuple

import numpy as np

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.graph import Accumulator, Version
from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import ARRAYS, address_of, copy_of


class ViewLayout(NamedTuple):
    """Where a view lies in a C-ordered array, counted in elements. With no `steps`, the view is C-ordered too."""

    offset: int
    shape: Shape
    steps: Shape | None

    def view_of(self, whole: Array) -> Array:
        if self.steps is not None:
            strides = [step * whole.itemsize for step in self.steps]
            return np.ndarray(self.shape, whole.dtype, whole, self.offset * whole.itemsize, strides)
        if self.shape == whole.shape:
            return whole
        return whole.reshape(-1)[self.offset : self.offset + math.prod(self.shape)].reshape(self.shape)


def layout_in(part: Array, whole: Array) -> ViewLayout | None:
    """None if a C-ordered copy of `whole` has no view that is this part."""
    if type(part) is not type(whole) or part.dtype != whole.dtype:
        return None
    offset = (address_of(part) - address_of(whole)) // whole.itemsize
    if (offset, part.shape, part.strides) == (0, whole.shape, whole.strides):
        return ViewLayout(0, part.shape, None)
    steps = tuple(stride // whole.itemsize for stride in part.strides)
    reaches = [step * (length - 1) for step, length in zip(steps, part.shape, strict=True)]
    first = offset + sum(reach for reach in reaches if reach < 0)
    last = offset + sum(reach for reach in reaches if reach > 0)
    if not whole.flags.carray or first < 0 or last >= whole.size:
        return None
    if part.flags.carray:
        return ViewLayout(offset, part.shape, None)
    return ViewLayout(offset, part.shape, steps) if isinstance(whole, np.ndarray) else None


def aliases_in(memory: Array, version: Version, besides: Any = None) -> list[tuple[Any, ViewLayout | None]]:
    """The live aliases of `memory`, each with its layout. That is None for one that cannot be given other memory."""
    found = []
    for alias in version.live_aliases():
        array = getattr(alias, "array", alias)  # An array that was lent to another library stands for itself.
        if alias is not besides and isinstance(array, type(memory)) and np.may_share_memory(array, memory):
            fixed = array is alias or alias.slot is not None
            found.append((alias, None if fixed else layout_in(array, memory)))
    return found


def can_move(tensor: Any) -> bool:
    """Whether every alias could follow it into other memory."""
    return all(layout is not None for _, layout in aliases_in(tensor.array, tensor.version, tensor))


def require_movable(tensor: Any, reason: str) -> None:
    if not can_move(tensor):
        raise RuntimeError(
            f"{user_line()}: the memory of {tensor.name}{tensor.shape} must move {reason}, and is shared with a larger "
            "tensor, another parameter or another library, which cannot follow. Use a clone() for one of them."
        )


def follow(version: Version, old: Array, new: Array) -> None:
    """Give the aliases of `old` the same parts of `new`, which is C-ordered."""
    for alias, layout in aliases_in(old, version):
        if layout is not None:
            alias.array = layout.view_of(new)


def part_from(memory: Array, version: Version, besides: Any = None) -> None:
    """Before `memory` is used for other values, give its aliases a copy of the present ones."""
    aliases = aliases_in(memory, version, besides)
    leaving = [(alias, layout) for alias, layout in aliases if hasattr(alias, "array") and alias.slot is None]
    if not leaving:
        return
    copy = copy_of(memory, "C")
    own_version = Version()
    for alias, layout in leaving:
        alias.array = copy_of(alias.array) if layout is None else layout.view_of(copy)
        alias.version = own_version
        own_version.add_alias(alias)
        if layout is None or alias.base is besides:
            alias.base = None


def release_gradient(accumulator: Accumulator) -> None:
    """Call before the stored gradient is dropped or replaced, so that a kept `grad` stays as it is."""
    if accumulator.version.aliases and isinstance(accumulator.gradient, ARRAYS):
        part_from(accumulator.gradient, accumulator.version)
    accumulator.version.aliases = None


def clear_gradient(accumulator: Accumulator, set_to_zero: bool) -> None:
    release_gradient(accumulator)
    if set_to_zero and isinstance(accumulator.gradient, ARRAYS):
        accumulator.assign(np.zeros_like(accumulator.gradient))
    else:
        accumulator.gradient = None
