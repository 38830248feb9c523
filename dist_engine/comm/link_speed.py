"""Measuring the link between a group's hosts."""

import statistics
import time
from typing import NamedTuple

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.comm.transports.combining import ReduceOp

SMALL_SUMS = 15
LEAST_BYTES, MOST_BYTES = 2**18, 2**25
ENOUGH_SECONDS = 0.2  # A shorter transfer would measure bursts and buffers.


class LinkSpeed(NamedTuple):
    """As an allreduce meets it, so it is that of the slowest host."""

    hosts: int
    bytes_per_second: float  # That a host sends, while it receives as many.
    latency: float  # The seconds of a small allreduce.

    def seconds_to_sum(self, nbytes: int) -> float:
        return self.latency + sent_by_a_host(nbytes, self.hosts) / self.bytes_per_second

    def __str__(self) -> str:
        megabits = float(f"{self.bytes_per_second * 8e-6:.2g}")
        rate = f"{megabits / 1000:g} Gbit/s" if megabits >= 1000 else f"{megabits:g} Mbit/s"
        return f"{rate} each way, with a latency of {self.latency * 1e3:.2f} ms"


def sent_by_a_host(nbytes: int, hosts: int) -> float:
    return 2 * (hosts - 1) / hosts * nbytes


def timed_sum(group: Communicator, nbytes: int) -> float:
    """The longest that any rank takes."""
    array = np.ones(nbytes // 4, np.float32)
    group.barrier()
    started = time.perf_counter()
    group.all_reduce(array)
    group.all_reduce(seconds := np.array([time.perf_counter() - started]), ReduceOp.MAX)
    return float(seconds[0])


def measure_link(group: Communicator) -> LinkSpeed:
    """A collective of about a second, for a group on several hosts."""
    latency = statistics.median(timed_sum(group, 4) for _ in range(SMALL_SUMS))
    nbytes = LEAST_BYTES
    while (seconds := timed_sum(group, nbytes)) < ENOUGH_SECONDS and nbytes < MOST_BYTES:
        nbytes *= 2
    seconds = min(seconds, timed_sum(group, nbytes))  # The first may have paid for loading a kernel.
    return LinkSpeed(group.hosts, sent_by_a_host(nbytes, group.hosts) / seconds, latency)
