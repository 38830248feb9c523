"""Sums over ranks that share memory, and gradients that travel as bfloat16.

In a large sum, rank r owns `array[bounds[r]:bounds[r + 1]]`. A rank's slot has a part for each other rank. A round
moves one part's worth of every range, beginning `start` elements into it. Sums go back in the cache lines that brought
their terms, so that a line changes cores twice a round and not four times.
"""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.loops.compiler import inlined, loop


@loop
def sum_slots(slots: Array, factor: float, result: Array) -> None:
    for index in range(len(result)):
        result[index] = slots[0, index]
    for rank in range(1, len(slots)):
        for index in range(len(result)):
            result[index] += slots[rank, index]
    for index in range(len(result)):
        result[index] *= slots.dtype.type(factor)


@inlined
def part_for(slot: Array, sender: int, owner: int, ranks: int) -> Array:
    length = len(slot) // (ranks - 1)
    return slot[(owner - sender - 1) % ranks * length :][:length]


@inlined
def piece(array: Array, bounds: Array, owner: int, start: int, length: int) -> Array:
    return array[bounds[owner] : bounds[owner + 1]][max(start, 0) : start + length]


@loop
def collect_and_offer(array: Array, bounds: Array, start: int, slots: Array, rank: int) -> None:
    """Take the last round's sums from this rank's slot, and leave this round's terms in their place."""
    for owner in range(len(slots)):
        if owner == rank:
            continue
        part = part_for(slots[rank], rank, owner, len(slots))
        sums, terms = (
            piece(array, bounds, owner, start - len(part), len(part)),
            piece(array, bounds, owner, start, len(part)),
        )
        both = min(len(sums), len(terms))
        for index in range(both):
            sums[index], part[index] = part[index], terms[index]
        sums, terms, part = sums[both:], terms[both:], part[both:]
        for index in range(len(sums)):
            sums[index] = part[index]
        for index in range(len(terms)):
            part[index] = terms[index]


@loop
def sum_and_return(array: Array, bounds: Array, start: int, slots: Array, rank: int, factor: float) -> None:
    """Add up the terms for this rank's range, and overwrite each with `factor` times the sum."""
    ranks = len(slots)
    last = part_for(slots[(rank - 1) % ranks], rank - 1, rank, ranks)
    own = piece(array, bounds, rank, start, len(last))
    for sender in range(rank + 1, rank + ranks - 1):
        part = part_for(slots[sender % ranks], sender, rank, ranks)
        for index in range(len(own)):
            own[index] += part[index]
    for index in range(len(own)):
        own[index] = last[index] = (own[index] + last[index]) * own.dtype.type(factor)
    for sender in range(rank + 1, rank + ranks - 1):
        part = part_for(slots[sender % ranks], sender, rank, ranks)
        for index in range(len(own)):
            part[index] = own[index]


@inlined
def rounded(value: np.float32) -> np.uint16:
    """The upper half of its bits, to nearest and ties to even. A carry could turn a NaN into a number."""
    bits = np.float32(value).view(np.uint32)
    nearest = np.uint32(bits + np.uint32(0x7FFF) + (np.uint32(bits >> 16) & np.uint32(1)))
    return np.uint16(0x7FC0 if np.isnan(value) else nearest >> 16)


@inlined
def widened(half: np.uint16) -> np.float32:
    return np.uint32(np.uint32(half) << 16).view(np.float32)


@loop
def round_to_bfloat16(values: Array, halves: Array) -> None:
    for index in range(len(values)):
        halves[index] = rounded(values[index])


@loop
def widen(halves: Array, values: Array) -> None:
    for index in range(len(halves)):
        values[index] = widened(halves[index])


@loop
def add_widened(halves: Array, total: Array) -> None:
    for index in range(len(halves)):
        total[index] += widened(halves[index])
