"""Where a rank's time goes. None of this enters a checkpoint, which must not depend on the machine."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from dist_engine.comm.monitor import Monitor
from dist_engine_ops.core import timeline

Item = TypeVar("Item")


class Clock:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._began = time.monotonic()
        self._data = self._compute = self._waiting = 0.0

    def loading(self, batches: Iterable[Item]) -> Iterator[Item]:
        """Counts how long each batch keeps its step waiting."""
        self._began = asked = time.monotonic()
        remaining = iter(batches)
        while (batch := timeline.timed(timeline.DATA, "data", next, remaining, None)) is not None:
            self._data += time.monotonic() - asked
            yield batch
            asked = time.monotonic()

    @contextmanager
    def stepping(self) -> Iterator[None]:
        began = time.monotonic()
        waited_before = self._monitor.waited.seconds
        yield
        seconds = time.monotonic() - began
        waited = self._monitor.waited.seconds - waited_before
        self._compute = self._compute + seconds - waited
        self._waiting = self._waiting + waited

    def seconds(self) -> dict[str, float]:
        counted = {"data": self._data, "compute": self._compute, "waiting": self._waiting}
        return {**counted, "other": max(time.monotonic() - self._began - sum(counted.values()), 0.0)}
