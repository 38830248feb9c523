"""Cutting a length into ranges."""

import itertools
from collections.abc import Iterable

from dist_engine_ops.core.arrays import Array


def even_bounds(length: int, parts: int, multiple: int = 1) -> list[int]:
    """Cut `length` into `parts` nearly equal ranges, at multiples of `multiple`. Earlier ones are the longer."""
    units = -(-length // multiple)
    return [min(-(-units * part // parts) * multiple, length) for part in range(parts + 1)]


def between(array: Array, bounds: Iterable[int]) -> list[Array]:
    """Views along the first axis, as `np.split` gives at several times the cost."""
    return [array[start:stop] for start, stop in itertools.pairwise(bounds)]


def parts_of(array: Array, lengths: Iterable[int]) -> list[Array]:
    return between(array, itertools.accumulate(lengths, initial=0))


def even_parts(array: Array, parts: int) -> list[Array]:
    return between(array, even_bounds(len(array), parts))


def overlap(start: int, stop: int, owned: slice) -> slice:
    first = min(max(start, owned.start), owned.stop)
    return slice(first, max(min(stop, owned.stop), first))
