"""All that the trainer must know of a split's targets, so that it need not hold them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dist_engine_ops.core.arrays import Array

IGNORED = -100
MAX_CLASSES = 1_000_000

Example = tuple[int, float]  # A sample's number and one of its targets.


def label_columns(y: Array) -> int:
    """Of binary targets, a vector for each sample is several labels. The pixels of a mask are all of one label."""
    return int(y.shape[1]) if y.ndim == 2 else 1


def widened(counts: Array, size: int, fill: float = 0) -> Array:
    """With at least `size` classes along the last axis."""
    more = max(size - counts.shape[-1], 0)
    return np.pad(counts, [(0, 0)] * (counts.ndim - 1) + [(0, more)], constant_values=fill)


@dataclass
class TargetSummary:
    """Those of parts add up to that of the whole. It is stored with a run: add fields, and never change one."""

    samples: int
    mean: Array  # For each of a sample's values.
    squares: Array  # The sum of the squared deviations from `mean`.
    highest: Example
    not_class: Example | None  # The first that is no class number.
    not_binary: Example | None  # The first that is not from 0 to 1.
    is_zero_or_one: bool  # Or ignored, as in the fields below.
    counts: Array  # Of each class. It means nothing if there is a `not_class`.
    binary_totals: Array  # [label columns, 2]. A target of 0.2 counts for 0 with 0.8.
    above_half: Array  # For each label column.

    @classmethod
    def of(cls, y: Array, numbers: Array) -> "TargetSummary":
        """`numbers` are those by which a message names the samples."""
        values = y.reshape(len(y), math.prod(y.shape[1:]))
        kept = values != IGNORED

        def example(chosen: Array) -> Example | None:
            row, column = divmod(int(chosen.argmax()), values.shape[1]) if chosen.any() else (None, None)
            return None if row is None else (int(numbers[row]), values[row, column].item())

        with np.errstate(all="ignore"):
            mean = values.mean(0, np.float64)
            squares = np.square(values - mean).sum(0)
            is_whole = values == np.floor(values) if y.dtype.kind == "f" else True
            not_class = example(kept & ~((values >= 0) & (values < MAX_CLASSES) & is_whole))
            is_binary = (values >= 0) & (values <= 1)
        could_be_binary = bool(values.size and (is_binary | ~kept).all())
        labels = (values if could_be_binary else values[:0]).reshape(-1, label_columns(y) or 1).astype(np.float64)
        return cls(
            len(y),
            mean,
            squares,
            (values.size and example(values == values.max())) or (0, 0),
            not_class,
            example(~is_binary),
            could_be_binary and bool(np.all(is_whole)),
            np.bincount(values[kept].astype(np.int64) if not_class is None else np.arange(0)),
            np.stack([each.sum(0, where=labels != IGNORED) for each in (1 - labels, labels)], 1),
            (labels > 0.5).sum(0),
        )

    def __add__(self, other: "TargetSummary") -> "TargetSummary":
        samples = self.samples + other.samples
        classes = max(len(self.counts), len(other.counts))
        with np.errstate(all="ignore"):
            shift = other.mean - self.mean
            mean = self.mean + shift * (other.samples / samples)
            squares = self.squares + other.squares + np.square(shift) * (self.samples * other.samples / samples)
        return TargetSummary(
            samples,
            mean,
            squares,
            other.highest if other.highest[1] > self.highest[1] else self.highest,
            self.not_class or other.not_class,
            self.not_binary or other.not_binary,
            self.is_zero_or_one and other.is_zero_or_one,
            widened(self.counts, classes) + widened(other.counts, classes),
            self.binary_totals + other.binary_totals,
            self.above_half + other.above_half,
        )


def combined(summaries: Iterable[TargetSummary | None]) -> TargetSummary | None:
    """None stands for no samples."""
    present = filter(None, summaries)
    first = next(present, None)
    return first and reduce(TargetSummary.__add__, present, first)
