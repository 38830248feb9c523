"""From samples to a batch of tensors. Tuples become lists, as in PaddlePaddle, and text stays a list."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dist_engine.base.tree import tree_map
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.lod_tensor import LoDTensor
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


def as_tensors(batch: Any) -> Any:
    """A collated batch, with its arrays turned into tensors."""

    def converted(field: Any) -> Any:
        return to_tensor(field) if isinstance(field, np.ndarray) else field

    return tree_map(converted, batch, is_leaf=is_text, as_lists=True, any_mapping=True)


class NoEmptyFormError(Exception):
    """A field of a batch cannot be cut down to no samples."""


def empty_batch(copies_of_a_sample: Callable[[int], Any]) -> Any:
    """A batch of no samples with a full one's shapes, or None if some part of a sample would stay in it."""
    try:
        return emptied(copies_of_a_sample(1), copies_of_a_sample(2))
    except NoEmptyFormError:
        return None


def emptied(of_one: Any, of_two: Any) -> Any:
    """A field is cut along the axes that double from one sample to two. A setting that is the same for both stays."""
    if isinstance(of_one, VarBase) and isinstance(of_two, VarBase) and of_one.ndim == of_two.ndim:
        doubled = [two == 2 * one for one, two in zip(of_one.shape, of_two.shape, strict=True)]
        if any(doubled):
            return of_one[tuple(slice(0 if cut else None) for cut in doubled)]
    elif isinstance(of_one, LoDTensor | list | tuple) and len(of_two) == 2 * len(of_one):
        return of_one[:0]
    elif isinstance(of_one, list) and len(of_one) == len(of_two):
        return list(map(emptied, of_one, of_two))
    elif isinstance(of_one, dict) and of_one.keys() == of_two.keys():
        return {key: emptied(field, of_two[key]) for key, field in of_one.items()}
    elif isinstance(of_one, str | int | float | None) and of_one == of_two:
        return of_one
    raise NoEmptyFormError
