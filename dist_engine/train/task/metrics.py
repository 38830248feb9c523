"""The user's own metrics. Each sees all samples at once, so it is exact on any number of workers, an F1 or AUC too."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.train.config.document import Document
from dist_engine.train.config.references import bound
from dist_engine.train.config.schema import Config
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.task.objectives import Objective
from dist_engine_ops.core.arrays import Array

TAKEN_NAMES = ("loss", "count", "step", "accuracy", "rmse")
METRICS: dict[str, Any] = {}


class OwnMetrics:
    """`function(outputs, targets)` takes two arrays, in the user's units, and returns a number."""

    def __init__(self, config: Config, document: Document, encoding: Encoding, objective: Objective) -> None:
        self.encoding = encoding
        self.functions = dict[str, Callable[[Array, Array], Any]]()
        for index, reference in enumerate(config.metrics):
            key = ("metrics", index)
            name = reference.bare
            if name in TAKEN_NAMES or name in self.functions:
                raise document.error(key, f"there is already a score named {name}; rename the function")
            self.functions[name] = bound(reference, document, key, ("outputs", "targets"))

    def scores(self, batches: Mapping[int, tuple[Array, Array]]) -> dict[str, float]:
        """`batches` holds outputs and targets by the number of their first sample."""
        ordered = zip(*(batches[first] for first in sorted(batches)), strict=True)
        outputs, targets = (self.encoding.in_units(np.concatenate(parts)) for parts in ordered)
        if outputs.size == targets.size:  # Else [n, 1] less [n] would quietly broadcast to [n, n].
            targets = targets.reshape(outputs.shape)
        scores = {}
        for name, function in self.functions.items():
            result = np.asarray(function(outputs.copy(), targets.copy()))
            if result.size != 1 or result.dtype.kind not in "biuf":
                raise InputError(f"the metric {name} must return one number, not {result.dtype}{list(result.shape)}")
            scores[name] = float(result.item())
        return scores
