"""`class_weights` of a built-in loss, as a table with a row for each label column and a weight for each class."""

import math
from typing import Any

import numpy as np

from dist_engine.train.data.splits import Data
from dist_engine.train.data.target_summary import widened
from dist_engine.train.task.targets import OutputKind, class_totals, number_of
from dist_engine_ops.core.arrays import Array


def fitted_weights(given: Any, kind: OutputKind, data: Data) -> Array:
    """Raises ValueError if they do not suit the targets."""
    encoding = data.encoding
    totals = widened(class_totals(data.train, kind), len(encoding.classes or ()))
    if given == "balanced":
        return balanced(totals)
    if len(totals) > 1:  # With several labels, each has one weight, for its targets of 1.
        of_ones = written_weights(given, encoding.targets, len(totals))
        weights = np.stack([np.ones(len(totals)), of_ones], 1)
    else:
        # A class may be in the held-out rows alone, and a model may have outputs that no target uses.
        is_open = kind is OutputKind.CLASSES and encoding.classes is None
        classes = max(totals.shape[1], int(data.highest_target) + 1)
        weights = written_weights(given, encoding.classes, classes, or_more=is_open)[None]
    if not (weights * widened(totals, weights.shape[1])).any():
        raise ValueError("every training target has the weight 0, which leaves nothing to learn")
    return weights


def balanced(totals: Array) -> Array:
    """Each class weighs the same in all, and the mean weight of a target is 1. A class with no target weighs 1."""
    present = totals > 0
    share = totals.sum(1, keepdims=True) / np.maximum(present.sum(1, keepdims=True), 1)
    return np.divide(share, totals, out=np.ones_like(totals), where=present)


def written_weights(given: Any, names: list[str] | None, classes: int, or_more: bool = False) -> Array:
    if isinstance(given, list | tuple):
        if len(given) < classes or (len(given) > classes and not or_more):
            raise ValueError(f"it takes a weight for each of the {classes} labels, not {len(given)}")
        return np.array([checked_weight(each) for each in given])
    if not isinstance(given, dict):
        raise ValueError(f"should be balanced, a list of weights, or a weight by label, not {given!r}")
    weights = np.ones(classes)
    numbers = [number_of(label, names, classes) for label in given]
    if len(set(numbers)) < len(numbers):
        raise ValueError("it names a label twice")
    weights[numbers] = [checked_weight(each) for each in given.values()]
    return weights


def checked_weight(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f"a weight must be a finite number that is not negative, not {value!r}")
    return float(value)
