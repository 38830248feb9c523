"""Deadlines, and finding out which rank is holding the others up.

Each rank runs a listener thread that answers roll calls with what the rank is doing. So a rank that is slow or stuck
reports its own stack, and one that is frozen shows by its silence.
"""

import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dist_engine.base.errors import FAILED, WorkerLeftError, WorkerLostError
from dist_engine.base.messages import log, name_ranks
from dist_engine.comm.transports.base import Board, Poll
from dist_engine_ops.core import timeline

DEFAULT_TIMEOUT = 600.0
POLL_SECONDS = 0.05
ANSWER_SECONDS = 2.0  # How long a roll call stays open.


class Activity(NamedTuple):
    calls: list[str]  # The collectives that a rank's threads are waiting in.
    stack: str


class Farewell(NamedTuple):
    status: int
    begun: dict[str, int]
    parcel: Any = None


class Parting(NamedTuple):
    """Something that each rank sends to the first as it leaves, however much later than the others that is."""

    pack: Callable[[], Any]
    receive: Callable[[list[Any]], None]


class Monitor:
    def __init__(self, rank: int, size: int, board: Board | None) -> None:
        self.rank, self.size, self.timeout = rank, size, DEFAULT_TIMEOUT
        self.hosts: Sequence[str] = [socket.gethostname() if other == rank else "?" for other in range(size)]
        self.begun: dict[str, int] = {}  # The number of each channel's latest collective.
        self.waited_seconds = 0.0
        self.parting: Parting | None = None
        self._board = board
        self._waiting_in = dict[str, str]()
        self._answers: dict[int, Activity] = {}
        self._farewells: dict[int, Farewell] = {}
        self._failed: set[int] = set()
        self._program_thread = threading.get_ident()
        self._closing = threading.Event()
        self._listener = threading.Thread(target=self._listen, name="dist-engine monitor", daemon=True)
        if board is not None:
            self._listener.start()

    def name(self, rank: int) -> str:
        return f"rank {rank} ({self.hosts[rank]})"

    @timeline.spanning(timeline.WAITING, "waiting")
    def wait(self, poll: Poll, channel: str, call: str, deadline: float) -> None:
        self._waiting_in[channel] = call
        started = time.monotonic()
        try:
            while not poll(POLL_SECONDS):
                self._require_nobody_left(channel, call)
                if time.monotonic() > deadline:
                    # Polling goes on during the roll call: this job may just have been suspended as a whole.
                    if self._roll_call(lambda: poll(POLL_SECONDS)):
                        return
                    raise WorkerLostError(self._explain_delay(call))
        finally:
            del self._waiting_in[channel]
            self.waited_seconds += time.monotonic() - started

    def _require_nobody_left(self, channel: str, call: str) -> None:
        for rank, farewell in list(self._farewells.items()):
            if farewell.begun.get(channel, 0) < self.begun[channel]:
                message = f"{self.name(rank)} exited without calling {call}, in which rank {self.rank} is waiting"
                raise WorkerLeftError(message, farewell.status or FAILED)

    def _roll_call(self, done: Callable[[], bool]) -> bool:
        """Collect answers until time is up or `done`, which must take a moment, is true. Returns whether it was."""
        self._answers = {self.rank: self._activity()}
        self._tell_others("roll call", None)
        closes = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < closes:
            if done():
                return True
        return False

    def _explain_delay(self, call: str) -> str:
        answers = dict(self._answers)
        waiting = [rank for rank in sorted(answers) if call in answers[rank].calls]
        late = [rank for rank in range(self.size) if rank not in waiting]
        if not late:
            return f"every rank is in {call}, but it did not finish within {self.timeout:g} s. Check the network."
        lines = [
            f"{', '.join(map(self.name, late[:8]))} did not reach {call} within {self.timeout:g} s; "
            f"{name_ranks(waiting)} {'is' if len(waiting) == 1 else 'are'} waiting in it."
        ]
        for rank in late[:3]:
            if rank not in answers:
                lines.append(f"Rank {rank} does not answer: it is stopped, frozen or cut off.")
            elif answers[rank].calls:
                lines.append(f"Rank {rank} is waiting in {answers[rank].calls[0]} instead:\n{answers[rank].stack}")
            else:
                lines.append(f"Rank {rank} is busy here:\n{answers[rank].stack}")
        return "\n".join([*lines, "If steps are this slow, raise distributed.timeout or init_parallel_env's timeout."])

    def _activity(self) -> Activity:
        frame = sys._current_frames().get(self._program_thread)
        stack = traceback.format_stack(frame) if frame else []
        log.warning("a collective is overdue. This rank is at:\n%s", "".join(stack))
        return Activity(list(self._waiting_in.values()), "".join(stack[-6:]).rstrip())

    def _tell_others(self, kind: str, content: Any) -> None:
        for rank in range(self.size):
            if rank != self.rank and self._board is not None:
                self._board.send(rank, (kind, content))

    def _listen(self) -> None:
        assert self._board is not None
        while not self._closing.is_set():
            if (received := self._board.receive(POLL_SECONDS)) is None:
                continue
            sender, (kind, content) = received
            if kind == "roll call":
                self._board.send(sender, ("answer", self._activity()))
            elif kind == "answer":
                self._answers[sender] = content
            elif kind == "farewell":
                self._farewells[sender] = content
            elif kind == "failed":
                self._failed.add(sender)

    def claim_failure(self) -> bool:
        """Announce that this rank has failed. Of ranks that fail together, only the lowest is told to report it."""
        self._tell_others("failed", None)
        if self.rank:
            time.sleep(0.5)
        return all(rank > self.rank for rank in list(self._failed))

    def leave(self, status: int) -> None:
        """Say that no more collectives will come from this rank, and wait for the others to say so too."""
        if self._board is None or self._closing.is_set():
            return
        parcel = self.parting and self.parting.pack()
        for rank in range(self.size):
            if rank != self.rank:
                self._board.send(rank, ("farewell", Farewell(status, self.begun, None if rank else parcel)))

        def all_have_left() -> bool:
            time.sleep(0.005)
            return len(self._farewells) == self.size - 1

        # Others may take as long as they like over work of their own, so long as they answer.
        deadline = time.monotonic() + self.timeout
        while not all_have_left():
            if time.monotonic() > deadline and not self._roll_call(all_have_left):
                if silent := [r for r in range(self.size) if r not in self._answers and r not in self._farewells]:
                    raise WorkerLostError(f"{self.name(silent[0])} neither exits nor answers")
                deadline = time.monotonic() + self.timeout
        self._closing.set()
        self._listener.join()
        if self.parting and self.rank == 0:
            self.parting.receive([parcel, *(self._farewells[rank].parcel for rank in range(1, self.size))])
