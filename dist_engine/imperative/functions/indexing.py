"""Reading and assigning by index."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from dist_engine.imperative import errors, inplace, varbase
from dist_engine.imperative import tracer as tracing
from dist_engine.imperative.functions import conversion
from dist_engine_ops import indexing

if TYPE_CHECKING:
    from dist_engine.imperative.varbase import VarBase


def encoded(index: Any) -> tuple[indexing.Pattern, list[VarBase]]:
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
            pattern.append("array")
            arrays.append(array if array.size or array.dtype.kind != "f" else array.astype("int64"))  # x[[]]
    return tuple(pattern), arrays


def get_item(x: VarBase, index: Any) -> VarBase:
    pattern, arrays = encoded(index)
    return indexing.get_item(x, *arrays, pattern=pattern)


def set_item(x: VarBase, index: Any, value: Any, name: str = "indexed assignment") -> None:
    pattern, arrays = encoded(index)
    if not isinstance(value, int | float):
        value = value if isinstance(value, varbase.VarBase) else conversion.to_tensor(value, x.dtype)
    if inplace.is_recorded(x, value) or tracing.tracer.recorder is not None:
        inplace.overwrite(x, name, lambda *inputs: indexing.set_item(*inputs, pattern=pattern), value, *arrays)
        return
    # With nothing to record, the cost follows the elements assigned and not the whole tensor.
    assigned = getattr(value, "array", value)
    try:
        inplace.write(x, name, indexing.numpy_index(pattern, [array.array for array in arrays]), assigned)
    except errors.MISUSE as error:
        raise errors.explained(error, name, [x.array, assigned]) from error
