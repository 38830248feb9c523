"""The actor that is one rank. It makes its process behave as one that was started to run the request."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ray

from dist_engine.base import crashes, progress
from dist_engine.base.libc import die_with_parent, libc
from dist_engine.base.patience import allowed_seconds
from dist_engine.base.progress import Phase
from dist_engine.base.stop_signals import SIGNALS, catch_workers_signals
from dist_engine.base.streams import lossy_stream
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job import cores
from dist_engine.comm.job.backends import RAY_BACKEND
from dist_engine.comm.job.failure import exit_with, report_failure
from dist_engine.comm.job.watchdog import watch_job
from dist_engine.comm.job.world import adopt
from dist_engine.comm.monitor import Monitor
from dist_engine_launch import worker
from dist_engine_launch.backends.ray.messages import RayControlQueue, RayMessageQueue
from dist_engine_launch.backends.ray.network import RayNetwork
from dist_engine_launch.backends.ray.node_agent import WorkerProcess
from dist_engine_launch.requests import Request, TrainRequest, join_threads


class Peer(NamedTuple):
    """What the other ranks know of a rank."""

    host: str  # No two nodes have the same.
    agent: Any


class WorkerResult(NamedTuple):
    status: int
    aborts: bool  # Other ranks may be waiting for this one, so the job must be ended.


class Worker:
    def prepare(
        self, request: Request, variables: Mapping[str, str], folder: Path, streams: Sequence[str], timeout: float
    ) -> WorkerProcess:
        """From here on the process may be signalled."""
        self._request = request
        die_with_parent()
        if os.getpgrp() != os.getpid():
            os.setpgrp()
        for name in cores.THREAD_VARIABLES:
            os.environ.pop(name, None)  # Ray sets one itself. The user's are among `variables`.
        os.environ.update(variables)
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        sys.stdout = redirected(1, streams[0])
        sys.stderr = redirected(2, streams[-1])
        # What a child that multiprocessing spawns imports first, in place of Ray's worker.
        sys.modules["__main__"].__spec__ = worker.__spec__
        progress.status().timeout = timeout
        progress.enter(Phase.JOINING)
        crashes.be_kept(descriptor := crashes.new_status_file())
        # Ray blocks SIGINT, and answers SIGTERM by leaving the cluster.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        training = isinstance(request, TrainRequest)
        # Between two calls Ray would swallow a KeyboardInterrupt, and the user's code would then run to its end.
        signal.signal(signal.SIGINT, signal.default_int_handler if training else signal.SIG_DFL)
        catch_workers_signals(training)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        return WorkerProcess(os.getpid(), descriptor)

    def run(self, rank: int, peers: Sequence[Peer]) -> WorkerResult:
        agents = [peer.agent for peer in peers]
        monitor = Monitor(rank, len(peers), RayControlQueue(agents, rank))
        monitor.hosts = [peer.host for peer in peers]
        try:
            adopt(join(monitor, RayMessageQueue(agents, rank)))
            watch_job(monitor, partial(exit_with, monitor))
            if not isinstance(self._request, TrainRequest):
                signal.signal(signal.SIGINT, signal.default_int_handler)
            status = worker.as_rank(self._request.execute)
            finish_program()
            monitor.leave(status)
        except BaseException as error:
            status = report_failure(monitor, error)
            flush_files()
            return WorkerResult(status, aborts=True)
        return WorkerResult(status % 256, aborts=False)


def join(monitor: Monitor, queue: RayMessageQueue) -> Communicator:
    deadline = time.monotonic() + allowed_seconds(Phase.JOINING, monitor.timeout)
    monitor.begun[""] = 0
    gather = partial(queue.gather, wait=lambda poll: monitor.wait(poll, "", "the start of the job", deadline))
    return Communicator.joined(RayNetwork(queue, monitor), gather, monitor, RAY_BACKEND.name, f"Ray {ray.__version__}")


def redirected(descriptor: int, path: str) -> io.TextIOWrapper:
    """Whole lines are appended at once, so those of several workers never mix."""
    with Path(path).open("ab") as file:
        os.dup2(file.fileno(), descriptor)
    return lossy_stream(descriptor)


def finish_program() -> None:
    """What Python does as a program exits. An actor is killed instead."""
    join_threads()
    atexit.unregister(ray.shutdown)
    atexit._run_exitfuncs()
    flush_files()


def flush_files() -> None:
    gc.collect()
    for found in gc.get_objects():
        if type(found) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):  # It may be closed.
                found.flush()
    libc.fflush(None)
