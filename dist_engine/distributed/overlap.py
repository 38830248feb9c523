"""Reducing buckets on a second thread while backward goes on, where that pays."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from dist_engine.comm.monitor import Monitor
from dist_engine.comm.transports.base import never_spin
from dist_engine_ops.core import timeline

# What the thread was measured to take from backward's core. So on a link of 10 Gbit/s it loses.
COST_A_PASS, COST_A_BYTE = 2e-3, 2e-9
TIMED_PASSES, PERIOD = 3, 256  # The first so many of each period run without the thread.


class Overlap:
    """Runs a pass's reductions in their order. Which thread does so changes no result, so each rank decides alone.

    wanted: None to use the thread only if the timed passes show that it can hide more than it costs.
    """

    def __init__(self, wanted: bool | None, monitor: Monitor) -> None:
        self._wanted, self._monitor = wanted, monitor
        self._thread = ThreadPoolExecutor(1, "dist-engine overlap", never_spin)  # It starts at its first use.
        self._running: list[Future[None]] = []
        self._passes = 0
        self._gains = [math.inf] * TIMED_PASSES
        self.reset()

    def reset(self) -> None:
        """Before each pass."""
        self._is_timed = self._wanted is None and self._passes % PERIOD < TIMED_PASSES
        pays = min(self._gains) > COST_A_PASS  # The least, as a pass that compiles or meets a late rank takes any time.
        self._uses_thread = pays and not self._is_timed if self._wanted is None else self._wanted
        self._running = [each for each in self._running if not each.done()]  # Of a pass that has failed.
        self._deferred: list[Callable[[], None]] = []
        self._deferred_bytes = 0
        self._deferred_at = 0.0

    def start(self, reduce: Callable[[], None], nbytes: int) -> None:
        if self._uses_thread:
            self._running.append(self._thread.submit(reduce))
        elif self._wanted is False:
            reduce()
        else:  # At each of many small buckets, backward would wait for whichever rank is behind just then.
            self._deferred_at = self._deferred_at if self._deferred else time.monotonic()
            self._deferred.append(reduce)
            self._deferred_bytes += nbytes

    def finish_with(self, reduce: Callable[[], None]) -> None:
        """The pass's last, behind which little is left to compute."""
        self._await_running()
        started = time.monotonic()
        for deferred in self._deferred:
            deferred()
        if self._is_timed and self._deferred:
            hidden = time.monotonic() - started - self._deferred_bytes * COST_A_BYTE
            self._gains[self._passes % PERIOD] = min(hidden, started - self._deferred_at)
        self._passes += 1
        reduce()

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _await_running(self) -> None:
        for running in self._running:
            started = time.monotonic()
            timeline.timed(timeline.WAITING, "waiting", running.result)
            self._monitor.waited.seconds += time.monotonic() - started
