"""The config's `metrics`. Each sees all samples at once, so it is exact on any number of workers."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import warn
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.named import Named
from dist_engine.train.config.references import bound
from dist_engine.train.config.schema import Config
from dist_engine.train.config.validation import blaming, check_names
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.labels import WHOLE_NUMBER, loose_key
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.target_summary import label_columns
from dist_engine.train.task.built_in_metrics import (
    AccuracyMetric,
    AucMetric,
    BuiltInMetric,
    F1Metric,
    MaeMetric,
    RmseMetric,
    UndefinedScoreError,
)
from dist_engine.train.task.objectives import Objective, OwnLoss
from dist_engine.train.task.targets import OutputKind, class_totals, number_of
from dist_engine_ops.core.arrays import Array

TAKEN_NAMES = ("loss", "count", "step", "accuracy", "rmse")
METRICS: dict[str, type[BuiltInMetric]] = {
    "auc": AucMetric,
    "f1": F1Metric,
    "mae": MaeMetric,
    "accuracy": AccuracyMetric,
    "rmse": RmseMetric,
}
AFFIRMATIVE = ("yes", "true", "y", "t", "positive", "pos")


class OwnMetrics:
    """`function(outputs, targets)` takes two arrays, in the user's units, and returns a number."""

    def __init__(self, config: Config, document: Document, encoding: Encoding, objective: Objective) -> None:
        self.encoding = encoding
        self.functions = dict[str, Callable[[Array, Array], Any]]()
        self.kind: OutputKind | None = None  # What the outputs are taken for, once `fit` has decided.
        self._document = document
        self._objective = objective
        self._keys = dict[str, Key]()
        self._warnings = set[str]()
        for index, reference in enumerate(config.metrics):
            self._add(reference, ("metrics", index))
        self._set_scored_classes()

    def _add(self, reference: Named, key: Key) -> None:
        document = self._document
        arguments = dict(reference.arguments)
        name = arguments.pop("name", reference.bare)
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise document.error((*key, "name"), f"should be a line of text, not {name!r}")
        if name in self.functions or (name in TAKEN_NAMES and name != reference):
            advice = f"Give it another, as in {{type: {reference.short}, name: other}}."
            raise document.error(key, f"there is already a score named {name}. {advice}")
        if reference not in METRICS:
            self.functions[name] = bound(Named(reference, arguments), document, key, ("outputs", "targets"))
        else:
            if arguments and reference != "f1":
                raise document.error((*key, next(iter(arguments))), f"unknown key. {reference} takes only a name.")
            check_names(METRICS[reference], arguments, document, key)
            if reference == self._objective.metric == name:  # The loss brings it.
                return
            with blaming(document, key):
                self.functions[name] = METRICS[reference](**arguments)
        self._keys[name] = key

    @property
    def built_in(self) -> dict[str, BuiltInMetric]:
        return {name: each for name, each in self.functions.items() if isinstance(each, BuiltInMetric)}

    def _f1_metrics(self) -> dict[str, F1Metric]:
        return {name: each for name, each in self.functions.items() if isinstance(each, F1Metric)}

    def fit(self, data: Data) -> list[str]:
        """Refuse the metrics that do not suit the task, once the model has been tried. Returns notes for the user."""
        train = data.train
        if self._objective.kind is None and not isinstance(self._objective, OwnLoss):
            return self._fit_for_step(train)
        self._choose_kind(train)
        if self.kind is None or not (metrics := self._f1_metrics()):
            return []
        encoding = self.encoding
        is_binary = self.kind is OutputKind.BINARY
        classes = 2 if is_binary else max(len(encoding.classes or ()), int(data.highest_target) + 1, 2)
        multi_label = is_binary and label_columns(train.y) > 1
        if classes == 2 and not multi_label and encoding.positive_class is None:
            encoding.positive_class = usual_positive(encoding.classes, class_totals(train, self.kind)[0])
        for name, metric in metrics.items():
            if metric.positive is not None:
                with blaming(self._document, (*self._keys[name], "positive")):
                    if multi_label:
                        raise ValueError("a sample has several labels here, and f1 is the mean over them")
                    number_of(metric.positive, encoding.classes, classes)
        return self._choose_positive()

    def _fit_for_step(self, train: Split) -> list[str]:
        """Of what a step of the user's gives to score, nothing is known but the names of the data's classes."""
        if (
            self._f1_metrics()
            and len(names := self.encoding.classes or []) == 2
            and self.encoding.positive_class is None
        ):
            self.encoding.positive_class = usual_positive(names, class_totals(train, OutputKind.CLASSES)[0])
        return self._choose_positive()

    def _choose_positive(self) -> list[str]:
        self._set_scored_classes()
        return [
            f"{name} takes {self.encoding.labels(np.array([metric.scored_class]))[0]!r} as the positive class. "
            "For the other, write {type: f1, positive: LABEL}"
            for name, metric in self._f1_metrics().items()
            if metric.positive is None and metric.scored_class is not None
        ]

    def _choose_kind(self, train: Split) -> None:
        objective = self._objective
        kinds = objective.kinds(train, self.encoding)
        for name, metric in self.built_in.items():
            if not (suitable := [kind for kind in kinds if kind in metric.kinds]):
                needed = ", or ".join(kind.value for kind in metric.kinds)
                given = f"gives {kinds[0].value}" if kinds else "has outputs that do not line up with its targets"
                raise self._document.error(self._keys[name], f"{name} needs a model that gives {needed}. This {given}.")
            kinds = suitable
        if isinstance(objective, OwnLoss) and not self.built_in:  # Its outputs may mean anything, so guess no further.
            kinds = [kind for kind in kinds if kind is objective.usual.kind]
        self.kind = next(iter(kinds), None)

    def _set_scored_classes(self) -> None:
        names = self.encoding.classes
        for name, metric in self._f1_metrics().items():
            if metric.positive is not None:
                with blaming(self._document, (*self._keys[name], "positive")):
                    metric.scored_class = number_of(metric.positive, names, None)
            elif metric.average is None:
                metric.scored_class = self.encoding.positive_class

    def check(self, outputs: Array, targets: Array) -> None:
        """Refuse the built-in metrics that cannot score these."""
        for name, metric in self.built_in.items():
            with blaming(self._document, self._keys[name], f"{name} does not suit this task: "):
                metric.check(outputs, targets)

    def scores(self, batches: Mapping[int, tuple[Array, Array]]) -> dict[str, float]:
        """`batches` holds outputs and targets by the number of their first sample."""
        ordered = zip(*(batches[first] for first in sorted(batches)), strict=True)
        outputs, targets = (self._in_units(np.concatenate(parts)) for parts in ordered)
        self.check(outputs, targets)
        if isinstance(self._objective, OwnLoss) and self.kind is OutputKind.BINARY and is_probability(outputs):
            self._warn_once(
                "the model's outputs are all from 0 to 1, and built-in scores take them for logits, which are positive "
                "above 0. If they are probabilities, move the sigmoid from the model into the loss."
            )
        return {name: self._score(name, outputs, targets) for name in self.functions}

    def _in_units(self, values: Array) -> Array:
        """A step of the user's may score something else than the targets."""
        is_like_targets = values.size == len(values) * len(self.encoding.target_scale or ())
        return self.encoding.in_units(values) if is_like_targets else values

    def _score(self, name: str, outputs: Array, targets: Array) -> float:
        function = self.functions[name]
        if isinstance(function, BuiltInMetric):
            try:
                return function(outputs, targets)
            except UndefinedScoreError as reason:
                self._warn_once(f"{name} is NaN, as {reason}")
                return math.nan
        if outputs.size == targets.size:  # Else [n, 1] less [n] would quietly broadcast to [n, n].
            targets = targets.reshape(outputs.shape)
        result = np.asarray(function(outputs.copy(), targets.copy()))
        if result.size != 1 or result.dtype.kind not in "biuf":
            raise InputError(f"the metric {name} must return one number, not {result.dtype}{list(result.shape)}")
        return float(result.item())

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            warn(message)


def is_probability(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def usual_positive(names: list[str] | None, totals: Array) -> int:
    """Of two classes: the larger number, or the one that says yes, or else the rarer in training."""
    keys = [loose_key(name) for name in names or ()]
    if all(map(WHOLE_NUMBER.fullmatch, keys)):
        return 1
    affirmative = [number for number, key in enumerate(keys) if key in AFFIRMATIVE]
    return affirmative[0] if len(affirmative) == 1 else int(totals[1] <= totals[0])
