"""Collectives among the processes of one host, through memory that they all map.

In each round a rank writes to its own slot, passes a barrier and reads the others' slots. The slots are double
buffered, so one barrier is enough: nobody writes a buffer again before all have arrived at the next barrier.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_engine.base.ranges import even_bounds
from dist_engine.comm.transports.base import UFUNCS, ReduceOp, Transport, Wait, disagreement, slices
from dist_engine.comm.transports.segments import CALL_BYTES, SLOT_BYTES, Segment
from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import FAST_DTYPES

ONE_ROUND_BYTES = 2**15  # Of all ranks together. Up to here, summing everything on each beats a second barrier.

Connect = Callable[[str, Wait], Transport]


@np.errstate(all="ignore")  # Whether infinity is a fault is for the caller to say.
def fold(op: ReduceOp, arrays: Sequence[Array], out: Array) -> None:
    """Combine two or more arrays in their order, for the same bits on every rank. `out` may be one of the first two."""
    combine = UFUNCS[op]
    combine(arrays[0], arrays[1], out=out)
    for array in arrays[2:]:
        combine(out, array, out=out)


class SharedMemoryTransport(Transport):
    """For two ranks or more. `reduce_whole`, `broadcast` and `send` take arrays of any length."""

    capacity = SLOT_BYTES

    def __init__(self, segment: Segment, rank: int, connect: Connect) -> None:
        self._segment = segment
        self._rank = rank
        self._size = segment.size
        self._connect = connect
        self._buffer = 0
        self._unchecked = b""
        self._typed_slots: dict[np.dtype[Any], list[Array]] = {}
        # A dissemination barrier: at stage k, signal the rank 2^k ahead and wait for the one 2^k behind.
        size = segment.size
        semaphores = segment.semaphores
        self._stages = [
            (semaphores[stage * size + (rank + 2**stage) % size], semaphores[stage * size + rank])
            for stage in range(segment.stages)
        ]

    def _slots(self, dtype: np.dtype[Any]) -> Array:
        """Every rank's slot for this round, as the rows of a matrix."""
        if (typed := self._typed_slots.get(dtype)) is None:
            whole = SLOT_BYTES - SLOT_BYTES % dtype.itemsize
            typed = self._typed_slots[dtype] = [slots[:, :whole].view(dtype) for slots in self._segment.slots]
        return typed[self._buffer]

    def _end_round(self, wait: Wait) -> None:
        own = self._unchecked
        self._unchecked = b""
        if not own:
            self._barrier(wait)
        elif (calls := self._exchange_calls(own, wait)) != own * self._size:
            raise disagreement(dict(enumerate(decoded(calls))))

    def _barrier(self, wait: Wait) -> None:
        for ahead, own in self._stages:
            ahead.post()
            own.take(wait)
        self._buffer ^= 1

    def _exchange_calls(self, own: bytes, wait: Wait) -> bytes:
        memory = self._segment.memory
        length = self._size * CALL_BYTES
        start = self._segment.calls_start + self._buffer * length
        memory[start + self._rank * CALL_BYTES : start + (self._rank + 1) * CALL_BYTES] = own
        self._barrier(wait)
        return memory[start : start + length]

    def gather_calls(self, call: str, wait: Wait) -> list[str]:
        """Start a collective as `begin` does, but return every rank's call and leave the comparing to the caller."""
        return decoded(self._exchange_calls(encoded(call), wait))

    def begin(self, call: str, wait: Wait) -> None:
        self._unchecked = encoded(call)

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        fold(op, self.all_gather(array, [len(array)] * self._size, wait), array)

    def reduce_whole(self, array: Array, op: ReduceOp, factor: float, wait: Wait) -> None:
        if op is not ReduceOp.SUM or array.dtype not in FAST_DTYPES:
            super().reduce_whole(array, op, factor, wait)
        elif array.nbytes * self._size > ONE_ROUND_BYTES:
            self._sum_in_ranges(array, float(factor), wait)
        else:
            slots = self._slots(array.dtype)
            slots[self._rank, : len(array)] = array
            self._end_round(wait)
            loops.exchange.sum_slots(slots, float(factor), array)

    def _sum_in_ranges(self, array: Array, factor: float, wait: Wait) -> None:
        """Here ranks write to each other's slots. They stay in one buffer, where barriers keep the phases apart."""
        slots = self._slots(array.dtype)
        bounds = np.array(even_bounds(len(array), self._size))
        step = slots.shape[1] // (self._size - 1)
        start = 0
        loops.exchange.collect_and_offer(array, bounds, start, slots, self._rank)
        while start * self._size < len(array):
            self._end_round(wait)
            loops.exchange.sum_and_return(array, bounds, start, slots, self._rank, factor)
            self._end_round(wait)
            start += step
            loops.exchange.collect_and_offer(array, bounds, start, slots, self._rank)

    def send(self, array: Array, source: int, target: int | None, wait: Wait) -> None:
        """To one rank, or to all if `target` is None. Every rank calls it, and only a target's array changes."""
        for piece in slices(array, SLOT_BYTES):
            slot = self._slots(array.dtype)[source][: len(piece)]
            if self._rank == source:
                slot[:] = piece
            self._end_round(wait)
            if self._rank != source and target in (None, self._rank):
                piece[:] = slot

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        self.send(array, root, None, wait)

    def all_gather(self, array: Array, sizes: Sequence[int], wait: Wait) -> list[Array]:
        arrays = [slot[:size] for slot, size in zip(self._slots(array.dtype), sizes, strict=True)]
        arrays[self._rank][:] = array
        self._end_round(wait)
        return arrays

    def all_to_all(self, parts: Sequence[Array], wait: Wait) -> Sequence[Array]:
        rank = self._rank
        own = parts[self._rank]
        slots = self._slots(parts[0].dtype)
        stride = len(slots[rank]) // self._size
        for other, part in enumerate(parts):
            if other != rank:
                slots[rank][other * stride : other * stride + len(part)] = part
        self._end_round(wait)
        return [own if other == rank else slot[rank * stride :][: len(own)] for other, slot in enumerate(slots)]

    def duplicate(self, name: str, wait: Wait) -> Transport:
        self._end_round(wait)
        return self._connect(name, wait)


def encoded(call: str) -> bytes:
    return call.encode()[:CALL_BYTES].ljust(CALL_BYTES)


def decoded(calls: bytes) -> list[str]:
    return [calls[at : at + CALL_BYTES].decode(errors="replace").rstrip() for at in range(0, len(calls), CALL_BYTES)]
