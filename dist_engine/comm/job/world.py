"""The group that this process belongs to."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dist_engine.comm.communicator import FORKED, Communicator
from dist_engine.comm.job.aborting import abort_on_exception
from dist_engine.comm.job.launchers import outside_launcher
from dist_engine.comm.job.mpi import MpiSession
from dist_engine.comm.job.watchdog import watch_job
from dist_engine_ops import loops


class StandIn(threading.local):
    group: Communicator | None = None


_world: Communicator | None = None
_stand_in = StandIn()
abort_on_exception()


def world() -> Communicator:
    """Joins on first use: the MPI job if a launcher started several processes, else a group of one."""
    if (group := _stand_in.group or _world) is not None:
        return group
    return adopt(Communicator.alone()) if outside_launcher() is None else join_mpi(None)


@contextmanager
def alone() -> Iterator[None]:
    """For the block, this thread is a group of one, so that what it runs cannot communicate."""
    outer, _stand_in.group = _stand_in.group, Communicator.alone()
    try:
        yield
    finally:
        _stand_in.group = outer


def join_mpi(communicator: Any) -> Communicator:
    if Communicator.is_forked:
        raise RuntimeError(FORKED)
    session = MpiSession(outside_launcher(), communicator)
    if communicator is None:  # Beside a communicator of the user's own, other ranks do work that we do not see.
        watch_job(session.communicator.monitor, session.abort)
    return adopt(session.communicator)


def adopt(communicator: Communicator) -> Communicator:
    global _world
    _world = communicator
    loops.announce_compiling &= communicator.rank == 0
    return communicator


def joined_rank() -> int:
    """This process's rank, without joining anything."""
    return 0 if _world is None else _world.rank
