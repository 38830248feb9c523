"""What a model gives for the targets, and the classes that they have."""

from enum import Enum
from typing import Any

import numpy as np

from dist_engine.base.messages import nearest
from dist_engine.train.data.labels import class_numbers
from dist_engine.train.data.splits import Split
from dist_engine.train.data.target_summary import widened
from dist_engine_ops.core.arrays import Array


class OutputKind(Enum):
    """What a model gives for each target."""

    CLASSES = "a logit for each class"
    BINARY = "one logit for each target of 0 or 1"
    QUANTITIES = "quantities"


def class_totals(split: Split, kind: OutputKind) -> Array:
    """[label columns, classes]: how many targets each class has. A target of 0.2 counts for 0 with 0.8."""
    if kind is OutputKind.BINARY:
        return split.summary.binary_totals
    return widened(split.summary.counts, 2)[None].astype(np.float64)


def number_of(label: Any, names: list[str] | None, classes: int | None) -> int:
    """The class that a config names. Classes without names are named by their numbers."""
    text = str(label)
    if names:
        for spelling in ("exact", None):
            if (number := class_numbers([text], names, spelling)[0]) >= 0:
                return number
        raise ValueError(f"there is no label {text!r}. {nearest(text, names[:100])}")
    if not text.isdecimal() or (classes is not None and int(text) >= classes):
        end = "up" if classes is None else f"to {classes - 1}"
        raise ValueError(f"there is no label {text!r}. The labels are the numbers from 0 {end}.")
    return int(text)
