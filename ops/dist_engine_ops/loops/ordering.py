"""Searching rows of floats. NaN counts as the largest."""

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop
from dist_engine_ops.loops.pointers import row_of


@inlined
def is_less(first: float, second: float) -> bool:
    return (first < second) | ((second != second) & (first == first))


@inlined
def precedes(first: float, second: float, descending: bool) -> bool:
    return is_less(second, first) if descending else is_less(first, second)


@loop
def first_positions(x: Array, order: Array, descending: bool) -> None:
    """An insertion sort of each row that keeps only as many positions as `order` has room for."""
    count, sign = order.shape[1], -1 if descending else 1
    for row in range(len(x)):
        values, kept = row_of(x, row), row_of(order, row)
        last = values[0]
        for position in range(x.shape[1]):
            value = values[position]
            # The first test settles most elements, and the second those where one is NaN.
            if position >= count and (sign * value >= sign * last or not precedes(value, last, descending)):
                continue
            place = min(position, count - 1)
            while place and precedes(value, values[kept[place - 1]], descending):
                kept[place] = kept[place - 1]
                place -= 1
            kept[place] = position
            last = values[kept[min(position, count - 1)]]


@loop
def search(x: Array, places: Array, bounds: Array, right: bool) -> None:
    """One row of bounds serves all of `x`, or each row has its own. The places start at zero.

    The binary searches of a row advance together, so that none waits for a load or mispredicts a branch.
    """
    for row in range(len(x)):
        own, values, found = row_of(bounds, min(row, len(bounds) - 1)), row_of(x, row), row_of(places, row)
        left = bounds.shape[1] + 1
        while left > 1:
            half = left >> 1
            for column in range(x.shape[1]):
                value, bound = values[column], own[found[column] + half - 1]
                found[column] += half * (not is_less(value, bound) if right else is_less(bound, value))
            left -= half
