"""What makes one evaluation better than another, for best.safetensors and for early stopping alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

BEST_AT_MAX = ("accuracy", "auc", "f1")


class Goal(NamedTuple):
    mode: str  # "min" or "max".
    metric: str

    @classmethod
    def of(cls, metric: str, mode: str | None = None) -> "Goal":
        return cls(mode or ("max" if metric in BEST_AT_MAX else "min"), metric)

    def cost(self, scores: Mapping[str, float]) -> float:
        """The score, signed so that lower is better. NaN for an evaluation from before the metric was added."""
        score = scores.get(self.metric, math.nan)
        return -score if self.mode == "max" else score

    def prefers(self, scores: Mapping[str, float], to: Mapping[str, float] | None) -> bool:
        """Any number is better than NaN."""
        cost = self.cost(scores)
        return not math.isnan(cost) and not cost >= self.cost(to or {})


@dataclass
class Best:
    step: int = 0
    scores: dict[str, float] | None = None  # None before the first evaluation.

    def update(self, goal: Goal, step: int, scores: Mapping[str, float]) -> bool:
        """Take this evaluation if it is better, and say whether it was."""
        better = goal.prefers(scores, self.scores)
        if better:
            self.step, self.scores = step, dict(scores)
        return better
