"""The user's code at four points of a run. `Callback` and `RunState` are public."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dist_engine.base.messages import listed
from dist_engine.nn.layer import Layer


@dataclass
class RunState:
    """What a callback is told. But for `rank`, it is the same on every worker."""

    model: Layer
    output: Path  # For a run in a store, this worker's local copy. What is written there is uploaded.
    rank: int
    workers: int
    total_steps: int
    step: int = 0
    epoch: int = 0
    lr: float | None = None
    loss: float | None = None  # The mean over the latest global batch. None before any, and for a skipped step.
    stop_request: str | None = field(default=None, init=False, repr=False)

    def stop(self, reason: str = "a callback asked for it") -> None:
        """Finish the run at this step, on every worker. It is enough that one worker asks."""
        self.stop_request = self.stop_request or str(reason) or "a callback asked for it"


class Callback:
    """Override what you need. Each method runs on every worker."""

    def on_start(self, run: RunState) -> None:
        """Before the first step, and again whenever the run is resumed."""

    def after_step(self, run: RunState) -> None:
        """After the weights have been updated."""

    def after_evaluation(self, run: RunState, scores: Mapping[str, float]) -> None:
        """`scores` are over the whole validation data."""

    def on_end(self, run: RunState, summary: Mapping[str, Any]) -> None:
        """Once a finished or stopped run's files are written. `summary` is what summary.json holds."""


class StepCallback(Callback):
    """For the engine's own tools, which are also told when a step is about to begin."""

    def before_step(self, run: RunState) -> None:
        """The step before has been evaluated and saved, if either was due."""


def uncalled_warnings(callbacks: Iterable[Callback]) -> Iterator[str]:
    """Of methods that are named like another library's hooks, or are misspelt."""
    hooks = [name for name in vars(Callback) if not name.startswith("_")]
    for kind in dict.fromkeys(map(type, callbacks)):
        known = dir(StepCallback if issubclass(kind, StepCallback) else Callback)
        methods = [name for name in dir(kind) if name not in known and inspect.isfunction(getattr(kind, name))]
        if odd := [name for name in methods if name.startswith(("on_", "after_", "before_"))]:
            yield f"the trainer never calls {kind.__name__}'s {listed(odd)}. It calls {listed(hooks)}."


def checked_callbacks(given: Iterable[Callback]) -> list[Callback]:
    if isinstance(given, Callback | type):
        raise TypeError("callbacks must be a list, as in callbacks=[MyCallback()]")
    callbacks = list(given)
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise TypeError(f"a callback must be an instance of a subclass of de.Callback, not {callback!r}")
    return callbacks
