"""What a backend provides. `Communicator` builds every collective from these."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from dist_engine.base.messages import name_ranks
from dist_engine_ops.core.arrays import Array

# Waits at most so many seconds for something, and says whether it has happened.
Poll = Callable[[float], bool]
Wait = Callable[[Poll], None]


class ReduceOp(enum.Enum):
    SUM = "sum"
    MAX = "max"
    MIN = "min"
    PROD = "prod"
    AVG = "avg"


UFUNCS: dict[ReduceOp, np.ufunc] = {
    ReduceOp.SUM: np.add,
    ReduceOp.MAX: np.maximum,
    ReduceOp.MIN: np.minimum,
    ReduceOp.PROD: np.multiply,
}


def disagreement(calls: dict[int, str]) -> RuntimeError:
    sides = [
        f"{name_ranks([r for r in sorted(calls) if calls[r] == call])} called {call}"
        for call in dict.fromkeys(calls.values())
    ]
    return RuntimeError(f"{', but '.join(sides)}. Every rank must make the same collective calls in the same order.")


def slices(array: Array, capacity: int) -> Sequence[Array]:
    """Pieces that a transport can take: small enough for its buffers, and for MPI's 32-bit counts."""
    if array.nbytes <= capacity:
        return (array,)
    step = max(capacity // array.itemsize, 1)
    return [array[start : start + step] for start in range(0, len(array), step)]


class Transport(Protocol):
    """One ordered stream of collectives on flat arrays. It blocks only through `wait`, which enforces the deadline.

    Arrays that it returns are read-only to the caller, and valid until the next call.
    """

    capacity: int  # The most bytes that one call may send.

    def begin(self, call: str, wait: Wait) -> None:
        """Start a collective. This or the next operation raises if another rank has begun a different one."""

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None: ...

    def reduce_whole(self, array: Array, op: ReduceOp, factor: float, wait: Wait) -> None:
        """`all_reduce` for any length, with the result scaled while each piece is still in the cache."""
        for piece in slices(array, self.capacity):
            self.all_reduce(piece, op, wait)
            if factor != 1:
                piece *= factor

    def broadcast(self, array: Array, root: int, wait: Wait) -> None: ...

    def all_gather(self, array: Array, sizes: Sequence[int], wait: Wait) -> Sequence[Array]:
        """Every rank's array, given the length of each."""

    def all_to_all(self, parts: Sequence[Array], wait: Wait) -> Sequence[Array]:
        """Send `parts[k]` to rank k. Returns each rank's part for this one; they are all of one length."""

    def duplicate(self, name: str, wait: Wait) -> "Transport":
        """An independent stream among the same ranks."""


class ControlQueue(Protocol):
    """The monitors' small messages, which bypass the collectives. Any thread may send; one thread receives."""

    def send(self, rank: int, message: Any) -> None: ...

    def receive(self, seconds: float) -> tuple[int, Any] | None:
        """The next message with its sender, or None if none comes in time."""


class SingleRankTransport(Transport):
    """The transport of a group of one."""

    capacity = 2**62

    def begin(self, call: str, wait: Wait) -> None:
        pass

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        pass

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        pass

    def all_gather(self, array: Array, sizes: Sequence[int], wait: Wait) -> Sequence[Array]:
        return [array]

    def all_to_all(self, parts: Sequence[Array], wait: Wait) -> Sequence[Array]:
        return parts

    def duplicate(self, name: str, wait: Wait) -> "SingleRankTransport":
        return self
