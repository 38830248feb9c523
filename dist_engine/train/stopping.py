"""Ending a run by its validation scores. The verdict follows from the saved state and the present config."""

import math
from dataclasses import dataclass, field

from dist_engine.nn.layer import Layer
from dist_engine.train.config.schema import EarlyStoppingSection
from dist_engine_ops.core.arrays import Array


@dataclass
class Watch:
    """Values are signed so that lower is better."""

    goal: str = ""  # What was watched. Under another metric or mode, the rest means nothing.
    best: float | None = None
    best_step: int = 0
    mark: float | None = None  # The value to beat by min_delta. Smaller gains do not move it, so they can add up.
    misses: int = 0
    weights: dict[str, Array] = field(default_factory=dict)  # Those of `best_step`, with restore_best.


class EarlyStopping:
    def __init__(self, options: EarlyStoppingSection, watch: Watch) -> None:
        self.options = options
        self.sign = -1 if options.maximizes else 1
        goal = f"{'max' if options.maximizes else 'min'} {options.metric}" if options.enabled else ""
        self.watch = watch if watch.goal == goal else Watch(goal)
        if not options.restore_best:
            self.watch.weights = {}

    def observe(self, step: int, scores: dict[str, float], model: Layer) -> None:
        if not self.options.enabled:
            return
        watch = self.watch
        value = self.sign * scores[self.options.metric]
        watch.misses += 1
        if not math.isfinite(value):
            return
        if watch.mark is None or value < watch.mark - self.options.min_delta:
            watch.mark = value
            watch.misses = 0
        if watch.best is None or value < watch.best:
            watch.best, watch.best_step = value, step
            if self.options.restore_best:
                watch.weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}

    def verdict(self) -> str | None:
        """Why the run should end, if it should."""
        options, watch = self.options, self.watch
        if options.target is not None and watch.best is not None and watch.best <= self.sign * options.target:
            return f"{options.metric} reached {options.target:g}"
        if options.patience is not None and watch.misses >= options.patience:
            return f"{options.metric} has not improved in {watch.misses} evaluation{'s' * (watch.misses > 1)}"
        return None
