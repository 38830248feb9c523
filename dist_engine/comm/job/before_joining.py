"""Ending the job when a rank raises before it has joined.

MPICH's launcher ignores the exit of a rank that never started MPI, and the others would wait for it in MPI_Init.
"""

import os
import sys
import time
from types import TracebackType

from dist_engine.base.errors import FAILED
from dist_engine.comm.job.launchers import MPICH, outside_launcher
from dist_engine.comm.job.shm_cleaner import launcher_socket


def abort_on_exception() -> None:
    """Joining replaces this hook with one that can reach the other ranks."""
    if outside_launcher() is not MPICH or (descriptor := launcher_socket()) is None:
        return
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        print(f"rank {MPICH.rank} failed:", file=sys.stderr)
        usual(kind, error, traceback)
        sys.stderr.flush()
        time.sleep(0.2)  # The launcher drops output that it has not forwarded by the time of the abort.
        os.write(descriptor, f"cmd=abort exitcode={FAILED}\n".encode())  # The PMI-1 wire protocol.

    sys.excepthook = hook
