"""Dividing a host's cores among its workers."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import threadpoolctl

from dist_engine.comm.communicator import Communicator

THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
RESERVED = "DIST_ENGINE_RESERVED_CPUS"  # Set for workers on a Ray cluster, whose other cores are for other jobs.
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class Threads(NamedTuple):
    number: int
    reason: str


def quota() -> float:
    """How many cores' time a container may use, which can be less than the cores that it sees."""
    allowed, period = CPU_QUOTA.read_text().split() if CPU_QUOTA.exists() else ("max", "1")
    return math.inf if allowed == "max" else int(allowed) / int(period)


def fair_share(own: set[int], neighbours: Sequence[set[int]], limit: float) -> int:
    """Each core counts as a fraction by how many of the host's workers, this one included, may run on it."""
    users = Counter(core for cores in neighbours for core in cores)
    share = sum((Fraction(1, users[core]) for core in own), Fraction())
    return max(math.floor(min(float(share), limit / len(neighbours))), 1)


def users_setting() -> Threads | None:
    for variable in THREAD_VARIABLES:
        if (value := os.environ.get(variable, "").partition(",")[0]).isdigit() and int(value):
            return Threads(int(value), f"from {variable}")
    return None


def divide_cores(group: Communicator, wanted: Threads | None) -> Threads:
    """Set this worker's threads. It takes effect even if NumPy has already started its own."""
    own = os.sched_getaffinity(0)
    hosts = group.monitor.hosts
    allowed = group.all_gather_object(own)
    neighbours = [cores for host, cores in zip(hosts, allowed, strict=True) if host == hosts[group.rank]]
    if wanted is None and RESERVED in os.environ:
        wanted = Threads(int(os.environ[RESERVED]), "as reserved in Ray")
    threads = wanted or Threads(fair_share(own, neighbours, quota()), f"{len(set().union(*neighbours))} cores allowed")
    threadpoolctl.threadpool_limits(threads.number)
    return threads
