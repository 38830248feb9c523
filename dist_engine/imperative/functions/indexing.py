"""Reading and assigning by index."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_engine.imperative.core import aliases, errors, inplace, spellings
from dist_engine.imperative.core.graph import Version
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import method_only, public
from dist_engine_ops.core.gpu import as_array, copy_of, to_host
from dist_engine_ops.tensor import indexing


def _encoded(index: Any) -> tuple[indexing.Pattern, list[VarBase]]:
    pattern: list[Any] = []
    arrays: list[VarBase] = []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None or item is Ellipsis:
            pattern.append(item and "...")
        elif isinstance(item, slice):
            bounds = (item.start, item.stop, item.step)
            pattern.append(tuple(None if bound is None else operator.index(bound) for bound in bounds))
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            pattern.append(int(item))
        else:
            array = conversion.as_tensor(item)
            if _is_integer(array) and not tracer.read_listeners:  # A program must keep it as an input.
                pattern.append(int(array))
                continue
            pattern.append("array")
            arrays.append(array if array.size or array.dtype.kind != "f" else array.astype("int64"))  # x[[]]
    return tuple(pattern), arrays


def _is_integer(index: VarBase) -> bool:
    return not index.ndim and index.dtype.kind in "iu"


@method_only
def __getitem__(x: VarBase, index: Any) -> VarBase:
    if x.__pair__ is not None:
        spellings.check_indexing(*x.__pair__, index)
    pattern, arrays = _encoded(index)
    part = indexing.get_item(x, *arrays, pattern=pattern)
    if arrays and tracer.read_listeners and all(map(_is_integer, arrays)):
        part.array.flags.writeable = False  # Outside a recording it is a view, and a write would reach `x`.
    return part


def _assign(x: VarBase, index: Any, value: Any, name: str) -> None:
    pattern, arrays = _encoded(index)
    if not isinstance(value, int | float):
        value = value if isinstance(value, VarBase) else conversion.to_tensor(value, x.dtype, x.place)
    if inplace.is_recorded(x, value) or tracer.recorder is not None:
        changed = ... if arrays or tracer.write_listeners else indexing.basic_index(pattern)
        assign = functools.partial(indexing.set_item, pattern=pattern)
        inplace.overwrite(x, name, assign, value, *arrays, changed=changed)
        return
    # With nothing to record, the cost follows the elements assigned and not the whole tensor.
    assigned = getattr(value, "array", value)
    try:
        part, place = indexing.located(x.array, pattern, [to_host(array.array) for array in arrays])
        inplace.write(x if part is x.array else VarBase(part, x.version), name, place, assigned)
    except errors.MISUSE as error:
        raise errors.explained(error, name, [x.array, assigned]) from error


@method_only
def __setitem__(x: VarBase, index: Any, value: Any) -> None:
    _assign(x, index, value, "indexed assignment")


@method_only
def copy_(x: VarBase, source: Any, blocking: bool = True) -> VarBase:
    _assign(x, ..., source, "copy_")
    return x


@method_only
def fill_(x: VarBase, value: float) -> VarBase:
    _assign(x, ..., value, "fill_")
    return x


@method_only
def zero_(x: VarBase) -> VarBase:
    return x.fill_(0)


@method_only
def set_value(x: VarBase, value: Any) -> None:
    """Overwrite the values, with no record in the graph."""
    array = as_array(value.array if isinstance(value, VarBase) else value)
    if array.shape != x.array.shape:
        raise ValueError(f"set_value: a value of shape {list(array.shape)} does not fit {x.name}{x.shape}")
    if not np.can_cast(array.dtype, x.dtype, "same_kind"):
        raise TypeError(f"set_value: {array.dtype} values do not fit {x.name}, which is {x.dtype}")
    inplace.write(x, "set_value", ..., array)


@method_only
def __set_data__(x: VarBase, value: Any) -> None:
    """`x.data = value`. Earlier aliases keep the earlier values, as scripts that swap weights in and out expect."""
    value = conversion.as_tensor(value)
    if (value.shape, value.dtype) != (x.shape, x.dtype):
        raise ValueError(
            f"data at {errors.user_line()}: {value.dtype}{value.shape} cannot replace {x.dtype}{x.shape}. "
            "set_value(values) casts them, layer.astype(dtype) converts a layer, and a new shape needs a new tensor."
        )
    if value.array is x.array:
        return
    if any(getattr(each, "persistable", False) for each in (value, *value.version.live_aliases()) if each is not x):
        errors.warn_user(
            "assigning to data copies the values, and does not tie the two tensors. To copy, write "
            "x.set_value(other). To tie, assign one parameter to both layers."
        )
    for listener in tracer.read_listeners if aliases.aliases_in(x.array, x.version, x) else ():
        listener(x, "assigning to the data of a tensor that has aliases")
    if aliases.can_move(x) or x.slot is not None:
        aliases.part_from(x.array, x.version, x)
    else:
        x.array = copy_of(x.array)
        x.version = Version()
        x.base = None
    set_value(x, value)


def integer_index(name: str, index: Any) -> VarBase:
    tensor = conversion.as_tensor(index)
    if tensor.dtype.kind not in "iu":
        raise TypeError(f"{name} at {errors.user_line()}: the index must hold integers, not {tensor.dtype}")
    return tensor


def is_axis_first(index: Any, axis: Any) -> bool:
    """Whether a call has PyTorch's order, which PaddlePaddle takes too."""
    return isinstance(index, int) and getattr(axis, "ndim", 0) > 0


def slice_index(name: str, index: Any) -> VarBase:
    """A 0-d index, a vector, or one column as a vector."""
    positions = integer_index(name, index)
    positions = positions.flatten() if positions.shape[1:] == [1] else positions
    if positions.ndim > 1:
        raise ValueError(
            f"{name} at {errors.user_line()}: the index must have at most one dimension, not shape {positions.shape}. "
            "For an index per element, use take_along_axis."
        )
    return positions


def _select(name: str, x: VarBase, index: Any, axis: int) -> VarBase:
    pattern = indexing.on_axis(conversion.axis_of(name, axis, x.ndim))
    return indexing.get_item(x, slice_index(name, index), pattern=pattern)


@public()
def gather(x: VarBase, index: Any, axis: int | None = None) -> VarBase:
    """Whole slices of `axis`. The index is 0-d, a vector or one column. `gather(x, axis, index)` is PyTorch's."""
    if is_axis_first(index, axis):
        return take_along_axis(x, axis, index, broadcast=False)
    return _select("gather", x, index, 0 if axis is None else axis)


@public()
def index_select(x: VarBase, index: Any, axis: int = 0) -> VarBase:
    if is_axis_first(index, axis):
        index, axis = axis, index
    return _select("index_select", x, index, axis)


@public()
def take_along_axis(arr: VarBase, indices: Any, axis: int, broadcast: bool = True) -> VarBase:
    axis = conversion.axis_of("take_along_axis", axis, arr.ndim)
    return indexing.take_along_axis(arr, integer_index("take_along_axis", indices), axis=axis, broadcast=broadcast)


@public()
def index_sample(x: VarBase, index: Any) -> VarBase:
    """For each row of a matrix, the elements that the same row of `index` names."""
    index = integer_index("index_sample", index)
    if x.ndim != 2 or index.shape[:-1] != x.shape[:-1]:
        raise ValueError(
            f"index_sample at {errors.user_line()} needs matrices of one height, not {x.shape} and {index.shape}"
        )
    return take_along_axis(x, index, 1)


def coordinates(name: str, index: Any, shape: Sequence[int]) -> list[VarBase]:
    """An index for each of the leading axes of `shape`, from the last axis of `index`."""
    index = integer_index(name, index)
    if not index.ndim or not 1 <= index.shape[-1] <= len(shape):
        raise ValueError(
            f"{name} at {errors.user_line()}: the last axis of an index of shape {index.shape} must hold from 1 to "
            f"{len(shape)} coordinates"
        )
    return list(index.unbind(-1))


@public()
def gather_nd(x: VarBase, index: Any) -> VarBase:
    """The last axis of `index` holds coordinates on the leading axes of `x`."""
    arrays = coordinates("gather_nd", index, x.shape)
    return indexing.get_item(x, *arrays, pattern=("array",) * len(arrays))


@public()
def masked_select(x: VarBase, mask: Any) -> VarBase:
    mask = conversion.as_tensor(mask)
    if mask.dtype.kind != "b":
        raise TypeError(f"masked_select at {errors.user_line()}: the mask must hold booleans, not {mask.dtype}")
    if mask.shape == x.shape and tracer.recorder is None:  # In a program, they may broadcast for another batch.
        return x[mask]
    values: VarBase = mask.where(x, x)  # Both broadcast.
    return values[mask.expand_as(values)]
