"""Deadlines, and finding out which rank is holding the others up.

When a deadline passes, the waiting rank queries the others. Each has a listener thread that answers with what the rank
is doing. So a rank that is slow or stuck reports its own stack, and one that does not answer is frozen. While a late
rank advances, as through its data or a checkpoint, the deadline moves.
"""

import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dist_engine.base import progress
from dist_engine.base.errors import FAILED, StalledError, WorkerLeftError, WorkerLostError
from dist_engine.base.messages import log, name_ranks
from dist_engine.base.progress import Phase
from dist_engine.base.stacks import describe_threads
from dist_engine.comm.transports.base import ControlQueue, Poll
from dist_engine_ops.core import timeline

LISTENER = "dist-engine monitor"
POLL_SECONDS = 0.05
ANSWER_SECONDS = 2.0  # How long a query waits for answers.
MOST_STACKS = 8
ADVICE = "If that is no fault, raise distributed.timeout or init_parallel_env's timeout."


class Activity(NamedTuple):
    calls: list[str]  # The collectives that a rank's threads are waiting in.
    begun: dict[str, int]
    stack: str
    phase: int
    seconds_left: float  # Before it counts as stalled.


class ExitMessage(NamedTuple):
    status: int
    begun: dict[str, int]
    value: Any  # For rank 0's `ExitGather`.


class ExitGather(NamedTuple):
    """A value that each rank produces as it exits, however late that is. Rank 0 consumes them all."""

    produce: Callable[[], Any]
    consume: Callable[[list[Any]], None]


class Waited(threading.local):
    """By each thread, as one that overlaps keeps no step waiting."""

    seconds = 0.0


class Monitor:
    def __init__(self, rank: int, size: int, control: ControlQueue | None) -> None:
        self.rank = rank
        self.size = size
        self.seconds_left = 0.0  # The watchdog keeps this.
        self.program_thread = threading.get_ident()
        self.hosts: Sequence[str] = [socket.gethostname() if other == rank else "?" for other in range(size)]
        self.begun: dict[str, int] = {}  # The number of each channel's latest collective.
        self.waited = Waited()
        self.exit_gather: ExitGather | None = None
        self._control = control
        self._others = [other for other in range(size) if other != rank]
        self._waiting_in: dict[str, str] = {}  # The call on each channel.
        self._answers: dict[int, Activity] = {}
        self._exits: dict[int, ExitMessage] = {}
        self._failed: set[int] = set()
        self._closing = threading.Event()
        self._listener = threading.Thread(target=self._listen, name=LISTENER, daemon=True)
        if control is not None:
            self._listener.start()

    @property
    def timeout(self) -> float:
        return float(progress.status().timeout)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        progress.status().timeout = seconds

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting_in)

    def name(self, rank: int) -> str:
        return f"rank {rank} ({self.hosts[rank]})"

    @timeline.spanning(timeline.WAITING, "waiting")
    def wait(self, poll: Poll, channel: str, call: str, deadline: float) -> None:
        self._waiting_in[channel] = call
        allowed = self.timeout
        started = time.monotonic()
        try:
            while not poll(POLL_SECONDS):
                self._require_nobody_left(channel, call)
                if time.monotonic() > deadline:
                    # Polling goes on during the query: this job may just have been suspended as a whole.
                    if (answers := self.query_others(lambda: poll(POLL_SECONDS))) is None:
                        return
                    deadline = time.monotonic() + self._extension(channel, call, answers, allowed)
                    allowed = round(deadline - started)
        finally:
            del self._waiting_in[channel]
            self.waited.seconds += time.monotonic() - started

    def _require_nobody_left(self, channel: str, call: str) -> None:
        for rank, exited in list(self._exits.items()):
            if exited.begun.get(channel, 0) < self.begun[channel]:
                message = f"{self.name(rank)} exited without calling {call}, in which rank {self.rank} is waiting"
                raise WorkerLeftError(message, exited.status or FAILED)

    def query_others(self, done: Callable[[], bool]) -> dict[int, Activity] | None:
        """What the ranks that answer are doing. None if `done`, which must take a moment, came true meanwhile."""
        self._answers = {self.rank: self._activity()}
        self._send_to_others("query", None)
        deadline = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < deadline:
            if done():
                return None
        return dict(self._answers)

    def _extension(self, channel: str, call: str, answers: dict[int, Activity], allowed: float) -> float:
        """How much longer to wait. A script's own work earns none, as nothing tells it from an endless loop."""
        left = [answer.seconds_left for answer in answers.values() if answer.phase != Phase.SCRIPT]
        if (seconds := max(left, default=0) - ANSWER_SECONDS) > 0:
            return min(seconds, self.timeout)
        waiting = [rank for rank in sorted(answers) if call in answers[rank].calls]
        beyond = [rank for rank, answer in answers.items() if answer.begun.get(channel, 0) > self.begun[channel]]
        if late := [rank for rank in range(self.size) if rank not in waiting and rank not in beyond]:
            names = ", ".join(map(self.name, late[:8]))
            verb = "is" if len(waiting) == 1 else "are"
            others = f"{name_ranks(waiting)} {verb} waiting in it"
            head = f"{names} did not reach {call} within {allowed:g} s; {others}."
            raise WorkerLostError("\n".join([head, *self._whereabouts(answers, [*late, *waiting]), ADVICE]))
        raise WorkerLostError(
            f"every rank has reached {call}, but it did not finish within {allowed:g} s. Check the network."
        )

    def stall_error(self, answers: dict[int, Activity], seconds: float) -> StalledError:
        head = f"no rank has advanced for {seconds:g} s."
        present = [rank for rank in range(self.size) if rank not in self._exits]
        return StalledError("\n".join([head, *self._whereabouts(answers, present), ADVICE]))

    def _whereabouts(self, answers: dict[int, Activity], ranks: list[int]) -> list[str]:
        """Ranks that are in the same place are told together."""
        places = defaultdict(list)
        for rank in ranks:
            if (answer := answers.get(rank)) is None:
                places["{does} not answer: stopped, frozen or cut off.", ""].append(rank)
            else:
                doing = f"waiting in {answer.calls[0]}" if answer.calls else "busy here"
                places[f"{{is}} {doing}:\n", answer.stack].append(rank)
        lines = []
        for (doing, stack), there in list(places.items())[:MOST_STACKS]:
            verbs = {"is": "is", "does": "does"} if len(there) == 1 else {"is": "are", "does": "do"}
            lines.append(f"{name_ranks(there).capitalize()} {doing.format_map(verbs)}{stack}")
        return lines

    def _activity(self) -> Activity:
        log.warning("asked where this rank is:\n%s", describe_threads(self.program_thread, whole=True))
        stack = describe_threads(self.program_thread)
        calls = list(self._waiting_in.values())
        return Activity(calls, dict(self.begun), stack, progress.status().phase, self.seconds_left)

    def _send_to_others(self, kind: str, content: Any) -> None:
        if self._control is not None:
            for rank in self._others:
                self._control.send(rank, (kind, content))

    def _listen(self) -> None:
        assert self._control is not None
        while not self._closing.is_set():
            received = self._control.receive(POLL_SECONDS)
            if received is None:
                continue
            sender, (kind, content) = received
            if kind == "query":
                self._control.send(sender, ("answer", self._activity()))
            elif kind == "answer":
                self._answers[sender] = content
            elif kind == "exit":
                self._exits[sender] = content
            elif kind == "failed":
                self._failed.add(sender)

    def claim_failure(self, unless_second: bool = False) -> bool:
        """Announce that this rank has failed. Of ranks that fail together, only the lowest is told to report it."""
        if unless_second and self._failed:
            return False
        self._send_to_others("failed", None)
        if self.rank:
            time.sleep(0.5)
        return all(rank > self.rank for rank in list(self._failed))

    def leave(self, status: int) -> None:
        """Say that no more collectives will come from this rank, and wait for the others to say so too."""
        if self._control is None or self._closing.is_set():
            return
        value = self.exit_gather.produce() if self.exit_gather else None
        progress.enter(Phase.UNWATCHED)  # The ranks that are still at work have watchdogs of their own.
        for rank in self._others:
            message = ExitMessage(status, self.begun, value if rank == 0 else None)
            self._control.send(rank, ("exit", message))

        def all_have_left() -> bool:
            time.sleep(0.005)
            return len(self._exits) == len(self._others)

        # Others may take as long as they like over work of their own, so long as they answer.
        deadline = time.monotonic() + self.timeout
        while not all_have_left():
            if time.monotonic() > deadline and (answers := self.query_others(all_have_left)) is not None:
                silent = [rank for rank in self._others if rank not in answers and rank not in self._exits]
                if silent:
                    raise WorkerLostError(f"{self.name(silent[0])} neither exits nor answers")
                deadline = time.monotonic() + self.timeout
        self._closing.set()
        self._listener.join()
        self._control = None
        if self.exit_gather and self.rank == 0:
            theirs = [self._exits[rank].value for rank in self._others]
            self.exit_gather.consume([value, *theirs])
