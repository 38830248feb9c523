"""Ending the job through its launcher, for a rank that cannot do so through MPI.

MPICH's launcher ignores the exit of a rank that never started MPI, and srun that of any rank. The others would wait.
"""

import contextlib
import os
import subprocess
import sys
import time
from types import TracebackType

from dist_engine.base.errors import FAILED
from dist_engine.comm.job.launchers import MPICH, SLURM, outside_launcher
from dist_engine.comm.job.shm_cleaner import launcher_socket

FORWARDING_SECONDS = 0.2  # A launcher drops output that it has not forwarded by the time of an abort.
SCANCEL_SECONDS = 20


def abort_job(status: int) -> None:
    launcher = outside_launcher()
    time.sleep(FORWARDING_SECONDS)
    with contextlib.suppress(OSError, KeyError, subprocess.TimeoutExpired):  # Then the others' deadlines end it.
        if launcher is MPICH and (descriptor := launcher_socket()) is not None:
            os.write(descriptor, f"cmd=abort exitcode={status}\n".encode())  # The PMI-1 wire protocol.
        elif launcher is SLURM:
            step = f"{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}"
            # Without --ctld, scancel tells each node itself, and this node may kill it before it has told the others.
            subprocess.run(["scancel", "--ctld", "--signal=KILL", step], timeout=SCANCEL_SECONDS)


def abort_on_exception() -> None:
    """Joining replaces this hook with one that can reach the other ranks."""
    if (launcher := outside_launcher()) is None or launcher not in (MPICH, SLURM):
        return
    usual = sys.excepthook
    pid = os.getpid()

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if is_rank := os.getpid() == pid:
            print(f"rank {launcher.rank} failed:", file=sys.stderr)
        usual(kind, error, traceback)
        if is_rank:
            sys.stderr.flush()
            abort_job(FAILED)

    sys.excepthook = hook
