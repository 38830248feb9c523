"""Finding out how many ranks mpirun can still start, after a job has lost some."""

import os
import signal
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from dist_engine_launch.backends.mpi.mpirun import without_hosts, worker_environment

TRIAL_SECONDS = 20  # An mpirun may wait for ever for a host that is down.
AT_ONCE = 32


def can_start(command: list[str], ranks: int) -> bool:
    silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    trial = [command[0], "-n", str(ranks), *command[1:], "true"]
    with subprocess.Popen(trial, env=worker_environment(), start_new_session=True, **silent) as process:  # type: ignore[call-overload]
        try:
            return bool(process.wait(TRIAL_SECONDS) == 0)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return False


def on_hosts(command: list[str], slots: Mapping[str, int]) -> list[str]:
    """MPICH and Open MPI both take this form."""
    return [*without_hosts(command), "-host", ",".join(f"{host}:{count}" for host, count in slots.items())]


def survivors(command: list[str], workers: int, slots: Mapping[str, int]) -> tuple[list[str], int]:
    """The mpirun command and number of ranks to go on with. `slots` counts the ranks that each host has had."""
    if can_start(command, workers):
        return command, workers
    with ThreadPoolExecutor(AT_ONCE) as pool:
        answers = pool.map(lambda host: can_start(on_hosts(command, {host: 1}), 1), slots)
        alive = {host: slots[host] for host, answered in zip(slots, answers, strict=True) if answered}
    if 0 < len(alive) < len(slots):
        return on_hosts(command, alive), min(sum(alive.values()), workers)
    possible, too_many = 0, workers  # No host is to blame by name, so the most that can be had are searched for.
    while too_many - possible > 1:
        middle = (possible + too_many) // 2
        possible, too_many = (middle, too_many) if can_start(command, middle) else (possible, middle)
    return command, possible
