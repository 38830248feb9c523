"""Collectives among the processes of one host, through memory that they all map.

In each round a rank writes to its own slot, passes a barrier and reads the others' slots. The slots are double
buffered, so one barrier is enough: nobody writes a buffer again before all have arrived at the next barrier.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_engine.base.ranges import even_bounds
from dist_engine.comm.transports.base import DisagreementError, Transport, Visit, Wait, pieces_of
from dist_engine.comm.transports.combining import Combiner, ReduceOp
from dist_engine.comm.transports.segments import CALL_BYTES, SLOT_BYTES, Segment
from dist_engine_ops import loops
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import FAST_DTYPES

ONE_ROUND_BYTES = 2**15  # Of all ranks together. Up to here, summing everything on each beats a second barrier.


class SharedMemoryTransport(Transport):
    """For two ranks or more."""

    def __init__(self, segment: Segment, rank: int) -> None:
        self.rank = rank
        self.size = size = segment.size
        self._segment = segment
        self._buffer = 0
        self._unchecked = b""
        self._typed_slots: dict[np.dtype[Any], list[Array]] = {}
        # A dissemination barrier: at stage k, signal the rank 2^k ahead and wait for the one 2^k behind.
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
        elif (calls := self._exchange_calls(own, wait)) != own * self.size:
            raise DisagreementError(dict(enumerate(decoded(calls))))

    def _barrier(self, wait: Wait) -> None:
        for ahead, own in self._stages:
            ahead.post()
            own.take(wait)
        self._buffer ^= 1

    def _exchange_calls(self, own: bytes, wait: Wait) -> bytes:
        memory = self._segment.memory
        length = self.size * CALL_BYTES
        start = self._segment.calls_start + self._buffer * length
        memory[start + self.rank * CALL_BYTES : start + (self.rank + 1) * CALL_BYTES] = own
        self._barrier(wait)
        return memory[start : start + length]

    def gather_calls(self, call: str, wait: Wait) -> list[str]:
        """Start a collective as `begin` does, but return every rank's call and leave the comparing to the caller."""
        return decoded(self._exchange_calls(encoded(call), wait))

    def begin(self, call: str, wait: Wait) -> None:
        self._unchecked = encoded(call)

    def all_reduce(self, array: Array, combiner: Combiner, wait: Wait) -> None:
        is_float_sum = combiner.op is ReduceOp.SUM and array.dtype in FAST_DTYPES
        if array.nbytes * self.size <= ONE_ROUND_BYTES:
            slots = self._slots(array.dtype)
            slots[self.rank, : len(array)] = array
            self._end_round(wait)
            if is_float_sum:
                loops.exchange.sum_slots(slots, combiner.factor, array)
            else:
                combiner.fold([slot[: len(array)] for slot in slots], array)
        elif is_float_sum:
            self._sum_in_ranges(array, combiner.factor, wait)
        else:
            super().all_reduce(array, combiner, wait)

    def _sum_in_ranges(self, array: Array, factor: float, wait: Wait) -> None:
        """Here ranks write to each other's slots. They stay in one buffer, where barriers keep the phases apart."""
        slots = self._slots(array.dtype)
        bounds = np.array(even_bounds(len(array), self.size))
        step = slots.shape[1] // (self.size - 1)
        start = 0
        loops.exchange.collect_and_offer(array, bounds, start, slots, self.rank)
        while start * self.size < len(array):
            self._end_round(wait)
            loops.exchange.sum_and_return(array, bounds, start, slots, self.rank, factor)
            self._end_round(wait)
            start += step
            loops.exchange.collect_and_offer(array, bounds, start, slots, self.rank)

    def all_gather(self, parts: Sequence[Array], wait: Wait) -> None:
        for _, pieces in pieces_of(parts, SLOT_BYTES):
            slots = self._slots(parts[0].dtype)
            slots[self.rank, : len(pieces[self.rank])] = pieces[self.rank]
            self._end_round(wait)
            for rank, piece in enumerate(pieces):
                if rank != self.rank and len(piece):
                    piece[:] = slots[rank, : len(piece)]

    def all_to_all(self, parts: Sequence[Array], visit: Visit, wait: Wait) -> None:
        rank = self.rank
        for start, pieces in pieces_of(parts, SLOT_BYTES // self.size):
            own = pieces[rank]
            slots = self._slots(own.dtype)
            stride = slots.shape[1] // self.size
            for other, piece in enumerate(pieces):
                if other != rank:
                    slots[rank, other * stride : other * stride + len(piece)] = piece
            self._end_round(wait)
            received = list(slots[:, rank * stride : rank * stride + len(own)])
            received[rank] = own
            visit(slice(start, start + len(own)), received)


def encoded(call: str) -> bytes:
    return call.encode()[:CALL_BYTES].ljust(CALL_BYTES)


def decoded(calls: bytes) -> list[str]:
    return [calls[at : at + CALL_BYTES].decode(errors="replace").rstrip() for at in range(0, len(calls), CALL_BYTES)]
