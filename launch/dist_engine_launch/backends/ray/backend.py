"""Starting workers on Ray: a private one, or a cluster that the launcher joins.

Ray reads its settings as it is imported, so nothing here imports it before they are made.
"""

import contextlib
import logging
import os
import signal
import socket
import sys
import warnings
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.comm.job import cores
from dist_engine.distributed.ray_caller import BUNDLES
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch import processes
from dist_engine_launch.backends.base import START_SECONDS, Job, tell
from dist_engine_launch.backends.ray import environment, files
from dist_engine_launch.backends.ray.private import LOOPBACK_ONLY, PrivateRay, quiet_settings
from dist_engine_launch.requests import Request, TrainRequest

CONNECT_SECONDS = 10
UNANNOUNCED_SECONDS = 10  # A wait that may be longer than this is announced.


class RayLauncher:
    def __init__(self, options: DistributedSection) -> None:
        address = options.address or os.environ.get("RAY_ADDRESS") or "local"
        self._options = options
        self._address = None if address == "local" else address
        self._private: PrivateRay | None = None
        self._ray: Any = None
        self._callers_bundles = os.environ.pop(BUNDLES, None)
        environment.forget_rays_thread_count()
        if self._address is None:
            os.environ.update(quiet_settings())
            processes.adopt_orphans()

    def start(self, request: Request, workers: int, min_workers: int) -> Job:
        if not self._is_whole():
            self.close()
        # Not before now, when the supervisor is there to catch signals during the seconds that this takes.
        if self._ray is None:
            self._connect(workers)
            files.keep_output(request)
        from dist_engine_launch.backends.ray.job import RayJob
        from dist_engine_launch.backends.ray.placement import Placer, callers_placement

        cpus = self._cpus_each(request)
        call_timeout = max(self._options.timeout, START_SECONDS)
        seconds = START_SECONDS if self._private else self._options.wait_for_workers
        if self._callers_bundles is not None:
            placement = callers_placement(self._callers_bundles)
        else:
            if not self._private and seconds > UNANNOUNCED_SECONDS:
                tell(f"waiting up to {seconds:g} s for {workers * cpus} CPUs")
            placement = Placer(cpus).place(workers, min_workers, seconds)
        if len(placement.bundles) < workers:
            tell(f"the cluster has room for {len(placement.bundles)} of the {workers} workers; starting with those")
        # A private Ray has inherited the environment, and its CPUs are a mere count that reserves no core.
        runtime_env = {} if self._private else {"env_vars": environment.early_variables()}
        job = RayJob(placement, cpus, runtime_env, call_timeout, self._is_whole)
        try:
            job.begin(request, {} if self._private else {cores.RESERVED: str(cpus)})
        except BaseException:
            job.end()
            raise
        return job

    def _is_whole(self) -> bool:
        return self._private is None or self._private.is_whole()

    def _cpus_each(self, request: Request) -> int:
        reproducible = isinstance(request, TrainRequest) and request.settings.config.train.reproducible
        setting = None if reproducible else cores.users_setting()
        return 1 if self._private else self._options.threads or (setting.number if setting else 1)

    def _connect(self, workers: int) -> None:
        if self._address is None:
            self._private = PrivateRay(workers)
        else:
            require_listener(self._address)
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # Else Ray uploads the working directory.
        ray = optional("ray", "ray")
        try:
            address = self._private.address() if self._private else self._address
        except ChildProcessError as error:
            raise InputError(f"cannot start Ray: {error}") from None
        ray._private.worker._worker_logs_enabled = False  # Or it prints a paragraph for each worker that is ended.
        # Ray takes SIGTERM for itself, and puts the working directory, with any numpy.py, on the workers' import path.
        handler = signal.getsignal(signal.SIGTERM)
        try:
            with contextlib.chdir(sys.prefix), warnings.catch_warnings(action="ignore"):
                ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = str(error.__cause__ or error).strip()
            raise InputError(f"cannot join the Ray cluster at {address}: {cause}") from None
        finally:
            signal.signal(signal.SIGTERM, handler)
        self._ray = ray

    def close(self) -> None:
        if self._ray is not None:
            self._ray.shutdown()
        if self._private is not None:
            self._private.close()
            processes.end_children()
        self._ray = self._private = None


LAUNCHER = RayLauncher


def require_listener(address: str) -> None:
    """Ray itself would try a wrong address for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"the Ray address is {address}. Give auto or the head's HOST:PORT, on a node of the cluster, or local for "
            "a private Ray. From outside the cluster, use `ray job submit`."
        )
    if host in ("localhost", "127.0.0.1", "[::1]"):
        os.environ.update(LOOPBACK_ONLY)
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None
