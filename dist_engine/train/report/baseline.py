"""The validation scores of a model that knows only the training targets or, of a series, the last period.

It calls none of the user's code, which may keep state or write files.
"""

import math
import operator
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np

from dist_engine.train.data.series.windows import WindowSplit
from dist_engine.train.data.splits import Split
from dist_engine.train.task.built_in_metrics import AucMetric, MaeMetric, TallyMetric, UndefinedScoreError
from dist_engine.train.task.objectives import OwnLoss
from dist_engine.train.task.tally import Tally
from dist_engine.train.task.targets import OutputKind, class_totals, target_blocks, widened
from dist_engine.train.task.task import Task
from dist_engine_ops.core.arrays import Array

UNSEEN = 0.5  # What a class that training lacks counts for. With nothing, one such target makes the loss infinite.


class Baseline(NamedTuple):
    guess: str  # What it does, in words that follow "it".
    scores: dict[str, float]


def baseline_of(task: Task) -> Baseline | None:
    """None where the meaning of the model's outputs is not known."""
    kind, valid, objective = task.metrics.kind, task.data.valid, task.objective
    if kind is None or valid is None:
        return None
    if isinstance(objective, OwnLoss) and not task.metrics.built_in:
        # Only an output for each class is a sure sign. Others may be an embedding, or the logarithm of a rate.
        is_classifier = kind is OutputKind.CLASSES and objective.output_shape[-1] == objective.largest_target + 1
        if not is_classifier:
            return None
    if isinstance(valid, WindowSplit):
        return of_last_period(task, valid)
    return of_mean(task, valid) if kind is OutputKind.QUANTITIES else of_majority(task, valid, kind)


def of_mean(task: Task, valid: Split) -> Baseline:
    train = task.data.train
    mean = sum(y.reshape(len(y), -1).sum(0, np.float64) for y in target_blocks(train)) / len(train)
    errors = (y.reshape(len(y), -1) - mean for y in target_blocks(valid))
    return Baseline("always predicts the mean of the training targets", error_scores(task, valid, errors))


def of_last_period(task: Task, valid: WindowSplit) -> Baseline:
    last = "value" if valid.period == 1 else f"period, of {valid.period:,} rows"
    return Baseline(f"repeats the last {last}", error_scores(task, valid, valid.errors_of_last_period()))


def error_scores(task: Task, valid: Split, blocks: Iterable[Array]) -> dict[str, float]:
    sums = np.zeros(3)
    for errors in blocks:
        in_units = errors * (task.data.encoding.target_scale or 1)
        sums += [each.mean(1).sum() for each in (np.square(errors), np.square(in_units), np.abs(in_units))]
    loss, squared, absolute = (sums / len(valid)).tolist()
    scores = {} if isinstance(task.objective, OwnLoss) else {"loss": loss, "rmse": math.sqrt(squared)}
    for name, metric in task.metrics.built_in.items():
        scores[name] = absolute if isinstance(metric, MaeMetric) else math.sqrt(squared)
    return scores


def of_majority(task: Task, valid: Split, kind: OutputKind) -> Baseline:
    learned, scored = class_totals(task.data.train, kind), class_totals(valid, kind)
    classes = max(learned.shape[1], scored.shape[1])
    majority = learned.argmax(1)

    def tally_of(y: Array) -> Tally:
        guesses = np.broadcast_to(majority, y.shape)
        return Tally.of_binary(guesses > 0, y) if kind is OutputKind.BINARY else Tally.of_classes(guesses, y, classes)

    tally = reduce(operator.add, map(tally_of, target_blocks(valid)))
    scores = {}
    if not isinstance(task.objective, OwnLoss):
        scores["loss"] = loss_of_frequencies(
            widened(learned, classes), widened(scored, classes), task.objective.weights
        )
    scores["accuracy"] = tally.accuracy()
    for name, metric in task.metrics.built_in.items():
        scores[name] = math.nan
        if isinstance(metric, TallyMetric):
            with suppress(UndefinedScoreError):
                scores[name] = metric.of_tally(tally)
        elif isinstance(metric, AucMetric) and (np.count_nonzero(scored, 1) > 1).any():
            scores[name] = 0.5  # Every pair is a tie.
    if len(majority) > 1:
        return Baseline("always predicts each label's commoner value in training", scores)
    if task.source.predicts_tokens:
        return Baseline("always predicts the commonest token in training", scores)
    return Baseline(f"always predicts {task.data.encoding.labels(majority)[0]!r}, the commonest class", scores)


def loss_of_frequencies(learned: Array, scored: Array, weights: Array | None) -> float:
    """The cross-entropy of the constant probabilities that are best on the training targets."""
    classes = learned.shape[1]
    weights = np.ones_like(learned) if weights is None else widened(weights, classes, fill=1)[:, :classes]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = weights * np.where(learned > 0, learned, UNSEEN) / (weights * learned).sum(1, keepdims=True)
        terms = weights * scored
        return float(np.sum(terms * -np.log(shares.clip(max=1)), where=terms > 0) / terms.sum())
