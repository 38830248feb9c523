"""Reading named arrays from files that may change or fail during a run."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location, without_secrets
from dist_engine.train.data.files import (
    kind_of,
    reading_file,
    size_of,
)
from dist_engine.train.data.scratch import Scratch
from dist_engine.train.data.variables.formats import ArrayFile, StoredVariable, open_arrays
from dist_engine.train.data.variables.values import MissingIntegersError, decoded
from dist_engine_ops.core.arrays import Array

Result = TypeVar("Result")

OPEN_FILES = 32
FILL_KEYS = {"x": "fill", "y": "y_fill"}

_library = threading.RLock()  # NetCDF's must never be entered by two threads.
os.register_at_fork(before=_library.acquire, after_in_parent=_library.release, after_in_child=_library.release)


class VariableNames(NamedTuple):
    x: Sequence[str] = ("x",)  # Several are stacked along a new first axis of the sample.
    y: Sequence[str] = ("y",)  # There are none in data to predict.
    fill: float | None = None
    y_fill: float | None = None


class VariableReader:
    """Files go by their number in `files`. The most recently opened stay open."""

    def __init__(self, files: list[Location], names: VariableNames, scratch: Scratch) -> None:
        self.files = files
        self.names = names
        self.sizes: dict[int, int] = {}  # Of the files at the start.
        self.has_all_chunks = False
        self._scratch = scratch
        self._open: dict[int, tuple[ArrayFile, dict[str, StoredVariable]]] = {}

    def using(self, number: int, name: str, use: Callable[[StoredVariable], Result]) -> Result:
        file = self.files[number]

        def attempt() -> Result:
            try:
                return use(self._variable(number, name))
            except Exception as error:  # Each library has its own kinds.
                self._close(number)
                if is_passing(error) or isinstance(error, InputError | MemoryError):
                    raise
                advice = ". If its compression is unknown here, pip install hdf5plugin" * ("plugin" in str(error))
                raise InputError(f"cannot use {file}: {without_secrets(str(error))}{advice}") from None

        with _library:
            return reading_file(attempt, file)

    def _variable(self, number: int, name: str) -> StoredVariable:
        if number not in self._open:
            if len(self._open) >= OPEN_FILES:
                self._close(next(iter(self._open)))
            self._require_same_size(number)
            self._open[number] = open_arrays(self.files[number], self._scratch), {}
        file, variables = self._open[number]
        if name not in variables:
            variables[name] = file.variable(name)
        return variables[name]

    def _close(self, number: int) -> None:
        if number in self._open:
            with suppress(Exception):
                self._open.pop(number)[0].resources.close()

    def close(self) -> None:
        with _library:
            for number in list(self._open):
                self._close(number)

    def _read(self, number: int, name: str, rows: slice, variable: StoredVariable) -> tuple[Any, Mapping[str, Any]]:
        """The libraries give zeros or a fill value for what has gone since they opened the file."""
        file, _ = self._open[number]
        file.absent_chunks.clear()
        try:
            stored = variable.read(rows)
        except ValueError as error:
            raise ValueError(f"{name} is damaged in samples {rows.start:,} to {rows.stop - 1:,} ({error})") from None
        if self.has_all_chunks and file.absent_chunks:
            raise ValueError(f"its chunk {file.absent_chunks[0]} is gone")
        if isinstance(file.file, Path):
            self._require_same_size(number)
        return stored, variable.attributes

    def _require_same_size(self, number: int) -> None:
        if (
            kind_of(file := self.files[number]) != "directory"
            and self.sizes.setdefault(number, size := size_of(file)) != size
        ):
            raise ValueError(f"it has changed since the run began, from {self.sizes[number]:,} bytes to {size:,}")

    def values(self, number: int, name: str, rows: slice, fill_key: str | None = None) -> Array:
        stored, attributes = self.using(number, name, partial(self._read, number, name, rows))
        try:
            values = decoded(stored, attributes, getattr(self.names, fill_key) if fill_key else None)
        except MissingIntegersError:
            advice = f". Set data.{fill_key} to the whole number to take for them" * bool(fill_key)
            advice += "; cross_entropy ignores -100" * (fill_key == "y_fill")
            raise InputError(f"{self.files[number]}: {name} has missing values among its integers{advice}") from None
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self.files[number]}: {name} {error}") from None
        if len(values) != rows.stop - rows.start:
            raise InputError(f"{self.files[number]}: {name} has no sample {rows.start + len(values):,}")
        return values

    def stacked(self, number: int, side: str, rows: slice) -> Array:
        names = getattr(self.names, side)
        arrays = [self.values(number, name, rows, FILL_KEYS[side]) for name in names]
        for name, array in zip(names, arrays, strict=True):
            if array.dtype.kind not in "biuf":
                raise InputError(f"{self.files[number]}: {name} must hold numbers, not {array.dtype}")
        if not arrays:
            return np.zeros(rows.stop - rows.start)
        return np.stack(arrays, 1) if len(arrays) > 1 else arrays[0]


def as_text(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def is_passing(error: Exception) -> bool:
    """Whether the file system or the store has failed, so that trying again may help. A bad file has no number."""
    is_of_store = type(error).__module__.partition(".")[0] in ("botocore", "aiobotocore", "aiohttp", "fsspec")
    return (
        is_of_store
        or isinstance(error, ConnectionError | TimeoutError | PermissionError)
        or (getattr(error, "errno", None) or 0) > 0
    )
