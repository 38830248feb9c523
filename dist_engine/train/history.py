"""How far a run has come. This is the trainer's part of a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dist_engine.train.best import Best, Goal
from dist_engine.train.sums import Sums, added
from dist_engine_ops.core.arrays import Array

WEIGHTS = "best."  # Leads the names of the weights that early stopping keeps.


@dataclass
class Watch:
    """What early stopping has seen. Under another goal it means nothing."""

    goal: Goal | None = None
    best: Best = field(default_factory=Best)
    mark: float | None = None  # The cost to beat by min_delta. Smaller gains do not move it, so they can add up.
    misses: int = 0
    weights: dict[str, Array] = field(default_factory=dict)  # Those of the best step, with restore_best.
    attributes: dict[str, Any] = field(default_factory=dict)  # The model's, with those weights.

    def stored(self) -> dict[str, Any]:
        """Of the best scores, only the goal's cost is kept."""
        cost = self.goal.cost(self.best.scores) if self.goal and self.best.scores else None
        best = {"best": cost, "best_step": self.best.step}
        extra = {"attributes": self.attributes} if self.attributes else {}
        return {"goal": " ".join(self.goal or ()), **best, "mark": self.mark, "misses": self.misses, **extra}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], weights: dict[str, Array]) -> "Watch":
        if not stored.get("goal"):
            return cls()
        goal = Goal(*stored["goal"].split(" ", 1))
        # Taking the cost of a cost gives the score back.
        scores = None if stored["best"] is None else {goal.metric: goal.cost({goal.metric: stored["best"]})}
        best = Best(stored["best_step"], scores)
        return cls(goal, best, stored["mark"], stored["misses"], weights, stored.get("attributes", {}))


@dataclass
class History:
    step: int = 0
    reported: bool = True  # False while this step's evaluation and line of metrics are still to come.
    total_steps: int = 0
    skipped_steps: int = 0
    loss_sum: float = 0.0  # With `items`, since the last line of metrics.
    items: float = 0
    values: Sums = field(default_factory=dict)  # Likewise, the others that a step of the user's reports.
    valid: dict[str, float] | None = None  # Of the weights at this step, if they have been evaluated.
    best: Best = field(default_factory=Best)  # That of best.safetensors.
    stop_request: str | None = None  # The reason that a callback gave for finishing at this step.
    watch: Watch = field(default_factory=Watch)
    valid_changes: int = 0  # How often the validation data has changed.
    scored_after: int = 0  # Evaluations up to this step were on earlier validation data.

    def forget_scores(self, valid_changes: int) -> None:
        """Scores on other data cannot be compared. The kept weights stay until the next evaluation replaces them."""
        self.valid_changes = valid_changes
        self.scored_after = self.step
        self.valid = None
        self.best = Best()
        self.watch = replace(self.watch, best=Best(self.watch.best.step), mark=None, misses=0)

    def advance(self, step: int) -> None:
        self.step = step
        self.reported = False
        self.valid = None

    def add_loss(self, loss_sum: float, items: float, values: Sums) -> None:
        if values:
            self.values = added([self.values, values])
        self.loss_sum += loss_sum
        self.items += items

    def mean_loss(self) -> float | None:
        return self.loss_sum / self.items if self.items else None

    def clear_loss(self) -> None:
        self.loss_sum = 0.0
        self.items = 0
        self.values = {}

    def best_evaluation(self) -> dict[str, float] | None:
        return None if self.best.scores is None else {"step": self.best.step, **self.best.scores}

    def state_dict(self) -> dict[str, Any]:
        weights = {f"{WEIGHTS}{name}": array for name, array in self.watch.weights.items()}
        return {**vars(self), "best": self.best_evaluation(), "watch": self.watch.stored(), **weights}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update({key: value for key, value in state.items() if not key.startswith(WEIGHTS)})
        scores = dict(state["best"] or {})
        self.best = Best(scores.pop("step"), scores) if scores else Best()
        weights = {key.removeprefix(WEIGHTS): np.array(state[key]) for key in state if key.startswith(WEIGHTS)}
        self.watch = Watch.restored(state.get("watch", {}), weights)
