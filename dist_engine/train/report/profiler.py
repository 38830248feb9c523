"""`--profile`: a profile of some steps early in a run."""

from dist_engine.profiling import profile
from dist_engine.train.callbacks import Callback, RunState
from dist_engine_ops.core import timeline

WARM_UP_STEPS, PROFILED_STEPS = 3, 50


class Profiler(Callback):
    def __init__(self, stop_after: int | None) -> None:
        self._stop_after = stop_after

    def on_start(self, run: RunState) -> None:
        last = min(run.total_steps, self._stop_after or run.total_steps)
        self._first = run.step + WARM_UP_STEPS if run.step + WARM_UP_STEPS < last else run.step
        self._last = min(self._first + PROFILED_STEPS, last)
        self._running = False
        self.after_step(run)

    def after_step(self, run: RunState) -> None:
        if run.step == self._first < self._last:
            profile.begin()
            self._running = True
        elif run.step == self._last:
            self._report(run)

    def on_end(self, run: RunState, summary: object) -> None:
        self._report(run)  # The run was cut short.

    def close(self) -> None:
        """A run that has failed leaves no profile running."""
        timeline.current = None

    def _report(self, run: RunState) -> None:
        if self._running:
            self._running = False
            profile.end(run.output / "profile.json", run.step - self._first or None)
