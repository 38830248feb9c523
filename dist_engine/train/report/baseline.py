"""The validation scores of a model that knows only the training targets or, of a series, the last period.

It reads no data, and calls none of the user's code, which may keep state or write files.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dist_engine.train.data.series.windows import WindowSplit
from dist_engine.train.data.splits import Split
from dist_engine.train.data.target_summary import widened
from dist_engine.train.task.built_in_metrics import AucMetric, MaeMetric, TallyMetric, UndefinedScoreError
from dist_engine.train.task.objectives import OwnLoss
from dist_engine.train.task.tally import Tally
from dist_engine.train.task.targets import OutputKind, class_totals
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
    mean = task.data.train.summary.mean
    squares = valid.summary.squares / len(valid) + np.square(valid.summary.mean - mean)
    held = valid.target_parts() if len(valid.y) else ()  # Only from these can the absolute error be had.
    scores = error_scores(task, squares, (y.reshape(len(y), -1) - mean for y, _ in held))
    return Baseline("always predicts the mean of the training targets", scores)


def of_last_period(task: Task, valid: WindowSplit) -> Baseline:
    last = "value" if valid.period == 1 else f"period, of {valid.period:,} rows"
    squares = sum(np.square(errors).sum(0) for errors in valid.errors_of_last_period()) / len(valid)
    return Baseline(f"repeats the last {last}", error_scores(task, squares, valid.errors_of_last_period()))


def error_scores(task: Task, squares: Array, errors: Iterable[Array]) -> dict[str, float]:
    """`squares` are the mean squared errors of each target."""
    scale = np.array(task.data.encoding.target_scale or 1)
    rmse = math.sqrt((squares * np.square(scale)).mean())
    scores = {} if isinstance(task.objective, OwnLoss) else {"loss": float(squares.mean()), "rmse": rmse}
    sums = [(np.abs(each * scale).mean(1).sum(), len(each)) for each in errors] if task.metrics.built_in else []
    for name, metric in task.metrics.built_in.items():
        if not isinstance(metric, MaeMetric):
            scores[name] = rmse
        elif sums:
            scores[name] = float(np.divide(*np.sum(sums, 0)))
    return scores


def of_majority(task: Task, valid: Split, kind: OutputKind) -> Baseline:
    learned, scored = class_totals(task.data.train, kind), class_totals(valid, kind)
    classes = max(learned.shape[1], scored.shape[1])
    majority = learned.argmax(1)
    tally = Tally.of_constant(majority, valid.summary, classes, is_binary=kind is OutputKind.BINARY)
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
