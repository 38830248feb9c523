"""The memory that the ranks of one host share for one channel."""

import contextlib
import mmap
import os
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.libc import anonymous_file
from dist_engine.comm.transports.base import Gather
from dist_engine.comm.transports.semaphores import SEMAPHORE_BYTES, Semaphore

SLOT_BYTES = 2**19  # A slice stays in the cache between its copy and its sum.
CALL_BYTES = 256


class SegmentAddress(NamedTuple):
    path: str
    name: str


class Segment:
    """A file with no name in any folder: it takes no room in /dev/shm, and ends with the last process that maps it."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.size = size
        self.stages = (size - 1).bit_length()
        self.calls_start = size * self.stages * SEMAPHORE_BYTES
        slots_start = self.calls_start + 2 * size * CALL_BYTES
        length = slots_start + 2 * size * SLOT_BYTES
        os.posix_fallocate(descriptor, 0, length)  # Else a lack of memory would show later, as SIGBUS.
        self.memory = mmap.mmap(descriptor, length)
        everything = np.frombuffer(self.memory, np.uint8)
        self.slots = everything[slots_start:].reshape(2, size, SLOT_BYTES)
        self.semaphores = [Semaphore(everything.ctypes.data + at) for at in range(0, self.calls_start, SEMAPHORE_BYTES)]

    @classmethod
    def create(cls, size: int) -> tuple["Segment", int, SegmentAddress]:
        """For `size` ranks. Close the descriptor once the others have attached by the address."""
        name = f"dist-engine {uuid.uuid4().hex}"
        descriptor = anonymous_file(name)
        try:
            segment = cls(descriptor, size)
            for semaphore in segment.semaphores:
                semaphore.initialize()
        except OSError:
            os.close(descriptor)
            raise
        return segment, descriptor, SegmentAddress(f"/proc/{os.getpid()}/fd/{descriptor}", name)

    @classmethod
    def attach(cls, address: SegmentAddress, size: int) -> "Segment":
        # Under another /proc than the creator's, the same path may lead to some other process's file.
        if address.name not in os.readlink(address.path):  # noqa: PTH115 (the target is no path)
            raise FileNotFoundError(f"{address.path} is not the segment")
        with open(address.path, "r+b", buffering=0) as file:  # noqa: PTH123
            return cls(file.fileno(), size)


def share_segment(host: Sequence[int], rank: int, gather: Gather) -> tuple[Segment | None, list[Any]]:
    """The segment of this host's ranks, and for every rank of the job None or why it could not have one."""
    segment = address = problem = None
    with contextlib.ExitStack() as stack:
        try:
            if len(host) > 1 and rank == host[0]:
                segment, descriptor, address = Segment.create(len(host))
                stack.callback(os.close, descriptor)
        except OSError as error:
            problem = str(error)
        address = gather(address)[host[0]]
        try:
            if address is not None and rank != host[0]:
                segment = Segment.attach(address, len(host))
        except OSError as error:
            problem = str(error)
        return segment, gather(problem)
