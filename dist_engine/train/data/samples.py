"""The user's own data for a step of their own: samples of any form, which need have no target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.tree import leaves_of, tree_map, tree_map_with_path
from dist_engine.imperative import randomness
from dist_engine.imperative.varbase import VarBase
from dist_engine.io.datasets import IterableDataset
from dist_engine.io.loader import keyed_sample
from dist_engine.train.data.batch import Collate, StepBatch, field_name, fields_of, require_stackable, stacked
from dist_engine.train.data.splits import Draw
from dist_engine.train.data.users_split import UsersSplit
from dist_engine_ops.core.arrays import Array

FORMS = "a de.io.Dataset, a list of samples, an array, or a tuple or dict of arrays with a row for each sample"
NO_STREAM = "the trainer draws samples by number; use a de.io.Dataset, or a loop of your own for a stream"
COLLATING = 2**32 - 2  # In the key of `collate`'s random numbers, it sets them apart from a sample's.


def is_column(value: Any) -> bool:
    return not isinstance(value, tuple | Mapping)


class Columns:
    """Tuples and dicts of arrays or lists, each with an entry for each sample."""

    def __init__(self, columns: Any) -> None:
        self._lengths: dict[str, int] = {}
        self.columns = tree_map_with_path(self._checked, columns, is_leaf=is_column, any_mapping=True)
        if len(set(self._lengths.values())) > 1:
            lengths = ", ".join(f"{length:,} for {name}" for name, length in self._lengths.items())
            raise InputError(f"the arrays must have a row for each sample, and have {lengths}")
        kinds = tree_map(lambda column: type(column) is list, self.columns, is_leaf=is_column)
        self.are_arrays = not any(leaves_of(kinds))

    def _checked(self, path: Any, column: Any) -> Any:
        column = list(column) if isinstance(column, Sequence) else np.asarray(column)
        if isinstance(column, np.ndarray) and not column.ndim:
            raise InputError(f"it must be {FORMS}")
        self._lengths[field_name(path)] = len(column)
        return list(column) if isinstance(column, np.ndarray) and column.dtype == object else column

    def __len__(self) -> int:
        return next(iter(self._lengths.values()), 0)

    def __getitem__(self, rows: Any) -> Any:
        return tree_map(lambda column: column[rows], self.columns, is_leaf=is_column)


@dataclass
class SampleReader:
    samples: Any  # It has a length, and gives a sample for its number.
    collate: Collate | None

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: Array) -> StepBatch:
        return self.batch(rows, 0, 0)

    @property
    def takes_rows_at_once(self) -> bool:
        return self.collate is None and isinstance(self.samples, Columns) and self.samples.are_arrays

    def sample(self, row: int, seed: int = 0, epoch: int = 0) -> Any:
        return keyed_sample(self.samples, row, seed, epoch)

    def batch(self, rows: Array, seed: int, epoch: int) -> StepBatch:
        if self.takes_rows_at_once:
            return StepBatch(self.samples[rows], len(rows))
        numbers = rows.tolist()
        samples = [self.sample(row, seed, epoch) for row in numbers]
        if self.collate is None:
            return StepBatch(stacked(samples, numbers), len(rows))
        fields = randomness.load_with_key((seed, epoch, numbers[0], COLLATING), self.collate, list(samples))
        return StepBatch(fields, len(rows), samples, self.collate)

    @cached_property
    def _first(self) -> Any:
        return self.sample(0)

    def contents(self, rows: Array) -> Iterator[Array]:
        """What the samples hold, before `collate`. Those that could not be stacked are refused on the way."""
        if self.takes_rows_at_once:
            yield from arrays_in(self.samples[rows])
            return
        for row in rows.tolist():
            sample = self.sample(row)
            if self.collate is None:
                require_stackable(sample, row, self._first, 0)
            yield from arrays_in(sample)


def arrays_in(sample: Any) -> Iterator[Array]:
    """Of an object of the user's class, only a dataclass shows which attributes are its data."""
    for field in leaves_of(tree_map(lambda leaf: leaf, sample, any_mapping=True)):
        if is_dataclass(field) and hasattr(field, "__dict__"):
            yield from arrays_in(vars(field))
        elif isinstance(field, np.ndarray | np.generic | VarBase | int | float | complex | str | bytes):
            array = np.atleast_1d(np.asarray(field))
            yield from [] if array.dtype == object else [np.ascontiguousarray(array).reshape(-1).view(np.uint8)]


class SampleSplit(UsersSplit):
    """Its `y` has a row for each sample, and no columns."""

    x: SampleReader

    @property
    def samples(self) -> Any:
        return self.x.samples

    @property
    def slow(self) -> bool:  # type: ignore[override]
        return not isinstance(self.x.samples, Columns | list)

    def users_code(self) -> list[Any]:
        return [self.x.samples, self.x.collate] if self.slow or self.x.collate is not None else []

    def drawn(self, indices: Array, draw: Draw) -> tuple[Any, Array]:
        rows = self.rows_drawn(indices, draw)
        return self.x.batch(rows, draw.seed, draw.epoch), self.y[rows]

    def arrays(self, indices: Array) -> list[Array]:
        return list(self.x.contents(self.rows_of(indices)))

    def sample_shape(self) -> list[int]:
        """That of a sample's first array."""
        return list(np.shape(next(iter(fields_of(self.x.sample(0)).values()))))


def sample_split(given: Any, collate: Any = None) -> SampleSplit:
    if collate is not None and not callable(collate):
        raise InputError(f"'collate' must be a function of a list of samples, not a {type(collate).__name__}")
    if isinstance(given, IterableDataset | Iterator):
        raise InputError(NO_STREAM)
    if hasattr(given, "columns") and hasattr(given, "iloc"):  # A data frame.
        given = dict(given.items())
    if isinstance(given, tuple | Mapping) or hasattr(given, "__array__"):
        given = Columns(given)
    if isinstance(given, str) or not hasattr(given, "__len__") or not hasattr(given, "__getitem__"):
        raise InputError(f"it must be {FORMS}, not a {type(given).__name__}")
    if not len(given):
        raise InputError("it holds no samples")
    return SampleSplit(SampleReader(given, collate), np.zeros((len(given), 0), np.float32))
