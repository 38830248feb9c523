"""The metrics that a config can name by a word. Each takes all outputs and targets, in the user's units."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from dist_engine.train.data.target_summary import IGNORED, label_columns
from dist_engine.train.task.tally import Tally
from dist_engine.train.task.targets import OutputKind
from dist_engine_ops.core.arrays import Array

ONE_CLASS = "the scored targets are all of one class"


class UndefinedScoreError(Exception):
    """The score is NaN, for the reason given."""


class BuiltInMetric:
    mode: ClassVar[str] = "max"
    kinds: ClassVar[tuple[OutputKind, ...]] = (OutputKind.CLASSES, OutputKind.BINARY)

    def check(self, outputs: Array, targets: Array) -> None:
        """Raises ValueError unless they line up. A step of the user's may give any two arrays."""
        if outputs.size == targets.size:
            is_known = (targets >= 0) & (targets <= 1)
        elif outputs.ndim > 1 and math.prod(outputs.shape[:-1]) == targets.size:
            is_known = (targets >= 0) & (targets < outputs.shape[-1]) & (targets % 1 == 0)
        else:
            raise ValueError(f"outputs {list(outputs.shape)} are no logits for targets {list(targets.shape)}")
        if len(wrong := targets[~is_known & (targets != IGNORED)]):
            raise ValueError(f"the target {wrong[0]} is no class of outputs {list(outputs.shape)}")

    def __call__(self, outputs: Array, targets: Array) -> float:
        raise NotImplementedError


class TallyMetric(BuiltInMetric):
    """One that needs only the predicted classes."""

    def __call__(self, outputs: Array, targets: Array) -> float:
        require_numbers(outputs)
        return self.of_tally(Tally.of(outputs, targets))

    def of_tally(self, tally: Tally) -> float:
        raise NotImplementedError


class AccuracyMetric(TallyMetric):
    def of_tally(self, tally: Tally) -> float:
        return tally.accuracy()


class F1Metric(TallyMetric):
    """Of `scored_class`, or of the second of two classes, or else the mean over those that are true or predicted."""

    def __init__(self, positive: Any = None, average: Any = None) -> None:
        if average not in (None, "macro"):
            raise ValueError(f"average can be macro, the mean over the classes, and not {average!r}")
        if average and positive is not None:
            raise ValueError("give positive or average, not both")
        self.positive = positive
        self.average = average
        self.scored_class: int | None = None

    def of_tally(self, tally: Tally) -> float:
        if np.count_nonzero(tally.true) < (1 if tally.multi_label else 2):
            raise UndefinedScoreError(ONE_CLASS)
        is_of_one = len(tally.true) == 2 and not tally.multi_label and self.average is None
        if self.scored_class is None and not is_of_one:
            return float(np.nanmean(tally.f1()))
        number = 1 if self.scored_class is None else self.scored_class
        if number >= len(tally.true) or not tally.true[number]:
            raise UndefinedScoreError("none of the scored targets is of its positive class")
        return float(tally.f1()[number])


class AucMetric(BuiltInMetric):
    """The mean over the classes or labels that some targets have and some have not, each against the rest."""

    def __call__(self, outputs: Array, targets: Array) -> float:
        require_numbers(outputs)
        areas = [area_under_roc(*pair) for pair in rankings(outputs, targets) if 0 < pair[1].sum() < len(pair[1])]
        if not areas:
            raise UndefinedScoreError(ONE_CLASS)
        return math.fsum(areas) / len(areas)


class ErrorMetric(BuiltInMetric):
    mode = "min"
    kinds = (OutputKind.QUANTITIES,)

    def check(self, outputs: Array, targets: Array) -> None:
        if outputs.size != targets.size:
            raise ValueError(f"outputs {list(outputs.shape)} do not line up with targets {list(targets.shape)}")


class MaeMetric(ErrorMetric):
    def __call__(self, outputs: Array, targets: Array) -> float:
        return float(np.abs(errors_of(outputs, targets)).mean())


class RmseMetric(ErrorMetric):
    def __call__(self, outputs: Array, targets: Array) -> float:
        return math.sqrt(np.square(errors_of(outputs, targets)).mean())


def errors_of(outputs: Array, targets: Array) -> Array:
    return outputs.reshape(targets.shape).astype(np.float64) - targets


def require_numbers(outputs: Array) -> None:
    """NaN would sort, and win an argmax, as if it were a prediction."""
    if np.isnan(outputs).any():
        raise UndefinedScoreError("some of the model's outputs are NaN")


def rankings(outputs: Array, targets: Array) -> Iterator[tuple[Array, Array]]:
    """For each class or label: values that rise with its probability, and which targets have it."""
    if outputs.size == targets.size:
        columns = label_columns(targets)
        for logits, y in zip(outputs.reshape(-1, columns).T, targets.reshape(-1, columns).T, strict=True):
            yield logits[y != IGNORED], y[y != IGNORED] > 0.5
        return
    kept = targets.reshape(-1) != IGNORED
    logits = outputs.reshape(-1, outputs.shape[-1])[kept].astype(np.float64)
    y = targets.reshape(-1)[kept].astype(np.int64)
    if logits.shape[1] == 2:
        yield logits[:, 1] - logits[:, 0], y == 1
        return
    logits -= logits.max(1, keepdims=True)
    # With log1p of the others, probabilities that would round to 1 stay apart. Sorted, like rows add up alike.
    logits -= np.log1p(np.exp(np.sort(logits, 1)[:, :-1]).sum(1, keepdims=True))
    for number in np.unique(y):
        yield logits[:, number], y == number


def area_under_roc(values: Array, is_positive: Array) -> float:
    """The share of the pairs of a positive and a negative in which the positive is higher. A tie counts as half."""
    negatives = np.sort(values[~is_positive])
    below, not_above = (np.searchsorted(negatives, values[is_positive], side) for side in ("left", "right"))
    return int(below.sum() + not_above.sum()) / (2 * len(negatives) * len(below))
