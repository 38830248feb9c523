"""The batch that a step of the user's gets: any nesting of arrays, from samples of the same nesting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.tree import TreePath, leaves_of, tree_map, tree_map_with_path
from dist_engine.distributed.probe import Rows
from dist_engine.imperative.core.place import moved
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array

Collate = Callable[[list[Any]], Any]
NEEDS_COLLATE = 'Let the data also give "collate", a function that makes a batch of a list of samples.'


@dataclass
class StepBatch(Rows):
    fields: Any  # Without `collate`, each has a row for each sample.
    count: int
    samples: Sequence[Any] = ()
    collate: Collate | None = None

    @classmethod
    def of(cls, x: Any, y: Array) -> "StepBatch":
        """The built-in kinds of data give pairs."""
        return x if isinstance(x, StepBatch) else cls((x, y), len(y))

    def __len__(self) -> int:
        return self.count

    @property
    def size(self) -> int:
        """The elements of all its arrays."""
        return sum(getattr(field, "size", 0) for field in leaves_of(self.fields))

    def picked(self, rows: Array, scales: Array | None) -> "StepBatch":
        factors = np.ones(len(rows)) if scales is None else scales
        if self.collate is None:
            return StepBatch(tree_map(lambda field: scaled(field[rows], factors), self.fields), len(rows))
        pairs = zip(rows, factors, strict=True)
        samples = [tree_map(partial(scaled, factors=factor), self.samples[row]) for row, factor in pairs]
        return StepBatch(self.collate(samples), len(rows), samples, self.collate)

    def tensors(self, dtype: str) -> Any:
        """Copies, as the step may write into them, and the data or the next phase must not see that."""
        return tree_map(partial(as_tensor, dtype=dtype), self.fields, any_mapping=True)


def scaled(field: Any, factors: Any) -> Any:
    if not isinstance(field, np.ndarray) or field.dtype.kind not in "fc":
        return field
    return (field.T * factors).T.astype(field.dtype)


def as_tensor(field: Any, dtype: str) -> Any:
    """Floats take the run's dtype, and integers int64. Text becomes a list, and other objects stay as they are."""
    if isinstance(field, LoDTensor):
        return LoDTensor(as_tensor(field.values, dtype), field.offsets)
    if isinstance(field, VarBase):
        field = field.numpy()
    if not isinstance(field, np.ndarray | np.generic):
        return field
    wanted: dict[str, Any] = {
        "f": dtype,
        "c": np.result_type(dtype, np.complex64),
        "i": "int64",
        "u": "int64",
        "b": "bool",
    }
    if field.dtype.kind not in wanted:
        return field.tolist()
    return VarBase(moved(np.array(field, wanted[field.dtype.kind], order="C")))


def is_numbers(value: Any) -> bool:
    """A list of numbers, or of such lists, stands for an array."""
    return isinstance(value, list) and all(isinstance(item, Number) or is_numbers(item) for item in value[:1])


def fields_of(sample: Any) -> dict[TreePath, Any]:
    fields: dict[TreePath, Any] = {}
    tree_map_with_path(fields.__setitem__, sample, is_leaf=is_numbers, any_mapping=True)
    return fields


def field_name(path: TreePath) -> str:
    return "sample" + "".join(f"[{key!r}]" for key in path)


def require_stackable(sample: Any, number: int, first: Any, first_number: int) -> None:
    fields, expected = fields_of(sample), fields_of(first)
    if odd := [path for path in {**expected, **fields} if (path in fields) != (path in expected)]:
        raise InputError(f"of the samples {first_number} and {number}, only one has {field_name(odd[0])}")
    for path, field in fields.items():
        try:
            array = np.asarray(field)
        except ValueError:
            raise InputError(f"{field_name(path)} has rows of varying length in {number}. {NEEDS_COLLATE}") from None
        if array.dtype.kind not in "biufcUS":
            cause = f"in sample {number}, {field_name(path)} is a {type(field).__name__}, and no array or number"
            raise InputError(f"{cause}. {NEEDS_COLLATE}")
        if array.shape != (usual := np.shape(expected[path])):
            shapes = f"{list(array.shape)} in sample {number} and {list(usual)} in sample {first_number}"
            raise InputError(f"{field_name(path)} has shape {shapes}, so they cannot be stacked. {NEEDS_COLLATE}")


def stacked(samples: Sequence[Any], numbers: Sequence[int]) -> Any:
    try:
        return tree_map(lambda *fields: np.stack(fields), *samples, is_leaf=is_numbers, any_mapping=True)
    except (ValueError, KeyError, TypeError):
        for sample, number in zip(samples, numbers, strict=True):
            require_stackable(sample, number, samples[0], numbers[0])
        raise
