"""`--profile`: a profile of some steps early in a run."""

from dist_engine.profiling import profile
from dist_engine.train.callbacks import Callback, RunState

WARM_UP_STEPS, PROFILED_STEPS = 3, 50


class Profiler(Callback):
    def on_start(self, state: RunState) -> None:
        self._first: int | None = state.step
        self._warm_at = state.step + WARM_UP_STEPS
        profile.begin()  # A run too short to warm up is profiled from its start.

    def after_step(self, state: RunState) -> None:
        if state.step == self._warm_at and state.total_steps > state.step:
            self._first = state.step
            profile.begin_again()
        elif state.step in (self._warm_at + PROFILED_STEPS, state.total_steps):
            self._report(state)

    def on_end(self, state: RunState, summary: object) -> None:
        self._report(state)

    def _report(self, state: RunState) -> None:
        if self._first is not None:
            profile.end(state.output / "profile.json", state.step - self._first or None)
            self._first = None
