"""How often each class is true, predicted, and both. Tallies of batches add up to that of all the data."""

from dataclasses import dataclass

import numpy as np

from dist_engine.train.data.target_summary import IGNORED, TargetSummary, label_columns, widened
from dist_engine_ops.core.arrays import Array


def share(part: Array, whole: Array) -> Array:
    """NaN where the whole is nothing."""
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)


@dataclass
class Tally:
    true: Array
    predicted: Array
    hits: Array
    targets: int  # Those that are not ignored.
    multi_label: bool = False  # Then it is of each label's ones, and not of classes.

    @classmethod
    def of(cls, output: Array, y: Array) -> "Tally":
        """`output` has a logit for each class of each target, or one for each binary target."""
        if output.size == y.size:
            return cls.of_binary(output.reshape(y.shape) > 0, y)
        return cls.of_classes(output.argmax(-1).reshape(y.shape), y, output.shape[-1])

    @classmethod
    def of_classes(cls, guesses: Array, y: Array, classes: int) -> "Tally":
        kept = y != IGNORED
        true, guesses = y[kept].astype(np.int64), guesses[kept].astype(np.int64)
        counts = (np.bincount(each, minlength=classes) for each in (true, guesses, true[true == guesses]))
        return cls(next(counts), next(counts), next(counts), len(true))

    @classmethod
    def of_binary(cls, guesses: Array, y: Array) -> "Tally":
        kept = y != IGNORED
        if label_columns(y) == 1:
            return cls.of_classes(guesses[kept], y[kept] > 0.5, 2)
        true, guesses = y > 0.5, guesses & kept
        return cls(true.sum(0), guesses.sum(0), (true & guesses).sum(0), int(kept.sum()), multi_label=True)

    @classmethod
    def of_constant(cls, guesses: Array, targets: TargetSummary, classes: int, is_binary: bool) -> "Tally":
        """`guesses` has one class for each label column."""
        kept = targets.binary_totals.sum(1).round().astype(np.int64)
        if len(guesses) > 1:
            ones = targets.above_half
            return cls(ones, kept * guesses, ones * guesses, int(kept.sum()), multi_label=True)
        true = np.append(kept - targets.above_half, targets.above_half) if is_binary else targets.counts
        true = widened(true, classes)
        is_guess = np.arange(classes) == guesses
        return cls(true, is_guess * true.sum(), is_guess * true, int(true.sum()))

    def __add__(self, other: "Tally") -> "Tally":
        size = max(len(self.true), len(other.true))
        pairs = (self.true, other.true), (self.predicted, other.predicted), (self.hits, other.hits)
        true, predicted, hits = (widened(own, size) + widened(others, size) for own, others in pairs)
        return Tally(true, predicted, hits, self.targets + other.targets, self.multi_label)

    def accuracy(self) -> float:
        wrong = (self.true + self.predicted - 2 * self.hits).sum()
        right = self.targets - wrong if self.multi_label else self.hits.sum()
        return float(right / (self.targets or np.nan))

    def precision(self) -> Array:
        return share(self.hits, self.predicted)

    def recall(self) -> Array:
        return share(self.hits, self.true)

    def f1(self) -> Array:
        return share(2 * self.hits, self.true + self.predicted)
