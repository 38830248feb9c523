"""Collectives among the processes of one host, through memory that they all map.

In each turn a rank writes to its own slot, passes a barrier and reads the others' slots. Turns alternate between two
sets of slots, so one barrier is enough: nobody writes a set again before all have arrived at the next barrier.
"""

import mmap
import os
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine.comm.communicator import even_bounds
from dist_engine.comm.errors import disagreement
from dist_engine.comm.semaphores import SEMAPHORE_BYTES, Semaphore
from dist_engine.comm.transport import UFUNCS, ReduceOp, Transport, Wait
from dist_engine_ops.arrays import Array

SLOT_BYTES = 2**19  # A slice stays in the cache between its copy and its sum.
CALL_BYTES = 256
ONE_TURN_BYTES = 2**14  # Up to here, summing everything on every rank costs less than a second barrier.

Connect = Callable[[str, Wait], Transport]


@np.errstate(all="ignore")  # Whether infinity is a fault is for the caller to say.
def fold(op: ReduceOp, arrays: Sequence[Array], out: Array) -> None:
    """Combine two or more arrays in their order, for the same bits on every rank. `out` may be one of the first two."""
    combine = UFUNCS[op]
    combine(arrays[0], arrays[1], out=out)
    for array in arrays[2:]:
        combine(out, array, out=out)


class Address(NamedTuple):
    path: str
    name: str


class Segment:
    """A file with no name in any folder: it takes no room in /dev/shm, and ends with the last process that maps it."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.size, self.stages = size, (size - 1).bit_length()
        self.calls_start = size * self.stages * SEMAPHORE_BYTES
        slots_start = self.calls_start + 2 * size * CALL_BYTES
        length = slots_start + 2 * size * SLOT_BYTES
        os.posix_fallocate(descriptor, 0, length)  # Else a lack of memory would show later, as SIGBUS.
        self.memory = mmap.mmap(descriptor, length)
        everything = np.frombuffer(self.memory, np.uint8)
        self.slots = everything[slots_start:].reshape(2, size, SLOT_BYTES)
        self.semaphores = [Semaphore(everything.ctypes.data + at) for at in range(0, self.calls_start, SEMAPHORE_BYTES)]

    @classmethod
    def create(cls, size: int) -> tuple["Segment", int, Address]:
        """For `size` ranks. Close the descriptor once the others have attached by the address."""
        name = f"dist-engine {uuid.uuid4().hex}"
        descriptor = os.memfd_create(name)
        try:
            segment = cls(descriptor, size)
            for semaphore in segment.semaphores:
                semaphore.initialize()
        except OSError:
            os.close(descriptor)
            raise
        return segment, descriptor, Address(f"/proc/{os.getpid()}/fd/{descriptor}", name)

    @classmethod
    def attach(cls, address: Address, size: int) -> "Segment":
        # Under another /proc than the creator's, the same path may lead to some other process's file.
        if address.name not in os.readlink(address.path):  # noqa: PTH115 (the target is no path)
            raise FileNotFoundError(f"{address.path} is not the segment")
        with open(address.path, "r+b", buffering=0) as file:  # noqa: PTH123
            return cls(file.fileno(), size)


class SharedMemoryTransport:
    """For two ranks or more. `all_reduce`, `broadcast` and `carry` take arrays of any length."""

    capacity = SLOT_BYTES

    def __init__(self, segment: Segment, rank: int, connect: Connect) -> None:
        self._segment, self._rank, self._size, self._connect = segment, rank, segment.size, connect
        self._turn, self._unchecked = 0, b""
        self._typed_slots: dict[np.dtype[Any], list[list[Array]]] = {}
        # A dissemination barrier: at stage k, tell the rank 2^k ahead and hear from the one 2^k behind.
        size, semaphores = segment.size, segment.semaphores
        self._stages = [
            (semaphores[stage * size + (rank + 2**stage) % size], semaphores[stage * size + rank])
            for stage in range(segment.stages)
        ]

    def _slots(self, dtype: np.dtype[Any]) -> list[Array]:
        """Every rank's slot for this turn."""
        if (typed := self._typed_slots.get(dtype)) is None:
            whole = SLOT_BYTES - SLOT_BYTES % dtype.itemsize
            typed = self._typed_slots[dtype] = [list(slots[:, :whole].view(dtype)) for slots in self._segment.slots]
        return typed[self._turn]

    def _end_turn(self, wait: Wait) -> None:
        own, self._unchecked = self._unchecked, b""
        if not own:
            self._barrier(wait)
        elif (calls := self._exchange_calls(own, wait)) != own * self._size:
            raise disagreement(dict(enumerate(decoded(calls))))

    def _barrier(self, wait: Wait) -> None:
        for ahead, own in self._stages:
            ahead.post()
            own.take(wait)
        self._turn ^= 1

    def _exchange_calls(self, own: bytes, wait: Wait) -> bytes:
        memory, length = self._segment.memory, self._size * CALL_BYTES
        start = self._segment.calls_start + self._turn * length
        memory[start + self._rank * CALL_BYTES : start + (self._rank + 1) * CALL_BYTES] = own
        self._barrier(wait)
        return memory[start : start + length]

    def calls(self, call: str, wait: Wait) -> list[str]:
        """In place of `meet`: every rank's call, alike or not."""
        return decoded(self._exchange_calls(encoded(call), wait))

    def meet(self, call: str, wait: Wait) -> None:
        self._unchecked = encoded(call)

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        if array.nbytes > SLOT_BYTES:
            for piece in pieces(array):
                self.all_reduce(piece, op, wait)
        elif self._size == 2 or array.nbytes <= ONE_TURN_BYTES:
            arrays = self.share(array, [len(array)] * self._size, wait)
            if self._rank < 2:
                arrays[self._rank] = array  # Not the copy, which other cores are reading.
            fold(op, arrays, array)
        else:
            self._reduce_in_ranges(array, op, wait)

    def _reduce_in_ranges(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        bounds, rank, slots = even_bounds(len(array), self._size), self._rank, self._slots(array.dtype)
        start, stop = bounds[rank], bounds[rank + 1]
        slots[rank][:start], slots[rank][stop : len(array)] = array[:start], array[stop:]
        self._end_turn(wait)
        results = self._slots(array.dtype)
        arrays = [(array if other == rank else slot)[start:stop] for other, slot in enumerate(slots)]
        fold(op, arrays, results[rank][: stop - start])
        self._end_turn(wait)
        for other, result in enumerate(results):
            array[bounds[other] : bounds[other + 1]] = result[: bounds[other + 1] - bounds[other]]

    def carry(self, array: Array, source: int, target: int | None, wait: Wait) -> None:
        """From one rank to another, or to all if `target` is None. The rest take part with an array that they keep."""
        for piece in pieces(array):
            slot = self._slots(array.dtype)[source][: len(piece)]
            if self._rank == source:
                slot[:] = piece
            self._end_turn(wait)
            if self._rank != source and target in (None, self._rank):
                piece[:] = slot

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        self.carry(array, root, None, wait)

    def share(self, array: Array, sizes: Sequence[int], wait: Wait) -> list[Array]:
        arrays = [slot[:size] for slot, size in zip(self._slots(array.dtype), sizes, strict=True)]
        arrays[self._rank][:] = array
        self._end_turn(wait)
        return arrays

    def deal(self, parts: Sequence[Array], wait: Wait) -> Sequence[Array]:
        rank, own, slots = self._rank, parts[self._rank], self._slots(parts[0].dtype)
        stride = len(slots[rank]) // self._size
        for other, part in enumerate(parts):
            if other != rank:
                slots[rank][other * stride : other * stride + len(part)] = part
        self._end_turn(wait)
        return [own if other == rank else slot[rank * stride :][: len(own)] for other, slot in enumerate(slots)]

    def duplicate(self, name: str, wait: Wait) -> Transport:
        self._end_turn(wait)
        return self._connect(name, wait)


def pieces(array: Array) -> list[Array]:
    step = SLOT_BYTES // array.itemsize
    return [array[start : start + step] for start in range(0, max(len(array), 1), step)]


def encoded(call: str) -> bytes:
    return call.encode()[:CALL_BYTES].ljust(CALL_BYTES)


def decoded(calls: bytes) -> list[str]:
    return [calls[at : at + CALL_BYTES].decode(errors="replace").rstrip() for at in range(0, len(calls), CALL_BYTES)]
