"""Starting workers with mpirun."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys

from dist_engine.base.errors import InputError
from dist_engine.base.libc import die_with_parent
from dist_engine.comm.job import launchers
from dist_engine.comm.job.shm_cleaner import is_shm_cleaner
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch import processes
from dist_engine_launch.heartbeat import HeartbeatFile
from dist_engine_launch.requests import Request
from dist_engine_launch.worker import command_for

MPIRUN = "DIST_ENGINE_MPIRUN"
# Open MPI 4 and 5 would pin each rank to one core, refuse more ranks than cores, and spin. Others ignore these.
OPEN_MPI_DEFAULTS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def mpirun() -> list[str]:
    """The site's if the user names it. Else the mpich package's, which need not be on PATH, and matches its library."""
    if chosen := shlex.split(os.environ.get(MPIRUN, "")):
        if shutil.which(chosen[0]) is None:
            raise InputError(f"{MPIRUN} names {chosen[0]}, and there is no such program")
        return chosen
    for distribution in importlib.metadata.distributions(name="mpich"):
        for file in distribution.files or ():
            if file.name == "mpirun":
                return [os.path.normpath(file.locate())]
    raise InputError(f"the mpich package is not installed. Install it, or set {MPIRUN} to the site's mpirun.")


def worker_environment() -> dict[str, str]:
    environment = OPEN_MPI_DEFAULTS | dict(os.environ) | {launchers.SUPERVISED: "1"}
    if sys.stdout.isatty():
        environment[launchers.TERMINAL_WIDTH] = str(shutil.get_terminal_size().columns)
    return environment


class MpiJob:
    def __init__(self, request: Request, workers: int, heartbeats: HeartbeatFile) -> None:
        self.had_heartbeat = heartbeats.had_heartbeat
        launcher = [*mpirun(), "-n", str(workers)] if workers > 1 else []
        # In a session of its own, so that Ctrl-C reaches the supervisor alone and mpirun does not answer it by killing.
        self._process = subprocess.Popen(
            [*launcher, *command_for(request, heartbeats.address)],
            env=worker_environment(),
            start_new_session=True,
            preexec_fn=die_with_parent,
        )

    def wait(self, seconds: float) -> int | None:
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return 128 - status if status < 0 else status

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        processes.end_children(is_shm_cleaner)


class MpiLauncher:
    def __init__(self, options: DistributedSection) -> None:
        self._heartbeats = HeartbeatFile()
        processes.adopt_orphans()

    def start(self, request: Request, workers: int, min_workers: int) -> MpiJob:
        self._heartbeats.had_heartbeat()  # Forget the last job's heartbeats.
        return MpiJob(request, workers, self._heartbeats)

    def close(self) -> None:
        pass


LAUNCHER = MpiLauncher
