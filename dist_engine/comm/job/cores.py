"""Dividing a host's cores among its workers."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import threadpoolctl

from dist_engine.comm.communicator import Communicator

THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
RESERVED = "DIST_ENGINE_RESERVED_CPUS"  # Set for workers on a Ray cluster, whose other cores are for other jobs.
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


class Threads(NamedTuple):
    number: int
    reason: str


def cgroup_quota(folder: Path) -> float:
    """Version 2 has both numbers in one file, with "max" for no limit. Version 1 has two files, and -1."""
    files = [folder / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    words = [word for file in files if os.access(file, os.R_OK) for word in file.read_text().split()]
    return int(words[0]) / int(words[1]) if words and words[0].isdecimal() else math.inf


def own_cgroups() -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, each of which may set a limit."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            inner = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / each for each in (inner, *inner.parents))


def quota(workers: int = 1) -> float:
    """How many cores' time a container or Slurm gives a host's workers, which can be less than the cores they see."""
    limits = [math.inf, *map(cgroup_quota, own_cgroups())]
    for variable, times in (("SLURM_CPUS_ON_NODE", 1), ("SLURM_CPUS_PER_TASK", workers)):
        if (value := os.environ.get(variable, "")).isdecimal():
            limits.append(int(value) * times)
    return min(limits)


def fair_share(own: set[int], neighbours: Sequence[set[int]], limit: float) -> int:
    """Each core counts as a fraction by how many of the host's workers, this one included, may run on it."""
    users = Counter(core for cores in neighbours for core in cores)
    share = sum((Fraction(1, users[core]) for core in own), Fraction())
    return max(math.floor(min(float(share), limit / len(neighbours))), 1)


def users_setting(variables: Sequence[str] = THREAD_VARIABLES) -> Threads | None:
    for variable in variables:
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
    limit = quota(len(neighbours))
    cores = min(len(set().union(*neighbours)), limit)
    threads = wanted or Threads(fair_share(own, neighbours, limit), f"{cores:g} cores allowed")
    threadpoolctl.threadpool_limits(threads.number)
    return threads
