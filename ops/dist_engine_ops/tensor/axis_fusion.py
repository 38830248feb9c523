"""Running a function that reduces along one axis, such as softmax, in one pass over memory of any layout."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine_ops import loops
from dist_engine_ops.core import threads
from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.tensor.fusion import MOST_LAUNCHES, SETTINGS, is_broadcast

WORK = 4  # Of an element, against one that is only moved.


class AxisLaunch(NamedTuple):
    """How to compute a function for arguments of certain shapes, strides and dtypes."""

    loop: Any
    model: int  # The argument whose layout the results take.
    shapes: list[Shape]  # Of the results.
    length: int  # Of the axis.


_launches: dict[tuple[Any, ...], AxisLaunch | None] = {}


def fused_along(function: Callable[..., Any], *arguments: Any, axis: int, totals: int = 0) -> Any:
    """`function(*arguments, axis=axis)`, for float arrays that broadcast together, numbers and settings.

    The function is written in elementwise operators, and in sums, means and maxima that keep the axis. Its results lie
    in memory as the first whole array does. The last `totals` of them may come summed over the other axes.
    """
    key: list[Any] = [function, axis]
    for each in arguments:
        if isinstance(each, np.ndarray):
            key.append((each.shape, each.strides, each.dtype))
        else:
            key.append(each if type(each) in SETTINGS else float)
    try:
        launch = _launches[tuple(key)]
    except KeyError:
        if len(_launches) >= MOST_LAUNCHES:
            _launches.clear()
        launch = _launches[tuple(key)] = planned(function, arguments, axis, totals)
    if launch is None:
        return function(*arguments, axis=axis)
    model = arguments[launch.model]
    results = [np.empty_like(model, shape=shape) for shape in launch.shapes]
    loop, values = launch.loop, (*arguments, *results)
    if WORK * model.size < threads.LEAST_WORK and not totals:  # A small model's step costs by the call.
        loop.call(*values, scratch := np.empty(loop.scratch, model.dtype), scratch, 0, loop.items)
    else:
        sums = threads.summed(run_items, [range(loop.items)], loop, values, model.dtype, work=WORK * model.size)
        results.extend(sums.sum(2)[:, : launch.length])
    return tuple(results) if len(results) > 1 else results[0]


def run_items(items: range, loop: Any, values: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    totals = np.zeros(loop.totals, dtype)
    loop.call(*values, totals, np.empty(loop.scratch, dtype), items.start, len(items))
    return totals


def planned(function: Callable[..., Any], arguments: Sequence[Any], axis: int, totals: int) -> AxisLaunch | None:
    """None where NumPy must compute it."""
    arrays = {at: each for at, each in enumerate(arguments) if isinstance(each, np.ndarray)}
    shape = np.broadcast(*arrays.values()).shape
    whole = [at for at, array in arrays.items() if array.shape == shape]
    if not whole or 0 in shape or shape[axis] == 1 or len({array.dtype for array in arrays.values()}) > 1:
        return None
    model, axis = min(whole, key=lambda at: is_broadcast(arrays[at])), axis % len(shape) - len(shape)
    source = function, loops.along_axis.description(arguments, axis), totals
    item_shape = (*shape[:axis], 1, *shape[len(shape) + axis + 1 :])
    shapes = [shape if term.varies else item_shape for term in loops.along_axis.traced(*source).results]
    results = [np.empty_like(arrays[model], shape=each) for each in shapes]
    loop = loops.along_axis.bound_loop(source, (*arguments, *results), np.empty_like(arrays[model]), axis)
    return AxisLaunch(loop, model, shapes, shape[axis])
