"""Joining an MPI job, and making sure that it ends when any rank does."""

import atexit
import contextlib
import faulthandler
import importlib
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from types import TracebackType
from typing import Any, NoReturn

from dist_engine.base import progress
from dist_engine.base.errors import InputError, WorkerLostError
from dist_engine.base.patience import allowed_seconds
from dist_engine.base.progress import Phase
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job.aborting import FORWARDING_SECONDS
from dist_engine.comm.job.backends import MPI_BACKEND
from dist_engine.comm.job.failure import ABORT_WAIT_SECONDS, report_failure
from dist_engine.comm.job.launchers import LIBRARY, OPEN_MPI, OPEN_MPI_LIBRARY, TORCHRUN, OutsideLauncher, note_joined
from dist_engine.comm.job.shm_cleaner import shm_cleaner
from dist_engine.comm.monitor import Monitor

KEEPERS_LEAD_SECONDS = 5


@contextlib.contextmanager
def joining_deadline() -> Iterator[None]:
    """Starting MPI blocks with the interpreter's lock held, so only faulthandler's thread can give it a deadline.

    On expiry that prints the stack and exits. A keeper, which can say more, comes first.
    """
    seconds = allowed_seconds(Phase.JOINING, progress.status().timeout) + KEEPERS_LEAD_SECONDS
    faulthandler.dump_traceback_later(min(seconds, threading.TIMEOUT_MAX / 2), exit=True, file=2)
    try:
        with progress.during(Phase.JOINING):
            yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def wait_for_every_rank_to_start_mpi() -> None:
    """In the stack of a rank that is ended here, this function's name is the explanation."""
    importlib.import_module("mpi4py.MPI")


def load_library(launcher: OutsideLauncher | None) -> None:
    if launcher is TORCHRUN:
        raise InputError(f"{launcher.name} started {launcher.size} processes, but no MPI job; {launcher.remedy}")
    if launcher is OPEN_MPI:
        # The mpich package's library, which mpi4py would pick, aborts under this launcher.
        os.environ.setdefault(LIBRARY, OPEN_MPI_LIBRARY)
    try:
        wait_for_every_rank_to_start_mpi()
    except (ImportError, RuntimeError) as error:
        chosen = f" with {LIBRARY}={os.environ[LIBRARY]}" if LIBRARY in os.environ else ""
        raise InputError(f"cannot load MPI{chosen}: {error}\nSet {LIBRARY} to the path of the library.") from None
    from mpi4py import MPI

    from dist_engine.comm.transports.mpi import library_name

    size = MPI.COMM_WORLD.Get_size()
    if launcher is not None and (size < launcher.least_size or launcher.size not in (None, size)):
        started = launcher.size or f"at least {launcher.least_size}"
        raise InputError(
            f"{launcher.name} started {started} processes, but the MPI library, {library_name()}, sees "
            f"{size}: they do not belong together, and each process would train alone. To mend it, {launcher.remedy}."
        )
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise InputError(f"{library_name()} was started without MPI_THREAD_MULTIPLE, which deadlines need")


class MpiSession:
    """`given` is the caller's own mpi4py communicator, or None for all ranks."""

    def __init__(self, launcher: OutsideLauncher | None, given: Any) -> None:
        with joining_deadline(), shm_cleaner() if given is None else contextlib.nullcontext():
            load_library(launcher if given is None else None)
            self._join(given)
        note_joined()

    def _join(self, given: Any) -> None:
        from mpi4py import MPI

        from dist_engine.comm.transports.mpi import MpiControlQueue, MpiNetwork, library_name

        self._pid = os.getpid()  # A forked child inherits the hooks below, and is no rank.
        self._everyone = MPI.COMM_WORLD
        ranks = MPI.COMM_WORLD if given is None else given
        self._control = MpiControlQueue(ranks.Dup())
        self._monitor = Monitor(ranks.Get_rank(), ranks.Get_size(), self._control)
        own = ranks.Dup()
        self._monitor.hosts = own.allgather(socket.gethostname())
        self.communicator = Communicator.joined(
            MpiNetwork(own), own.allgather, self._monitor, MPI_BACKEND.name, library_name()
        )
        sys.excepthook = self._on_exception
        atexit.register(self.leave)
        # A program may call MPI.Finalize itself. That deletes the attributes of COMM_SELF first.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: self.leave()), True)

    def _on_exception(self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if os.getpid() == self._pid:
            self.abort(error)
        sys.__excepthook__(kind, error, traceback)

    def abort(self, error: BaseException) -> NoReturn:
        """Left to itself, a rank that has raised would wait in MPI_Finalize for ranks that are waiting for it."""
        status = report_failure(self._monitor, error)
        time.sleep(FORWARDING_SECONDS)
        self._everyone.Abort(status)
        time.sleep(ABORT_WAIT_SECONDS)  # MPICH's returns, and leaves the killing to its launcher.
        os._exit(status)

    def leave(self) -> None:
        atexit.unregister(self.leave)
        if os.getpid() != self._pid:
            return
        try:
            self._monitor.leave(max(progress.status().exit_status, 0))
        except WorkerLostError as error:
            self.abort(error)
        self._control.close()
