"""The program of one MPI rank, or of a job's only worker."""

import base64
import io
import pickle
import sys
import zlib
from collections.abc import Callable

from dist_engine.base.errors import BAD_INPUT, InputError, RunError, WorkerLostError
from dist_engine.base.libc import die_with_parent
from dist_engine.base.stop_signals import catch_signals
from dist_engine.comm.job.failure import status_for
from dist_engine.comm.job.world import set_exit_status, world
from dist_engine_launch.heartbeat import HeartbeatAddress, start_heartbeat
from dist_engine_launch.requests import Request, TrainRequest


def command_for(request: Request, address: HeartbeatAddress) -> list[str]:
    # -P keeps the working directory, and any `ops.py` or `numpy.py` in it, off the import path.
    payload = base64.b64encode(zlib.compress(pickle.dumps((request, address)))).decode()
    return [sys.executable, "-P", "-m", "dist_engine_launch.worker", payload]


def as_rank(work: Callable[[], int]) -> int:
    """Join the job and do `work`. Errors that explain themselves get no traceback; others abort the job with theirs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whole lines, at once: it is a pipe that mpirun merges with the other ranks'.
        sys.stdout.reconfigure(line_buffering=True, write_through=False, errors="backslashreplace")
    try:
        group = world()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    try:
        status = work()
    except WorkerLostError:
        raise  # A rank that is lost will not leave by itself.
    except (InputError, RunError) as error:
        if group.monitor.claim_failure():
            print(f"error: {error}", file=sys.stderr, flush=True)
        status = status_for(error)
    set_exit_status(status)
    return status


def main() -> int:
    die_with_parent()
    request, address = pickle.loads(zlib.decompress(base64.b64decode(sys.argv[1])))
    if isinstance(request, TrainRequest):
        catch_signals()

    def work() -> int:
        start_heartbeat(address)
        status: int = request.execute()
        return status

    return as_rank(work)


if __name__ == "__main__":
    sys.exit(main())
