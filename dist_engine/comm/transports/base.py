"""What a backend provides. `Communicator` builds every collective from these."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from dist_engine.base.messages import name_ranks
from dist_engine.base.ranges import even_parts
from dist_engine.comm.transports.combining import Combiner
from dist_engine_ops.core.arrays import Array

# Waits at most so many seconds for something, and says whether it has happened.
Poll = Callable[[float], bool]
Wait = Callable[[Poll], None]
# Is given a piece's place within a part, and the ranks' values for it in rank order. They are valid until it returns.
Visit = Callable[[slice, Sequence[Array]], None]
Gather = Callable[[Any], list[Any]]  # Takes this rank's value, and returns every rank's.


class Polling(threading.local):
    """Being woken takes far longer than a small collective, so a thread that waits first polls for a while."""

    spin_seconds = 0.002


polling = Polling()


def never_spin() -> None:
    """For a thread that shares its core with one that computes."""
    polling.spin_seconds = 0.0


class DisagreementError(RuntimeError):
    """Every rank raises it, and the channel stays usable."""

    def __init__(self, calls: dict[int, str]) -> None:
        super().__init__(calls)
        self.calls = calls

    def __str__(self) -> str:
        calls = self.calls
        sides = [
            f"{name_ranks([rank for rank in sorted(calls) if calls[rank] == call])} called {call}"
            for call in dict.fromkeys(calls[rank] for rank in sorted(calls))
        ]
        return f"{', but '.join(sides)}. Every rank must make the same collective calls in the same order."


def pieces_of(parts: Sequence[Array], most_bytes: int) -> Iterator[tuple[int, list[Array]]]:
    """Walk along the parts together, with an offset and a piece of each. Empty parts still take one turn."""
    step = max(most_bytes // parts[0].itemsize, 1)
    for start in range(0, max(1, *map(len, parts)), step):
        yield start, [part[start : start + step] for part in parts]


class Transport(Protocol):
    """One ordered stream of collectives on flat arrays of any length.

    It blocks only through `wait`, which enforces the deadline. `parts` has an array for each rank, and their lengths
    are the same on all ranks.
    """

    rank: int
    size: int

    def begin(self, call: str, wait: Wait) -> None:
        """Start a collective. This or the next operation raises if another rank has begun a different one."""

    def all_gather(self, parts: Sequence[Array], wait: Wait) -> None:
        """In place: rank k's `parts[k]` reaches every rank."""

    def all_to_all(self, parts: Sequence[Array], visit: Visit, wait: Wait) -> None:
        """Bring rank k every rank's `parts[k]`, piece by piece."""

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        self.all_gather([array if rank == root else array[:0] for rank in range(self.size)], wait)

    def reduce_scatter(self, parts: Sequence[Array], combiner: Combiner, wait: Wait) -> None:
        """In place: rank k's `parts[k]` becomes the result over all ranks."""
        own = parts[self.rank]
        self.all_to_all(parts, lambda place, pieces: combiner.fold_into(own[place], pieces, self.rank), wait)

    def all_reduce(self, array: Array, combiner: Combiner, wait: Wait) -> None:
        parts = even_parts(array, self.size)
        self.reduce_scatter(parts, combiner, wait)
        self.all_gather(parts, wait)

    def sum_together(self, arrays: Sequence[Array], wait: Wait) -> None:
        """Several small arrays, which may differ in dtype."""
        for array in arrays:
            self.all_reduce(array, Combiner(), wait)


class ControlQueue(Protocol):
    """The monitors' small messages, which bypass the collectives. Any thread may send; one thread receives."""

    def send(self, rank: int, message: Any) -> None: ...

    def receive(self, seconds: float) -> tuple[int, Any] | None:
        """The next message with its sender, or None if none comes in time."""


class SingleRankTransport(Transport):
    """For a group of one, or a host with one rank."""

    rank = 0
    size = 1

    def begin(self, call: str, wait: Wait) -> None:
        pass

    def gather_calls(self, call: str, wait: Wait) -> list[str]:
        return [call]

    def all_gather(self, parts: Sequence[Array], wait: Wait) -> None:
        pass

    def all_to_all(self, parts: Sequence[Array], visit: Visit, wait: Wait) -> None:
        visit(slice(0, len(parts[0])), parts)

    def reduce_scatter(self, parts: Sequence[Array], combiner: Combiner, wait: Wait) -> None:
        pass

    def all_reduce(self, array: Array, combiner: Combiner, wait: Wait) -> None:
        pass
