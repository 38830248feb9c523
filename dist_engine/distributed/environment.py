"""Joining the job."""

import sys
from typing import Any

from dist_engine.base import progress
from dist_engine.base.messages import counted
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job import cores
from dist_engine.comm.job.world import join_mpi, world

_prepared: tuple[Communicator, cores.Threads] | None = None


def init_parallel_env(comm: Any = None, *, timeout: float | None = None, threads: int | None = None) -> None:
    """Join the MPI or Ray job that this process was started in, or a group of one, and divide the cores.

    comm: an mpi4py communicator to use in place of all ranks.
    timeout: seconds that a collective may stand still, or that all ranks may idle; 600 at first.
    threads: for each worker. The default is OMP_NUM_THREADS or the like if set, else a fair share of the cores.
    """
    if (timeout is not None and not timeout > 0) or (threads is not None and threads < 1):
        raise ValueError(f"timeout and threads must be positive, not {timeout} and {threads}")
    if timeout is not None:
        progress.status().timeout = timeout
    group = world() if comm is None else join_mpi(comm)
    if threads is not None or _prepared is None or _prepared[0] is not group:
        line = prepare(group, cores.users_setting() if threads is None else cores.Threads(threads, "as asked"))
        if group.rank == 0 and group.size > 1:
            print(f"dist-engine: {line}", file=sys.stderr, flush=True)


def prepare(group: Communicator, wanted: cores.Threads | None) -> str:
    """Divide the cores, and describe the outcome."""
    global _prepared
    threads = cores.divide_cores(group, wanted)
    _prepared = group, threads
    workers, hosts = counted(group.size, "worker"), counted(group.hosts, "host")
    return f"{workers} on {hosts} ({group.backend}), {counted(threads.number, 'thread')} each ({threads.reason})"


def prepared_world() -> Communicator:
    """For programs that make a DataParallel without having called `init_parallel_env`."""
    if world().size > 1:
        init_parallel_env()
    return world()


def is_initialized() -> bool:
    """Whether this process has been set up as one of several workers. Asking joins no job."""
    return _prepared is not None and world().size > 1


def get_rank() -> int:
    return world().rank


def get_world_size() -> int:
    return world().size


class ParallelEnv:
    """This worker's place in the job."""

    def __init__(self) -> None:
        self.rank = self.local_rank = get_rank()  # In PaddlePaddle too, `local_rank` counts over all hosts.
        self.world_size = self.nranks = get_world_size()
