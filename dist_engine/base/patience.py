"""How long a worker may go without advancing: in the usual course, and after SIGTERM."""

import time
from collections import deque
from collections.abc import Callable

from dist_engine.base.process_table import Usage
from dist_engine.base.progress import Phase, WorkerStatus

TICK_SECONDS = 0.25
LEAST_SECONDS = 30.0  # Outside a step. A short timeout that suits the steps does not suit a file server's pauses.
SAMPLE_SECONDS = 2.0
BUSY_CPU_SHARE = 0.05  # An idle Ray worker's own threads take about a fifth of this.
BUSY_BYTES_A_SECOND = 4096
TERMINATION_SECONDS = 20.0  # Slurm and Kubernetes send SIGKILL after 30.
LOADING_TERMINATION_SECONDS = 5.0
SLOW_DISK_BYTES_A_SECOND = 5e6


class Ticker:
    """Time that passes while this process runs, so that a job that was suspended as a whole can go on."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def elapsed(self) -> float:
        """Since the last call, which should be about a tick ago."""
        previous = self._last
        self._last = time.monotonic()
        return min(self._last - previous, 4 * TICK_SECONDS)


def allowed_seconds(phase: Phase, timeout: float) -> float:
    return timeout if phase == Phase.STEPPING else max(timeout, LEAST_SECONDS)


class IdleClock:
    """The seconds since a count last changed, or since the process last did work."""

    def __init__(self, measure: Callable[[], Usage]) -> None:
        self.seconds = 0.0
        self._measure = measure
        self._count = -1
        self._usage: Usage | None = None
        self._unsampled = 0.0

    def tick(self, elapsed: float, count: int, work_counts: bool) -> None:
        self.seconds += elapsed
        self._unsampled += elapsed
        if count != self._count:
            self.seconds = 0.0
        if count != self._count or not work_counts:
            self._usage = None
            self._unsampled = 0.0
        elif self._unsampled >= SAMPLE_SECONDS and self._has_worked():
            self.seconds = 0.0
        self._count = count

    def _has_worked(self) -> bool:
        before, span = self._usage, self._unsampled
        self._usage = now = self._measure()
        self._unsampled = 0.0
        if before is None:
            return False
        computed = now.cpu_seconds - before.cpu_seconds > BUSY_CPU_SHARE * span
        return computed or now.bytes_moved - before.bytes_moved > BUSY_BYTES_A_SECOND * span


class TerminationClock:
    """After SIGTERM a worker may take its step to the end and save, but only while it advances."""

    def __init__(self) -> None:
        self.started = False
        self.waited = 0.0
        self._marks = -1
        self._gap = 0.0
        self._recent_gaps = deque([0.0], maxlen=10)

    def has_run_out(self, elapsed: float, status: WorkerStatus) -> bool:
        """To be called at every tick, also before the signal, so that it learns how long a step takes."""
        self._gap += elapsed
        self.waited += elapsed * self.started
        if status.marks != self._marks and status.phase in (Phase.STEPPING, Phase.BETWEEN_STEPS):
            if self._marks >= 0:
                self._recent_gaps.append(self._gap)
            self._marks = status.marks
            self._gap = self.waited = 0.0
        if status.phase in (Phase.JOINING, Phase.LOADING):
            return self.waited > LOADING_TERMINATION_SECONDS
        if status.phase == Phase.SCRIPT:
            self._gap = 0.0
        saving: float = status.checkpoint_bytes / SLOW_DISK_BYTES_A_SECOND
        return self.waited > max(TERMINATION_SECONDS, 2 * max(self._recent_gaps)) + saving
