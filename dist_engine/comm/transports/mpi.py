"""The MPI backend. Importing this module starts MPI.

Calls are non-blocking and polled: a blocking one could honour no deadline and run no signal handler.
"""

import itertools
import os
import time
from collections.abc import Sequence
from typing import Any

from mpi4py import MPI

from dist_engine.base.errors import WorkerLostError
from dist_engine.comm.transports.base import Gather, Poll, polling
from dist_engine.comm.transports.links import Message

SLEEP_SECONDS = 1e-4  # Between polls. MPI has nothing to sleep on.
TESTS_A_POLL = 16  # Over TCP a test moves at most 64 KB, so one between sleeps would not fill a fast link.


def library_name() -> str:
    vendor, version = MPI.get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"


def are_complete(requests: list[MPI.Request]) -> bool:
    try:
        return any(map(MPI.Request.Testall, [requests] * TESTS_A_POLL))
    except MPI.Exception as error:  # Arguments were checked when the call began, so this is the peer or the network.
        raise WorkerLostError(f"MPI could not reach another worker: {error}") from None


class MpiLink:
    slice_bytes = 2**17  # Larger messages would first ask the receiver, and its answer queues behind its own data.

    def __init__(self, communicator: MPI.Comm, tag: int) -> None:
        self._communicator = communicator
        self._tag = tag

    def start(self, sends: Sequence[Message], receives: Sequence[Message]) -> Poll:
        requests = [self._communicator.Irecv(array, rank, self._tag) for rank, array in receives]
        requests += [self._communicator.Isend(array, rank, self._tag) for rank, array in sends]
        spin_until = time.monotonic() + polling.spin_seconds

        def poll(seconds: float) -> bool:
            until = time.monotonic() + seconds
            while not are_complete(requests):
                if (now := time.monotonic()) >= until:
                    return False
                if now < spin_until:
                    os.sched_yield()
                else:
                    time.sleep(SLEEP_SECONDS)
            return True

        return poll


class MpiNetwork:
    """Each channel has a tag of its own."""

    def __init__(self, communicator: MPI.Comm) -> None:
        self._communicator = communicator
        self._tags = itertools.count()

    def open(self, peers: Sequence[int], gather: Gather) -> MpiLink:
        return MpiLink(self._communicator, gather(next(self._tags))[0])


class MpiControlQueue:
    def __init__(self, communicator: MPI.Comm) -> None:
        self._communicator = communicator
        self._sent: list[MPI.Request] = []  # A request keeps its message alive.

    def send(self, rank: int, message: Any) -> None:
        self._sent.append(self._communicator.isend(message, rank))

    def receive(self, seconds: float) -> tuple[int, Any] | None:
        status = MPI.Status()
        # The first probe may do no more than drive MPI's progress.
        if not any(self._communicator.iprobe(status=status) for _ in range(3)):
            time.sleep(seconds)
            return None
        return status.Get_source(), self._communicator.recv(source=status.Get_source())

    def close(self) -> None:
        MPI.Request.Waitall(self._sent)
