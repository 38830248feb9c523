"""The MPI backend. Importing this module starts MPI.

Calls are non-blocking and polled: a blocking one could honour no deadline and run no signal handler.
"""

import hashlib
import os
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from dist_engine.base.errors import WorkerLostError
from dist_engine.comm.transports.base import UFUNCS, Poll, ReduceOp, Transport, Wait, disagreement
from dist_engine_ops.core.arrays import Array

OPERATIONS = {ReduceOp.SUM: MPI.SUM, ReduceOp.MAX: MPI.MAX, ReduceOp.MIN: MPI.MIN, ReduceOp.PROD: MPI.PROD}
SPIN_SECONDS = 0.02  # After this a waiting rank sleeps between polls, to leave its core to ranks that are working.
CALL_BYTES = 160


def library_name() -> str:
    vendor, version = MPI.get_vendor()
    return f"{vendor} {'.'.join(map(str, version))}"


def is_complete(request: MPI.Request) -> bool:
    try:
        return request.Test()
    except MPI.Exception as error:  # Arguments were checked when the call began, so this is the peer or the network.
        raise WorkerLostError(f"MPI could not reach another worker: {error}") from None


def completion(request: MPI.Request) -> Poll:
    started = time.monotonic()

    def poll(seconds: float) -> bool:
        until = time.monotonic() + seconds
        while not is_complete(request):
            if (now := time.monotonic()) >= until:
                return False
            if now - started > SPIN_SECONDS:
                time.sleep(1e-4)
            else:
                os.sched_yield()
        return True

    return poll


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).view(np.uint8)


class MpiTransport(Transport):
    capacity = 2**20  # Slices that stay in the cache are reduced faster than one large message.

    def __init__(self, communicator: MPI.Comm) -> None:
        self._communicator = communicator
        self._rank = communicator.Get_rank()
        self._size = communicator.Get_size()

    def begin(self, call: str, wait: Wait) -> None:
        # MPI would pair up unlike calls and return garbage. If all hashes are equal, so are the largest and least.
        digest = int.from_bytes(hashlib.blake2b(call.encode(), digest_size=7).digest())
        extremes = np.array([digest, -digest])
        self.all_reduce(extremes, ReduceOp.MAX, wait)
        if extremes[0] != -extremes[1]:
            text = np.frombuffer(call.encode()[:CALL_BYTES].ljust(CALL_BYTES), np.uint8)
            calls = self.all_gather(text, [CALL_BYTES] * self._size, wait)
            raise disagreement({rank: each.tobytes().decode().rstrip() for rank, each in enumerate(calls)})

    def all_reduce(self, array: Array, op: ReduceOp, wait: Wait) -> None:
        if array.dtype.char in "?e":  # MPI has no arithmetic on booleans or half floats.
            array[:] = UFUNCS[op].reduce(self.all_gather(array, [len(array)] * self._size, wait))
        else:
            wait(completion(self._communicator.Iallreduce(MPI.IN_PLACE, array, OPERATIONS[op])))

    def broadcast(self, array: Array, root: int, wait: Wait) -> None:
        wait(completion(self._communicator.Ibcast(as_bytes(array), root)))

    def all_gather(self, array: Array, sizes: Sequence[int], wait: Wait) -> Sequence[Array]:
        received = np.empty(sum(sizes), array.dtype)
        sent = as_bytes(array)
        counts = [size * array.itemsize for size in sizes]
        wait(completion(self._communicator.Iallgatherv(sent, (as_bytes(received), counts))))
        return np.split(received, np.cumsum(sizes[:-1], dtype=int))

    def all_to_all(self, parts: Sequence[Array], wait: Wait) -> Sequence[Array]:
        # Point to point, since MPI_Alltoallv would need the parts copied into one buffer first.
        own = parts[self._rank]
        received = [own if rank == self._rank else np.empty_like(own) for rank in range(self._size)]
        others = [(self._rank + distance) % self._size for distance in range(1, self._size)]
        requests = [self._communicator.Irecv(as_bytes(received[rank]), rank) for rank in others]
        requests += [self._communicator.Isend(as_bytes(parts[rank]), rank) for rank in others]
        for request in requests:
            wait(completion(request))
        return received

    def duplicate(self, name: str, wait: Wait) -> "MpiTransport":
        communicator, request = self._communicator.Idup()
        wait(completion(request))
        return MpiTransport(communicator)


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
