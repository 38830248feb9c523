"""One side of the sweep. It does what the driver asks, and sleeps while the other has its turn."""

import os
import sys
import time
import traceback
from multiprocessing.connection import Client
from typing import Any

from benchmarks.sweep.case import all_trials
from benchmarks.sweep.frameworks import Engine, Run, Torch


class Worker:
    def __init__(self, framework: Engine) -> None:
        self._framework = framework

    def results(self, number: int) -> list[Any] | str:
        """Begin a trial. A failure gives its traceback."""
        try:
            self._run = Run(self._framework, all_trials()[number])
            return list(map(self._framework.array, self._run()))
        except Exception:
            return traceback.format_exc()

    def milliseconds(self, duration: float) -> list[float]:
        """Of each call in a turn. The first refills the caches, and counts only if it took the whole turn."""
        times: list[float] = []
        while sum(times) < duration:
            started = time.perf_counter()
            self._run()
            times.append((time.perf_counter() - started) * 1e3)
        return times[1:] or times


def main(name: str, port: str, key: str) -> None:
    if hasattr(os, "sched_setaffinity"):  # Both sides get the same core.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    worker = Worker(Torch() if name == Torch.name else Engine())
    with Client(("127.0.0.1", int(port)), authkey=key.encode()) as driver:
        driver.send(0)
        while request := driver.recv():
            driver.send(getattr(worker, request[0])(*request[1:]))


main(*sys.argv[1:])
