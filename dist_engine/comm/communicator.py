"""Collectives on arrays. Every one passes through `_begin`, which numbers it and gives it a deadline."""

import itertools
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports.base import ReduceOp, SingleRankTransport, Transport, Wait, slices
from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array

Value = TypeVar("Value")
FORKED = "a loader's worker process cannot communicate with other ranks"


def flat(array: Array) -> Array:
    if not array.flags.carray:
        raise ValueError("a collective works in place, and needs a writable C-ordered array")
    return array.reshape(-1)


@lru_cache(maxsize=1024)
def described(size: int, dtype: np.dtype[Any], detail: str) -> str:
    return f" ({size} x {dtype.type.__name__}{detail})"


class Communicator:
    """One channel among a group of ranks. Calls on a channel must come in the same order on every rank."""

    is_forked = False  # True in a loader's worker process, which knows its rank and must leave the transport alone.

    def __init__(
        self, transport: Transport, monitor: Monitor, backend_name: str, backend: str, channel: str = ""
    ) -> None:
        self.transport = transport
        self.monitor = monitor
        self.backend_name = backend_name  # A key of `BACKENDS`.
        self.backend = backend  # For people, such as "MPICH 5.0".
        self.channel = channel
        self.rank = monitor.rank
        self.size = monitor.size
        self._on_channel = f" on {channel}" if channel else ""
        self._channel_numbers = itertools.count(1)

    @classmethod
    def alone(cls) -> "Communicator":
        return cls(SingleRankTransport(), Monitor(0, 1, None), "mpi", "one process")

    @property
    def collectives(self) -> int:
        """How many have begun on this channel."""
        return self.monitor.begun.get(self.channel, 0)

    def _begin(self, name: str, array: Array | None = None, detail: str = "") -> Wait:
        if self.is_forked and self.size > 1:
            raise RuntimeError(FORKED)
        progress.advance()
        monitor = self.monitor
        channel = self.channel
        number = monitor.begun.get(channel, 0) + 1
        monitor.begun[channel] = number
        arguments = "" if array is None else described(array.size, array.dtype, detail)
        call = f"{name} #{number}{arguments}{self._on_channel}"
        deadline = time.monotonic() + monitor.timeout

        def wait(poll: Callable[[float], bool]) -> None:
            if not poll(0):
                monitor.wait(poll, channel, call, deadline)

        self.transport.begin(call, wait)
        return wait

    def _rounds(self, ranges: Sequence[Array]) -> Iterator[tuple[int, list[Array]]]:
        """Walk along one range per rank together, with an offset and a piece of each."""
        step = max(self.transport.capacity // (ranges[0].itemsize * self.size), 1)
        for start in range(0, max(1, *map(len, ranges)), step):
            yield start, [each[start : start + step] for each in ranges]

    def new_channel(self, purpose: str) -> "Communicator":
        """A channel whose calls need no order relative to this one's."""
        parent = f"{self.channel}/" if self.channel else ""
        name = f"{parent}{purpose} {next(self._channel_numbers)}"
        transport = self.transport.duplicate(name, self._begin(f"new_channel for {purpose}"))
        return Communicator(transport, self.monitor, self.backend_name, self.backend, name)

    @timeline.spanning(timeline.COMMUNICATION, "barrier")
    def barrier(self) -> None:
        self.transport.all_reduce(np.zeros(1, np.int32), ReduceOp.SUM, self._begin("barrier"))

    @timeline.spanning(timeline.COMMUNICATION, "all_reduce")
    def all_reduce(self, array: Array, op: ReduceOp = ReduceOp.SUM) -> None:
        """In place. Every rank gets the same bits."""
        wait = self._begin("all_reduce", array, f", {op._value_}")
        if op is ReduceOp.AVG:
            self.transport.reduce_whole(flat(array), ReduceOp.SUM, 1 / self.size, wait)
        else:
            self.transport.reduce_whole(flat(array), op, 1, wait)

    @timeline.spanning(timeline.COMMUNICATION, "broadcast")
    def broadcast(self, array: Array, root: int = 0) -> None:
        if not 0 <= root < self.size:
            raise ValueError(f"cannot broadcast from rank {root} in a group of {self.size}")
        wait = self._begin("broadcast", array, f", from rank {root}")
        for piece in slices(flat(array), self.transport.capacity):
            self.transport.broadcast(piece, root, wait)

    @timeline.spanning(timeline.COMMUNICATION, "all_gather")
    def all_gather_ranges(self, array: Array, bounds: Sequence[int]) -> None:
        """In place: rank k's `array[bounds[k]:bounds[k + 1]]` reaches every rank."""
        self._gather_ranges(flat(array), bounds, self._begin("all_gather", array))

    def _gather_ranges(self, array: Array, bounds: Sequence[int], wait: Wait) -> None:
        for _, pieces in self._rounds([array[start:stop] for start, stop in itertools.pairwise(bounds)]):
            received = self.transport.all_gather(pieces[self.rank], [len(piece) for piece in pieces], wait)
            for rank, piece in enumerate(pieces):
                if rank != self.rank:
                    piece[:] = received[rank]

    @timeline.spanning(timeline.COMMUNICATION, "reduce_scatter")
    def visit_own_range(
        self, array: Array, bounds: Sequence[int], visit: Callable[[slice, Sequence[Array]], None]
    ) -> None:
        """Bring rank k every rank's values of `array[bounds[k]:bounds[k + 1]]`, piece by piece.

        `visit` gets a piece's place within the range, and the ranks' values for it in rank order.
        """
        wait = self._begin("reduce_scatter", array)
        elements = flat(array)
        for start, pieces in self._rounds([elements[start:stop] for start, stop in itertools.pairwise(bounds)]):
            visit(slice(start, start + len(pieces[self.rank])), self.transport.all_to_all(pieces, wait))

    def reduce_scatter(self, array: Array, bounds: Sequence[int], combine: np.ufunc = np.add) -> None:
        """In place: rank k's own range becomes the combination over all ranks. The rest stays as it was."""
        own = flat(array)[bounds[self.rank] : bounds[self.rank + 1]]

        def visit(place: slice, pieces: Sequence[Array]) -> None:
            for rank, piece in enumerate(pieces):
                if rank != self.rank:
                    combine(own[place], piece, out=own[place])

        self.visit_own_range(array, bounds, visit)

    @timeline.spanning(timeline.COMMUNICATION, "all_gather_object")
    def all_gather_object(self, value: Value) -> list[Value]:
        """Values are pickled, as ranks of one job trust each other."""
        wait = self._begin("all_gather_object")
        content = np.frombuffer(pickle.dumps(value), np.uint8)
        lengths = self.transport.all_gather(np.array([len(content)]), [1] * self.size, wait)
        bounds = [0, *np.concatenate(lengths).cumsum().tolist()]
        everything = np.empty(bounds[-1], np.uint8)
        everything[bounds[self.rank] : bounds[self.rank + 1]] = content
        self._gather_ranges(everything, bounds, wait)
        return [pickle.loads(everything[start:stop].data) for start, stop in itertools.pairwise(bounds)]

    def on_first_rank(self, action: Callable[[], Value]) -> Value:
        """Run `action` on rank 0 alone, and give every rank its result or its InputError."""
        result: Any = self.agreeing(action if self.rank == 0 else lambda: None)
        return self.all_gather_object(result)[0]  # type: ignore[no-any-return]

    def agreeing(self, action: Callable[[], Value]) -> Value:
        """Run `action` on every rank. An InputError on any is raised on all, so that they stop together."""
        try:
            result = action()
            problem = None
        except InputError as error:
            problem = str(error)
        problems = self.all_gather_object(problem)
        for rank, found in enumerate(problems):
            if found is not None:
                raise InputError(found if rank == 0 else f"on {self.monitor.name(rank)}: {found}")
        return result
