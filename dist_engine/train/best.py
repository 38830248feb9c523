"""What makes one evaluation better than another, for best.safetensors and for early stopping alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Goal(NamedTuple):
    mode: str  # "min" or "max".
    metric: str

    @classmethod
    def of(cls, metric: str, mode: str | None = None) -> "Goal":
        return cls(mode or ("max" if metric == "accuracy" else "min"), metric)

    def cost(self, scores: Mapping[str, float]) -> float:
        """The score, signed so that lower is better."""
        return -scores[self.metric] if self.mode == "max" else scores[self.metric]


@dataclass
class Best:
    step: int = 0
    scores: dict[str, float] | None = None  # None before the first evaluation.

    def update(self, goal: Goal, step: int, scores: Mapping[str, float]) -> bool:
        """Take this evaluation if it is better, and say whether it was."""
        cost = goal.cost(scores)
        better = not math.isnan(cost) if self.scores is None else cost < goal.cost(self.scores)
        if better:
            self.step, self.scores = step, dict(scores)
        return better
