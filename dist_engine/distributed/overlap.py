"""Reducing buckets on a second thread while backward goes on, where that pays."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports.base import never_spin
from dist_engine_ops.core import timeline

THREADS_COST_SECONDS = 2e-3  # What switching to the thread and back was measured to add to a step.
MEMORY = 0.5  # The weight of the earlier passes in the estimate of the gain.


class Overlap:
    """Runs a pass's reductions in their order. Which thread does so changes no result, so each rank decides alone.

    wanted: None to use the thread only if, in the latest passes, it could have hidden more than it costs.
    """

    def __init__(self, wanted: bool | None, monitor: Monitor) -> None:
        self._wanted, self._monitor = wanted, monitor
        self._thread = ThreadPoolExecutor(1, "dist-engine overlap", never_spin)  # It starts at its first use.
        self._gain = 2 * THREADS_COST_SECONDS
        self._running: list[Future[None]] = []
        self.reset()

    def reset(self) -> None:
        self._uses_thread = self._gain > THREADS_COST_SECONDS if self._wanted is None else self._wanted
        self._running = [each for each in self._running if not each.done()]  # Of a pass that has failed.
        self._reducing = self._computing = 0.0  # Since the pass's first reduction began.
        self._returned_at: float | None = None

    def start(self, reduce: Callable[[], None]) -> None:
        self._count_computing()
        if self._uses_thread:
            self._running.append(self._thread.submit(self._timed, reduce))
        else:
            self._await_running()
            self._timed(reduce)
        self._returned_at = time.monotonic()

    def finish_with(self, reduce: Callable[[], None]) -> None:
        """The pass's last, behind which little is left to compute."""
        self._count_computing()
        self._await_running()
        # A pass that compiles or meets a late rank takes any time, and must not decide for long.
        gain = min(self._reducing, self._computing, 4 * THREADS_COST_SECONDS)
        self._gain = MEMORY * self._gain + (1 - MEMORY) * gain
        reduce()

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _await_running(self) -> None:
        for running in self._running:
            started = time.monotonic()
            timeline.timed(timeline.WAITING, "waiting", running.result)
            self._monitor.waited.seconds += time.monotonic() - started

    def _count_computing(self) -> None:
        if self._returned_at is not None:
            self._computing += time.monotonic() - self._returned_at

    def _timed(self, reduce: Callable[[], None]) -> None:
        started = time.monotonic()
        reduce()
        self._reducing += time.monotonic() - started
