"""Reporting a rank's failure once, however many ranks share it."""

import os
import sys
import time
import traceback

from dist_engine.base.errors import BAD_INPUT, FAILED, LOST, InputError, RunError, WorkerLeftError, WorkerLostError
from dist_engine.base.messages import log
from dist_engine.comm.job.launchers import SUPERVISED
from dist_engine.comm.monitor import Monitor

ABORT_WAIT_SECONDS = 5  # How long a rank waits to be ended by the one that reports.


def status_for(error: BaseException) -> int:
    if isinstance(error, WorkerLeftError):
        return error.status
    if isinstance(error, WorkerLostError) and SUPERVISED in os.environ:
        return LOST
    return BAD_INPUT if isinstance(error, InputError) else FAILED


def report_failure(monitor: Monitor, error: BaseException) -> int:
    """Print what went wrong, and return the status with which the job must now be ended."""
    if isinstance(error, InputError | RunError):
        report = f"error: {error}\n"
    else:
        report = f"{monitor.name(monitor.rank)} failed:\n{''.join(traceback.format_exception(error))}"
    log.error("%s", report)
    if not monitor.claim_failure():
        time.sleep(ABORT_WAIT_SECONDS)
    sys.stdout.flush()
    sys.stderr.write(report)
    sys.stderr.flush()
    return status_for(error)
