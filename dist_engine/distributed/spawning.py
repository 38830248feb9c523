"""`spawn`: calling a function on every worker of a new job.

The launcher is a process of its own, as it takes over signals, adopts orphans and ends every child that it has.
"""

import codecs
import json
import operator
import os
import re
import selectors
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dist_engine.base.errors import BAD_INPUT, InputError, RunError
from dist_engine.base.messages import name_ranks
from dist_engine.base.progress import DEFAULT_TIMEOUT
from dist_engine.comm.job import cores
from dist_engine.comm.job.backends import BACKENDS, MPI_BACKEND
from dist_engine.comm.job.launchers import SUPERVISED, outside_launcher
from dist_engine.distributed.calls import EXCEPTION, RESULT, TRACEBACK, SentCall
from dist_engine.distributed.environment import is_initialized

# A Ctrl-C that comes during the imports ends it without a traceback.
LAUNCHER = "import signal; signal.signal(2, signal.SIG_DFL); from dist_engine_launch.spawned import main; main()"
PADDLES_CPU_BACKENDS = ("auto", "gloo")
PADDLES_DEFAULTS = {"join": True, "daemon": False, "start_method": "spawn"}
REPORT = re.compile(r"(?<=\berror: ).*|\brank \d+ \(\S+\) .*", re.DOTALL)  # As workers and their watchers begin one.
READ_BYTES = KEPT_CHARACTERS = 2**16
LAST_CHARACTERS = 2000


def spawn(
    function: Callable[..., Any],
    args: Iterable[Any] = (),
    nprocs: int = 4,
    backend: str = "mpi",
    *,
    timeout: float = DEFAULT_TIMEOUT,
    address: str | None = None,
    **options: Any,
) -> list[Any]:
    """Call `function(*args)` on `nprocs` new workers, and return each rank's return value, in order.

    nprocs: -1 is one worker for each core.
    timeout: seconds that workers may wait or idle.
    address: the Ray cluster to join, in place of a private local one.
    """
    if SUPERVISED in os.environ or outside_launcher() is not None or is_initialized():
        raise RuntimeError(
            "spawn starts a job, and this process is a worker of one already. Call the function itself, or start the "
            'program with plain python. In a module that workers import, put spawn under `if __name__ == "__main__":`.'
        )
    if not callable(function):
        raise TypeError(f"spawn takes a function, not {type(function).__name__}")
    if not isinstance(args, Iterable) or isinstance(args, str | dict) or hasattr(args, "shape"):
        raise TypeError(f"spawn takes args as a tuple, as in args=(x,), not {type(args).__name__}")
    if not timeout > 0:
        raise ValueError(f"spawn takes a positive timeout, not {timeout}")
    backend = backend_name(backend)
    if address is not None and not BACKENDS[backend].takes_address:
        raise ValueError("spawn's address is for a Ray cluster; add backend='ray'")
    refuse_other_options(options)
    workers = worker_count(nprocs)
    settings = {"workers": workers, "backend": backend, "timeout": float(timeout), "address": address}
    with tempfile.TemporaryDirectory(prefix="dist-engine-") as folder:
        call = SentCall(function, tuple(args), Path(folder))
        status, errors = launch(folder, settings)
        if status == 0 and all(call.has(RESULT, rank) for rank in range(workers)):
            return [call.load(RESULT, rank) for rank in range(workers)]
        raise failure(call, workers, status, errors)


def refuse_other_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name not in PADDLES_DEFAULTS or value != PADDLES_DEFAULTS[name]:
            raise ValueError(
                f"spawn does not support {name}={value!r}. It starts new processes, waits for them, and returns their "
                "results. Choose a device inside the function, and other hosts with DIST_ENGINE_MPIRUN or address."
            )


def worker_count(nprocs: int) -> int:
    if nprocs == -1:
        return cores.fair_share(allowed := os.sched_getaffinity(0), [allowed], cores.quota())
    if not hasattr(nprocs, "__index__") or nprocs < 1:
        raise ValueError(f"spawn takes a positive whole number as nprocs, or -1 for one a core, not {nprocs!r}")
    return operator.index(nprocs)


def backend_name(backend: str) -> str:
    if backend in PADDLES_CPU_BACKENDS:
        return MPI_BACKEND.name
    if backend not in BACKENDS:
        raise ValueError(f"spawn takes the backend {' or '.join(map(repr, BACKENDS))}, not {backend!r}")
    return backend


def launch(folder: str, settings: dict[str, Any]) -> tuple[int, str]:
    """The job's exit status, and the end of its error output."""
    command = [sys.executable, "-P", "-c", LAUNCHER, folder, json.dumps(settings)]
    pipe = subprocess.PIPE
    # In a session of its own, or it would get each Ctrl-C twice.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as launcher:
        try:
            errors = pass_on_output(launcher)
        except KeyboardInterrupt:
            launcher.send_signal(signal.SIGINT)
            pass_on_output(launcher)  # While the workers tidy up, or until a second Ctrl-C.
            raise
        finally:
            launcher.communicate()  # This closes its input, at which it ends whatever is left of the job.
    return launcher.returncode, errors


def pass_on_output(launcher: subprocess.Popen[bytes]) -> str:
    """To `sys.stdout` and `sys.stderr`, which in a notebook lead to the cell. Returns the end of the errors."""
    errors = ""
    with selectors.DefaultSelector() as selector:
        for name in ("stdout", "stderr"):
            decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
            selector.register(getattr(launcher, name), selectors.EVENT_READ, (name, decoder))
        while selector.get_map():
            for key, _ in selector.select():
                if not (piece := os.read(key.fd, READ_BYTES)):
                    selector.unregister(key.fileobj)
                name, decoder = key.data
                text = decoder.decode(piece, final=not piece)
                if name == "stderr":
                    errors = (errors + text)[-KEPT_CHARACTERS:]
                with suppress(OSError, ValueError, AttributeError):  # A stream that is closed must not end the job.
                    getattr(sys, name).write(text)
                    getattr(sys, name).flush()
    return errors


def failure(call: SentCall, workers: int, status: int, errors: str) -> Exception:
    """The lowest rank's exception, or else what the launcher has said."""
    for rank in range(workers):
        if call.has(TRACEBACK, rank):
            return exception_of(call, rank)
    if status == 0:
        silent = [rank for rank in range(workers) if not call.has(RESULT, rank)]
        return RunError(f"spawn: {name_ranks(silent)} exited before the function had returned")
    found = REPORT.search(errors)
    cause = found[0] if found else f"the job ended with status {status}\n{errors[-LAST_CHARACTERS:]}"
    return (InputError if status == BAD_INPUT else RunError)(f"spawn: {cause.rstrip()}")


def exception_of(call: SentCall, rank: int) -> Exception:
    report = call.load(TRACEBACK, rank)
    try:
        error: Exception = call.load(EXCEPTION, rank)
    except Exception:  # Not every exception can be sent and rebuilt.
        return RunError(f"spawn: {report}")
    error.add_note(report)
    return error
