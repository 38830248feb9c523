"""`spawn`: calling a function on every worker of a new job."""

import operator
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from dist_engine.base.errors import RunError
from dist_engine.base.messages import name_ranks
from dist_engine.base.progress import DEFAULT_TIMEOUT
from dist_engine.comm.job import cores
from dist_engine.comm.job.backends import BACKENDS, MPI_BACKEND
from dist_engine.distributed.calls import ADVICE, RESULT, NotSentError, SentCall
from dist_engine.distributed.launcher import LauncherProcess, is_worker

PADDLES_CPU_BACKENDS = ("auto", "gloo")
PADDLES_DEFAULTS = {"join": True, "daemon": False, "start_method": "spawn"}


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
    address: the Ray cluster to join, in place of the caller's own or a private local one.
    """
    if is_worker():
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
        try:
            call = SentCall(function, tuple(args), Path(folder))
        except NotSentError as error:
            raise TypeError(f"spawn {error.problem}. {ADVICE}") from None
        launcher = LauncherProcess(Path(folder), settings)
        launcher.run_function()
        if launcher.status != 0:
            raise launcher.failure(call, "spawn")
        if silent := [rank for rank in range(workers) if not call.has(RESULT, rank)]:
            raise RunError(f"spawn: {name_ranks(silent)} exited before the function had returned")
        return [call.load(RESULT, rank) for rank in range(workers)]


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
