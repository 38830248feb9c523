"""The sides of a comparison. All stay alive and take short turns, so that the machine's slow spells meet them alike."""

import itertools
import os
import secrets
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.imitated_hosts import Hosts

WORKER = str(Path(__file__).with_name("worker.py"))
ENGINE = str(Path(sys.executable).with_name("dist-engine"))
TURN_MILLISECONDS, LEAST_REPEATS, START_SECONDS = 200, 3, 120
PORTS = itertools.count(29500)  # For PyTorch: above Ray's, and below those that the kernel hands out.
Turns = list[list[float]]  # For each turn, the milliseconds of each repeat.


class Side(NamedTuple):
    """`runner` is a backend, "copies" for workers that know nothing of each other, or the `peer`'s Python."""

    runner: str
    workers: int = 1
    threads: int = 1
    variables: tuple[tuple[str, str], ...] = ()
    peer: str = "torch"
    hosts: Hosts | None = None  # Among which the workers are divided.

    def commands(self, *address: str) -> list[tuple[list[str], dict[str, str]]]:
        if self.runner == "copies":
            return [([sys.executable, WORKER, "dist_engine", "1", *address], {})] * self.workers
        size = str(self.workers)
        if self.runner in ("mpi", "ray"):
            command = [
                ENGINE,
                "run",
                "--workers",
                size,
                "--backend",
                self.runner,
                WORKER,
                "dist_engine",
                size,
                *address,
            ]
            if self.hosts is None:
                return [(command, {})]
            places = ",".join(f"{name}:{self.workers // len(self.hosts.addresses)}" for name in self.hosts.addresses)
            return [(self.hosts.on("alpha", *command), {"DIST_ENGINE_MPIRUN": shlex.join(self.hosts.mpirun(places))})]
        meeting = {"MASTER_PORT": str(next(PORTS)), "WORLD_SIZE": size}
        command = [self.runner, WORKER, self.peer, size, *address]
        if self.hosts is None:
            commands = [command] * self.workers
            meeting |= {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
        else:
            commands = [self.hosts.on(name, *command) for name in self.hosts.addresses]
            meeting |= {"MASTER_ADDR": "alpha", "GLOO_SOCKET_IFNAME": "cable"}
        return [(each, meeting | {"RANK": str(rank)}) for rank, each in enumerate(commands)]


def environment(threads: int = 1) -> dict[str, str]:
    pinning = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # They choose an older BLAS kernel than NumPy would.
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    return {name: value for name, value in os.environ.items() if name not in pinning} | limits


class Running:
    def __init__(self, ranks: Sequence[Connection]) -> None:
        self._ranks = ranks

    def ask(self, *request: Any) -> list[Any]:
        for rank in self._ranks:
            rank.send(request)
        return [rank.recv() for rank in self._ranks]

    def milliseconds(self, task: tuple[Any, ...], repeats: int) -> list[float]:
        """The mean worker's."""
        return [statistics.mean(times) for times in zip(*self.ask("milliseconds", task, repeats), strict=True)]


@contextmanager
def running(side: Side) -> Iterator[Running]:
    key, variables = secrets.token_hex(), environment(side.threads) | dict(side.variables)
    with (
        Listener(family="AF_UNIX", backlog=side.workers, authkey=key.encode()) as listener,
        tempfile.TemporaryFile("w+") as log,
    ):
        commands = side.commands(listener.address, key)
        processes = [subprocess.Popen(each, env=variables | own, stdout=log, stderr=log) for each, own in commands]
        try:
            listener._listener._socket.settimeout(START_SECONDS)
            ranks = sorted((listener.accept() for _ in range(side.workers)), key=Connection.recv)
            yield Running(ranks)
            for rank in ranks:
                rank.send(None)
            for process in processes:
                process.wait(START_SECONDS)
        except (EOFError, OSError):
            log.seek(0)
            print(f"{side} printed:\n{log.read()}", file=sys.stderr)
            raise
        finally:
            for process in processes:
                process.terminate()


@contextmanager
def all_running(sides: Mapping[str, Side]) -> Iterator[dict[str, Running]]:
    with ExitStack() as stack:
        yield {label: stack.enter_context(running(side)) for label, side in sides.items()}


def take_turns(sides: Mapping[str, Running], task: tuple[Any, ...], rounds: int) -> dict[str, Turns]:
    first = {label: statistics.median(side.milliseconds(task, LEAST_REPEATS)) for label, side in sides.items()}
    turns: dict[str, Turns] = {label: [] for label in sides}
    for _ in range(rounds):
        for label, side in sides.items():
            turns[label].append(side.milliseconds(task, max(round(TURN_MILLISECONDS / first[label]), LEAST_REPEATS)))
    return turns


def typical(turns: Turns) -> float:
    return statistics.median(map(statistics.median, turns))


def speed_up(turns: Turns, peer: Turns) -> float:
    """The median of the rounds' ratios."""
    return statistics.median(
        statistics.median(theirs) / statistics.median(ours) for ours, theirs in zip(turns, peer, strict=True)
    )
