"""Reading a split's targets without its inputs, in blocks, so that the memory that it takes is bounded."""

import math
from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np

from dist_engine.base import progress
from dist_engine.base.messages import nearest
from dist_engine.train.data.labels import class_numbers
from dist_engine.train.data.splits import Split
from dist_engine_ops.core.arrays import Array

IGNORED = -100
BLOCK_VALUES = 2**20


class OutputKind(Enum):
    """What a model gives for each target."""

    CLASSES = "a logit for each class"
    BINARY = "one logit for each target of 0 or 1"
    QUANTITIES = "quantities"


def target_blocks(split: Split) -> Iterator[Array]:
    rows = max(BLOCK_VALUES // max(math.prod(split.y.shape[1:]), 1), 1)
    for start in range(0, len(split), rows):
        progress.advance()
        yield split.y[split.rows_of(np.arange(start, min(start + rows, len(split))))]


def label_columns(y: Array) -> int:
    """Of binary targets, a vector for each sample is several labels. The pixels of a mask are all of one label."""
    return int(y.shape[1]) if y.ndim == 2 else 1


def widened(counts: Array, size: int, fill: float = 0) -> Array:
    """With at least `size` classes along the last axis."""
    more = max(size - counts.shape[-1], 0)
    return np.pad(counts, [(0, 0)] * (counts.ndim - 1) + [(0, more)], constant_values=fill)


def class_totals(split: Split, kind: OutputKind) -> Array:
    """[label columns, classes]: how many targets each class has. A target of 0.2 counts for 0 with 0.8."""
    columns = label_columns(split.y) if kind is OutputKind.BINARY else 1
    totals = np.zeros((columns, 2))
    for y in target_blocks(split):
        if kind is OutputKind.BINARY:
            values = y.reshape(-1, columns).astype(np.float64)
            totals += np.stack([each.sum(0, where=values != IGNORED) for each in (1 - values, values)], 1)
        else:
            counts = np.bincount(y[y != IGNORED].astype(np.int64), minlength=totals.shape[1])
            totals = widened(totals, len(counts)) + counts
    return totals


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
