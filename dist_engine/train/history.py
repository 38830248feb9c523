"""How far a run has come. This is the trainer's part of a checkpoint."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine.train.stopping import Watch

BEST = "best."  # Leads the names of the weights that early stopping keeps.


@dataclasses.dataclass
class History:
    step: int = 0
    reported: bool = True  # False while this step's evaluation and line of metrics are still to come.
    total_steps: int = 0
    skipped_steps: int = 0
    loss_sum: float = 0.0  # With `items`, since the last line of metrics.
    items: int = 0
    valid: dict[str, float] | None = None  # Of the weights at this step, if they have been evaluated.
    best: dict[str, float] | None = None  # The step and scores of best.safetensors.
    stop_request: str | None = None  # The reason that a callback gave for finishing at this step.
    watch: Watch = dataclasses.field(default_factory=Watch)

    def state_dict(self) -> dict[str, Any]:
        watch = dict(vars(self.watch))
        weights = {f"{BEST}{name}": array for name, array in watch.pop("weights").items()}
        return {**vars(self), "watch": watch, **weights}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update({key: value for key, value in state.items() if not key.startswith(BEST)})
        weights = {key.removeprefix(BEST): np.array(value) for key, value in state.items() if key.startswith(BEST)}
        self.watch = Watch(**state.get("watch", {}), weights=weights)

    def is_best(self, metric: str | None) -> bool:
        if metric is None or self.valid is None or self.valid[metric] != self.valid[metric]:
            return False
        sign = -1 if metric == "accuracy" else 1
        return self.best is None or sign * self.valid[metric] < sign * self.best[metric]
