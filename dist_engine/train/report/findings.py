"""What an evaluation shows beyond its scores, gathered as it runs and bounded in size: confusions or residuals."""

import math
import operator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from dist_engine.train.data.splits import Split
from dist_engine.train.data.target_summary import IGNORED
from dist_engine.train.task.tally import Tally
from dist_engine.train.task.targets import OutputKind
from dist_engine.train.task.task import Task
from dist_engine_ops.core.arrays import Array

MAX_CLASSES, MAX_POINTS, MAX_TARGETS = 20, 600, 4


@dataclass
class Findings:
    """One rank's, of one evaluation."""

    classes: Array | None = None  # Sorted class numbers. `counts` has a last row and column for all others.
    counts: Array | None = None  # [true, predicted]
    points: list[Array] = field(default_factory=list)  # Each [2, samples, targets]: true and predicted values.
    seen: int = 0
    tally: Tally | None = None

    def count(self, classes: Array, true: Array, predicted: Array) -> None:
        size = len(classes) + 1
        kept = true != IGNORED
        row, column = (places_in(classes, values[kept]) for values in (true, predicted))
        counts = np.bincount(row * size + column, minlength=size**2).reshape(size, size)
        self.classes = classes
        self.counts = counts if self.counts is None else self.counts + counts

    @classmethod
    def merged(cls, parts: list["Findings"]) -> "Findings":
        counted = [(part.classes, part.counts) for part in parts if part.counts is not None]
        if counted:
            tally = reduce(operator.add, (part.tally for part in parts if part.tally))
            return cls(counted[0][0], np.sum([counts for _, counts in counted], axis=0), tally=tally)
        return cls(points=[batch for part in parts for batch in part.points])


def places_in(classes: Array, values: Array) -> Array:
    places = np.searchsorted(classes, values)
    return np.where(np.append(classes, -1)[places] == values, places, len(classes))


def commonest_classes(split: Split) -> Array:
    counts = split.summary.counts
    return np.sort(np.argsort(-counts, kind="stable")[: min(MAX_CLASSES, np.count_nonzero(counts))])


class FindingsCollector:
    def __init__(self, task: Task, split: Split) -> None:
        self._task, self._split = task, split
        self._commonest: Array | None = None
        self.findings = Findings()

    def add(self, output: Array, y: Array) -> None:
        """With a loss of the user's, outputs may mean anything. Those that do not line up with targets show nothing."""
        kind, findings = self._task.metrics.kind, self.findings
        if kind is OutputKind.CLASSES and math.prod(output.shape[:-1]) == y.size:
            guesses = output.argmax(-1).reshape(y.shape)
            findings.count(self._classes(output.shape[-1]), y, guesses)
            tally = Tally.of_classes(guesses, y, output.shape[-1])
        elif kind is OutputKind.BINARY:
            guesses = output.reshape(y.shape) > 0
            findings.count(np.arange(2), np.where(y == IGNORED, IGNORED, y > 0.5), guesses)
            tally = Tally.of_binary(guesses, y)
        else:
            if kind is OutputKind.QUANTITIES and output.size == y.size:
                self._keep_points(output, y)
            return
        findings.tally = tally if findings.tally is None else findings.tally + tally

    def _classes(self, outputs: int) -> Array:
        if outputs <= MAX_CLASSES:
            return np.arange(outputs)
        if self._commonest is None:
            self._commonest = commonest_classes(self._split)
        return self._commonest

    def _keep_points(self, output: Array, y: Array) -> None:
        findings = self.findings
        stride = -(-len(self._split) // MAX_POINTS)
        chosen = slice(-findings.seen % stride, None, stride)
        pair = [self._task.data.encoding.in_units(each.reshape(len(y), -1)[chosen]) for each in (y, output)]
        if len(pair[0]):
            findings.points.append(np.array([each[:, :MAX_TARGETS] for each in pair], np.float64))
        findings.seen += len(y)
