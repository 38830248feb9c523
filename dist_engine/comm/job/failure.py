"""Reporting a rank's failure once, however many ranks share it."""

import contextlib
import os
import sys
import threading
import time
import traceback
from typing import NoReturn

from dist_engine.base import progress
from dist_engine.base.errors import (
    BAD_INPUT,
    FAILED,
    LOST,
    STOPPED,
    InputError,
    RunError,
    StalledError,
    StopOverdueError,
    WorkerLeftError,
    WorkerLostError,
)
from dist_engine.base.messages import log
from dist_engine.base.streams import lossy_stream
from dist_engine.comm.job.launchers import SUPERVISED
from dist_engine.comm.monitor import Monitor

ABORT_WAIT_SECONDS = 5  # How long a rank waits to be ended by the one that reports.


def status_for(error: BaseException) -> int:
    if isinstance(error, WorkerLeftError):
        return error.status
    if isinstance(error, WorkerLostError) and SUPERVISED in os.environ:
        return LOST
    if isinstance(error, StopOverdueError):
        return STOPPED
    return BAD_INPUT if isinstance(error, InputError) else FAILED


def report_failure(monitor: Monitor, error: BaseException) -> int:
    """Print what went wrong, and return the status with which the job must now be ended."""
    if isinstance(error, InputError | RunError):
        report = f"error: {error}\n"
    else:
        report = f"{monitor.name(monitor.rank)} failed:\n{''.join(traceback.format_exception(error))}"
    log.error("%s", report)
    # Each rank notices a loss at its own time, and all would say the same.
    if not monitor.claim_failure(unless_second=isinstance(error, WorkerLostError)):
        time.sleep(ABORT_WAIT_SECONDS)
    if threading.get_ident() == monitor.program_thread:  # Otherwise that may be stuck with a stream's lock.
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):  # It may be closed, or None.
                stream.flush()
    with lossy_stream(2) as stream:
        stream.write(report)
    worker = progress.status()
    if worker.exit_status == progress.RUNNING or not isinstance(error, StalledError):
        worker.exit_status = status_for(error)  # A worker that stalls only as it exits has done its work.
    return int(worker.exit_status)


def exit_with(monitor: Monitor, error: BaseException) -> NoReturn:
    """From any thread, for a worker whose exit is enough to end its job."""
    os._exit(report_failure(monitor, error))
