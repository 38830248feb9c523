"""Collectives on arrays. Every one passes through `_begin`, which numbers it and gives it a deadline."""

import itertools
import pickle
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.base.ranges import between
from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports.base import Gather, SingleRankTransport, Transport, Visit, Wait
from dist_engine.comm.transports.combining import Combiner, ReduceOp
from dist_engine.comm.transports.links import Network
from dist_engine.comm.transports.routes import Routes
from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array

Value = TypeVar("Value")
FORKED = "a loader's worker process cannot communicate with other ranks"
HEAD_BYTES = 248


def flat(array: Array) -> Array:
    if not array.flags.carray:
        raise ValueError("a collective works in place, and needs a writable C-ordered array")
    return array.reshape(-1)


@lru_cache(maxsize=1024)
def described(size: int, dtype: np.dtype[Any]) -> str:
    return f"{size} x {dtype.type.__name__}"


class Communicator:
    """One channel among a group of ranks. Calls on a channel must come in the same order on every rank."""

    is_forked = False  # True in a loader's worker process, which knows its rank and must leave the transport alone.

    def __init__(
        self,
        transport: Transport,
        routes: Routes | None,
        monitor: Monitor,
        backend_name: str,
        backend: str,
        channel: str = "",
    ) -> None:
        self.transport = transport
        self.monitor = monitor
        self._routes = routes
        self.backend_name = backend_name  # A key of `BACKENDS`.
        self.backend = backend  # For people, such as "MPICH 5.0".
        self.channel = channel
        self.rank = monitor.rank
        self.size = monitor.size
        self.hosts = len(set(monitor.hosts))
        self._on_channel = f" on {channel}" if channel else ""
        self._channel_numbers = itertools.count(1)

    @classmethod
    def alone(cls) -> "Communicator":
        return cls(SingleRankTransport(), None, Monitor(0, 1, None), "mpi", "one process")

    @classmethod
    def joined(
        cls, network: Network, gather: Gather, monitor: Monitor, backend_name: str, backend: str
    ) -> "Communicator":
        """A job's first channel. Every rank calls it, once `monitor.hosts` is known."""
        routes = Routes(network, monitor.rank, monitor.hosts)
        return cls(routes.connect(gather), routes, monitor, backend_name, backend)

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
        arguments = detail if array is None else described(array.size, array.dtype) + detail
        call = f"{name} #{number}{arguments and f' ({arguments})'}{self._on_channel}"

        def wait(poll: Callable[[float], bool]) -> None:
            """Each wait has its own deadline, as a large array on a slow link may rightly take any time."""
            if not poll(0):
                monitor.wait(poll, channel, call, time.monotonic() + monitor.timeout)
                progress.advance()

        self.transport.begin(call, wait)
        return wait

    def new_channel(self, purpose: str) -> "Communicator":
        """A channel whose calls need no order relative to this one's."""
        parent = f"{self.channel}/" if self.channel else ""
        name = f"{parent}{purpose} {next(self._channel_numbers)}"
        gather = partial(self._gather_objects, wait=self._begin(f"new_channel for {purpose}"))
        transport = self.transport if self._routes is None else self._routes.connect(gather)
        return Communicator(transport, self._routes, self.monitor, self.backend_name, self.backend, name)

    @timeline.spanning(timeline.COMMUNICATION, "barrier")
    def barrier(self) -> None:
        self.transport.all_reduce(np.zeros(1, np.int32), Combiner(), self._begin("barrier"))

    def _combiner(self, op: ReduceOp) -> Combiner:
        return Combiner(factor=1 / self.size) if op is ReduceOp.AVG else Combiner(op)

    @timeline.spanning(timeline.COMMUNICATION, "all_reduce")
    def all_reduce(self, array: Array, op: ReduceOp = ReduceOp.SUM) -> None:
        """In place. Every rank gets the same bits."""
        wait = self._begin("all_reduce", array, f", {op._value_}")
        self.transport.all_reduce(flat(array), self._combiner(op), wait)

    @timeline.spanning(timeline.COMMUNICATION, "all_reduce")
    def sum_bfloat16(self, halves: Array) -> None:
        """`all_reduce` for bfloat16 numbers, which are held as uint16."""
        wait = self._begin("all_reduce", halves, ", sum of bfloat16")
        self.transport.all_reduce(flat(halves), Combiner(in_bfloat16=True), wait)

    @timeline.spanning(timeline.COMMUNICATION, "all_reduce")
    def sum_together(self, arrays: Sequence[Array], purpose: str) -> None:
        """`all_reduce` for several arrays. Between hosts, small ones share one message."""
        sizes = ", ".join([described(array.size, array.dtype) for array in arrays])
        wait = self._begin("all_reduce", None, f"{purpose}: {sizes}")
        self.transport.sum_together([flat(array) for array in arrays], wait)

    @timeline.spanning(timeline.COMMUNICATION, "broadcast")
    def broadcast(self, array: Array, root: int = 0) -> None:
        if not 0 <= root < self.size:
            raise ValueError(f"cannot broadcast from rank {root} in a group of {self.size}")
        wait = self._begin("broadcast", array, f", from rank {root}")
        self.transport.broadcast(flat(array), root, wait)

    @timeline.spanning(timeline.COMMUNICATION, "all_gather")
    def all_gather_ranges(self, array: Array, bounds: Sequence[int]) -> None:
        """In place: rank k's `array[bounds[k]:bounds[k + 1]]` reaches every rank."""
        wait = self._begin("all_gather", array)
        self.transport.all_gather(between(flat(array), bounds), wait)

    @timeline.spanning(timeline.COMMUNICATION, "reduce_scatter")
    def visit_own_range(self, array: Array, bounds: Sequence[int], visit: Visit) -> None:
        """Bring rank k every rank's values of `array[bounds[k]:bounds[k + 1]]`, piece by piece."""
        wait = self._begin("all_to_all", array)
        self.transport.all_to_all(between(flat(array), bounds), visit, wait)

    @timeline.spanning(timeline.COMMUNICATION, "reduce_scatter")
    def reduce_scatter(self, array: Array, bounds: Sequence[int], op: ReduceOp = ReduceOp.SUM) -> None:
        """In place: rank k's own range becomes the combination over all ranks. The rest stays as it was."""
        wait = self._begin("reduce_scatter", array, f", {op._value_}")
        self.transport.reduce_scatter(between(flat(array), bounds), self._combiner(op), wait)

    @timeline.spanning(timeline.COMMUNICATION, "all_gather_object")
    def all_gather_object(self, value: Value) -> list[Value]:
        """Values are pickled, as ranks of one job trust each other."""
        return self._gather_objects(value, self._begin("all_gather_object"))

    def _gather_objects(self, value: Value, wait: Wait) -> list[Value]:
        """Each pickle's length travels with its first bytes, so small objects take one round."""
        own = pickle.dumps(value)
        heads = np.zeros((self.size, 8 + HEAD_BYTES), np.uint8)
        heads[self.rank] = bytearray(len(own).to_bytes(8, "little") + own[:HEAD_BYTES].ljust(HEAD_BYTES))
        self.transport.all_gather(list(heads), wait)
        contents = [np.empty(length, np.uint8) for length in heads.view("<i8")[:, 0]]
        for content, head in zip(contents, heads, strict=True):
            content[:HEAD_BYTES] = head[8:][: len(content)]
        if max(map(len, contents)) > HEAD_BYTES:
            contents[self.rank][:] = np.frombuffer(own, np.uint8)
            self.transport.all_gather([content[HEAD_BYTES:] for content in contents], wait)
        return [pickle.loads(content.data) for content in contents]

    @timeline.spanning(timeline.COMMUNICATION, "all_gather_object")
    def _from_first_rank(self, value: Value) -> Value:
        wait = self._begin("broadcast_object")
        content = np.frombuffer(bytearray(pickle.dumps(value)), np.uint8)
        self.transport.broadcast(length := np.array([len(content)]), 0, wait)
        content = content if self.rank == 0 else np.empty(length[0], np.uint8)
        self.transport.broadcast(content, 0, wait)
        return pickle.loads(content.data)  # type: ignore[no-any-return]

    def on_first_rank(self, action: Callable[[], Value]) -> Value:
        """Run `action` on rank 0 alone, and give every rank its result or its InputError."""
        result: Any = self.agreeing(action if self.rank == 0 else lambda: None)
        return self._from_first_rank(result)  # type: ignore[no-any-return]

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
