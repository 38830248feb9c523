"""The program of one MPI rank, or of a job's only worker."""

import base64
import io
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from functools import partial

from dist_engine.base import progress
from dist_engine.base.errors import BAD_INPUT, InputError, RunError, WorkerLostError
from dist_engine.base.libc import die_with_parent
from dist_engine.base.streams import protect_output
from dist_engine.comm.job.failure import exit_with, status_for
from dist_engine.comm.job.watchdog import watch_job
from dist_engine.comm.job.world import world
from dist_engine_launch.keeper import fork_worker
from dist_engine_launch.requests import Request, TrainRequest

PIECE = 2**16  # Linux takes no argument or variable over twice this.
REQUEST = "OMPI_DIST_ENGINE_REQUEST_{}"  # Open MPI passes on variables with this prefix; other launchers, all of them.


def command_for(request: Request, timeout: float) -> tuple[list[str], dict[str, str]]:
    """And the variables that hold the request. It may have a URL's password, and anyone can read a command line."""
    payload = base64.b64encode(zlib.compress(pickle.dumps((request, timeout)))).decode()
    pieces = [payload[start : start + PIECE] for start in range(0, len(payload), PIECE)]
    # -P keeps the working directory, and any `ops.py` or `numpy.py` in it, off the import path.
    command = [sys.executable, "-P", "-m", "dist_engine_launch.worker", str(len(pieces))]
    return command, {REQUEST.format(number): piece for number, piece in enumerate(pieces)}


def as_rank(work: Callable[[], int]) -> int:
    """Join the job and do `work`. Errors that explain themselves get no traceback; others abort the job with theirs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whole lines, at once: it is a pipe that mpirun merges with the other ranks'.
        sys.stdout.reconfigure(line_buffering=True, write_through=False, errors="backslashreplace")
    pid = os.getpid()
    status = progress.status().exit_status = join_and_do(work)
    if os.getpid() != pid:  # A child that the user has forked must not leave the job for the rank.
        sys.stdout.flush()
        os._exit(status)
    return status


def join_and_do(work: Callable[[], int]) -> int:
    try:
        group = world()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    try:
        return work()
    except WorkerLostError:
        raise  # A rank that is lost will not leave by itself.
    except (InputError, RunError) as error:
        if group.monitor.claim_failure():
            print(f"error: {error}", file=sys.stderr, flush=True)
        return status_for(error)


def as_kept_rank(work: Callable[[], int], training: bool) -> int:
    """As `as_rank`, in a new process that this one keeps."""
    fork_worker(training)

    def watched_work() -> int:
        monitor = world().monitor
        if monitor.size == 1:
            watch_job(monitor, partial(exit_with, monitor))
            sys.excepthook = lambda kind, error, traceback: on_lone_exception(error)
        return work()

    return as_rank(watched_work)


def on_lone_exception(error: BaseException) -> None:
    sys.__excepthook__(type(error), error, error.__traceback__)
    progress.status().exit_status = status_for(error)


def main() -> int:
    die_with_parent()
    protect_output()
    payload = "".join(os.environ.pop(REQUEST.format(number)) for number in range(int(sys.argv[1])))
    request, progress.status().timeout = pickle.loads(zlib.decompress(base64.b64decode(payload)))
    return as_kept_rank(request.execute, isinstance(request, TrainRequest))


if __name__ == "__main__":
    sys.exit(main())
