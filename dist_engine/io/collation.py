"""From samples to a batch of tensors. Tuples become lists, as in PaddlePaddle, and text stays a list."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_engine.base.tree import tree_map
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.varbase import VarBase


def collate(samples: Sequence[Any]) -> Any:
    """Stack samples field by field."""
    return tree_map(stacked, *samples, as_lists=True, any_mapping=True)


def stacked(*values: Any) -> Any:
    if hasattr(values[0], "dtype"):
        return to_tensor(np.stack(list(map(np.asarray, values))))  # As a list, float64 would become float32.
    return list(values) if is_text(values[:1]) else to_tensor(list(values))


def is_text(field: Any) -> bool:
    return isinstance(field, list | tuple) and all(isinstance(item, str | bytes) for item in field)


def as_tensors(batch: Any, rows: slice = slice(None)) -> Any:
    """The given rows of a collated batch, with its arrays turned into tensors."""

    def converted(field: Any) -> Any:
        field = to_tensor(field) if isinstance(field, np.ndarray) else field
        return field[rows] if rows != slice(None) and isinstance(field, VarBase | list | tuple) else field

    return tree_map(converted, batch, is_leaf=is_text, as_lists=True, any_mapping=True)
