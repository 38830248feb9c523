"""Samples from named arrays in any number of files."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location, without_secrets
from dist_engine.train.data.array_files import LETTER_X
from dist_engine.train.data.blocks.blocks import MB, Blocks, Piece, least_block_bytes
from dist_engine.train.data.files import (
    Files,
    each_of,
    files_notes,
    format_of,
    kind_of,
    once_each,
    reading_file,
    shards_of,
    size_of,
)
from dist_engine.train.data.holdout import SplitColumn
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Split, checksum_of
from dist_engine.train.data.variables.formats import SUFFIXES, ArrayFile, StoredVariable, is_zarr, open_arrays
from dist_engine.train.data.variables.values import MissingIntegersError, as_times, decoded
from dist_engine_ops.core.arrays import Array

Result = TypeVar("Result")
ColumnMaker = Callable[[Array, Callable[[int], str]], SplitColumn]  # From values, and the place of each.

MOST_BLOCK_BYTES = 32 * MB
OPEN_FILES = 32
COMPARED_BLOCKS = 64
FILL_KEYS = {"x": "fill", "y": "y_fill"}

_library = threading.RLock()  # NetCDF's must never be entered by two threads.
os.register_at_fork(before=_library.acquire, after_in_parent=_library.release, after_in_child=_library.release)


class VariableNames(NamedTuple):
    x: Sequence[str] = ("x",)  # Several are stacked along a new first axis of the sample.
    y: Sequence[str] = ("y",)  # There are none in data to predict.
    fill: float | None = None
    y_fill: float | None = None


class FileLayout(NamedTuple):
    """Of one file."""

    samples: int
    chunk_rows: int  # -1 if it can only be read whole.
    forms: list[tuple[list[int], str]]  # The shape and type of a sample of x, and of y.
    size: int | None  # Of the file, unless it is a folder.
    meanings: dict[str, str]  # Each variable's axes and units, which all files must agree on.
    notes: list[str]

    @property
    def row_bytes(self) -> int:
        return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in self.forms)


class SampleRange(NamedTuple):
    file: int
    rows: slice
    first: int  # Among the samples of all files.


def array_files(files: Files, first_name: str, notes: list[str]) -> list[Location]:
    found = []
    for place in each_of(files):
        is_whole = kind_of(place) == "directory" and (is_zarr(place) or kind_of(place / f"{first_name}.npy"))
        found += [place] if is_whole else shards_of(place, (*SUFFIXES, ".npy"), notes)
    if inputs := [file for file in found if format_of(file) != ".npy" or LETTER_X.search(file.name)]:
        found = inputs  # The other .npy files hold what goes with those of x.
    return once_each(found)


class ArrayBlocks(Blocks):
    """Every rank makes it together. A block is a whole number of the inputs' chunks, where those are not too large."""

    def __init__(self, files: Files, names: VariableNames, shuffle_mb: float | None, scanner: Scanner) -> None:
        self.notes = list[str]()
        self.files = scanner.group.agreeing(lambda: array_files(files, names.x[0], self.notes))
        self.names = names
        self.split_by: tuple[str, ColumnMaker] | None = None
        self.has_all_chunks = False
        self._scanner = scanner
        self._sizes: dict[int, int] = {}  # Of the files at the start.
        self._open: dict[int, tuple[ArrayFile, dict[str, StoredVariable]]] = {}
        numbers = range(scanner.count_of(self.files))
        with closing(self):
            layouts = scanner.each(self._layout, numbers, "opening the files")
        self._sizes = {number: layout.size for number, layout in enumerate(layouts) if layout.size is not None}
        self._forms = self._common_forms(layouts)
        self.input_shape, self.input_type = self._forms[0]
        self.size = sum(layout.samples * layout.row_bytes for layout in layouts)
        self.spans = list(self._cut(layouts, least_block_bytes(shuffle_mb)))
        self.notes += [note for layout in layouts for note in layout.notes][:8]
        self.notes += files_notes(self.files)

    def __len__(self) -> int:
        return len(self.spans)

    def file_of(self, block: int) -> Location:
        return self.files[self.spans[block].file]

    def _using(self, number: int, name: str, use: Callable[[StoredVariable], Result]) -> Result:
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
            self._open[number] = open_arrays(self.files[number], self._scanner.scratch), {}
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
            and self._sizes.setdefault(number, size := size_of(file)) != size
        ):
            raise ValueError(f"it has changed since the run began, from {self._sizes[number]:,} bytes to {size:,}")

    def values(self, number: int, name: str, rows: slice, fill_key: str | None = None) -> Array:
        stored, attributes = self._using(number, name, partial(self._read, number, name, rows))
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

    def _stacked(self, number: int, side: str, rows: slice) -> Array:
        names = getattr(self.names, side)
        arrays = [self.values(number, name, rows, FILL_KEYS[side]) for name in names]
        for name, array in zip(names, arrays, strict=True):
            if array.dtype.kind not in "biuf":
                raise InputError(f"{self.files[number]}: {name} must hold numbers, not {array.dtype}")
        if not arrays:
            return np.zeros(rows.stop - rows.start)
        return np.stack(arrays, 1) if len(arrays) > 1 else arrays[0]

    def _layout(self, number: int) -> FileLayout:
        file = self.files[number]
        names = [*self.names.x, *self.names.y]
        found = {name: self._using(number, name, lambda variable: variable) for name in names}
        for group, axes in ((names, 1), (self.names.x, None), (self.names.y, None)):
            if len({found[name].shape[:axes] for name in group}) > 1 or any(not found[name].shape for name in group):
                shapes = " and ".join(f"{name} has shape {list(found[name].shape)}" for name in group)
                rule = "Samples lie along the first axis" if axes else "Variables that are stacked need one shape"
                raise InputError(f"{file}: {shapes}. {rule}.")
        if names == ["x", "y"] and all(found[name].axes == (name,) for name in names):
            raise InputError(f"{file}: x and y are its coordinates. Name the variables in data.x and data.y.")
        for pair in combinations(found, 2):
            own, other = (found[name].axes if len(found[name].axes) == len(found[name].shape) else () for name in pair)
            are_stacked = set(pair) <= set(self.names.x) or set(pair) <= set(self.names.y)
            is_turned = own != other and are_stacked and set(own) == set(other)
            if is_turned or (own[:1] != other[:1] and (set(own[:1]) & set(other) or set(other[:1]) & set(own))):
                named = " and ".join(f"{name} has the axes {', '.join(found[name].axes)}" for name in pair)
                raise InputError(f"{file}: {named}. Save them in one order, with the samples first.")
        first = found[names[0]]
        if not first.shape[0]:
            return FileLayout(0, 1, [], None, {}, [f"{file} holds no samples"])
        samples = {side: self._stacked(number, side, slice(0, 1)) for side in "xy"}
        notes = [
            f"{file}: {side} has missing values or NaN. data.{FILL_KEYS[side]} gives a number for them"
            for side, sample in samples.items()
            if np.isnan(sample).any()
        ]
        x, y = samples.values()
        forms = [(list(x.shape[1:]) or [1], x.dtype.str), (list(y.shape[1:]), y.dtype.str)]
        meanings = {name: self._meaning(number, variable) for name, variable in found.items()}
        return FileLayout(first.shape[0], first.chunk_rows, forms, self._sizes.get(number), meanings, notes)

    def _meaning(self, number: int, variable: StoredVariable) -> str:
        axes = []
        for axis in variable.axes[1:]:
            try:
                first, second = self.values(number, axis, slice(0, 2)).tolist()
                axes.append(axis + " (descending)" * (first > second))
            except InputError:  # It has no coordinates.
                axes.append(axis)
        units = variable.attributes.get("units")
        return " ".join([f"over {', '.join(axes)}"] * bool(axes) + [f"in {as_text(units)}"] * (units is not None))

    def _common_forms(self, layouts: list[FileLayout]) -> list[tuple[list[int], Any]]:
        filled = [(file, layout.forms) for file, layout in zip(self.files, layouts, strict=True) if layout.samples]
        if not filled:
            raise InputError(f"{self.files[0]} holds no samples")
        first, usual = filled[0]
        stated: dict[str, tuple[str, Location]] = {}
        for file, layout in zip(self.files, layouts, strict=True):
            for name, meaning in layout.meanings.items():
                if meaning and (known := stated.setdefault(name, (meaning, file)))[0] != meaning:
                    raise InputError(f"{name} is {meaning} in {file}, and {known[0]} in {known[1]}")
        for file, forms in filled:
            for name, (shape, dtype), (usual_shape, usual_dtype) in zip("xy", forms, usual, strict=True):
                if shape != usual_shape or (np.dtype(dtype).kind == "f") != (np.dtype(usual_dtype).kind == "f"):
                    found = f"{shape} of {np.dtype(dtype)} in {file}"
                    raise InputError(
                        f"a sample of {name} is {found}, and {usual_shape} of {np.dtype(usual_dtype)} in {first}"
                    )
        types = (np.result_type(*{forms[side][1] for _, forms in filled}) for side in range(2))
        return [(shape, dtype) for (shape, _), dtype in zip(usual, types, strict=True)]

    def _cut(self, layouts: list[FileLayout], least: int) -> Iterator[SampleRange]:
        first = 0
        for number, layout in enumerate(layouts):
            if not layout.samples:
                continue
            rows = layout.samples
            if (chunk := layout.chunk_rows) > 0:
                most = max(MOST_BLOCK_BYTES // layout.row_bytes, 1)
                rows = min(chunk * -(-least // (chunk * layout.row_bytes)), most) or 1
                if chunk > 2 * most and not first:
                    cause = f"its chunks span {chunk:,} samples, so each is read {chunk // most:,} times an epoch"
                    self.notes.append(f"{self.files[number]}: {cause}. Save it in chunks of a few whole samples")
            for start in range(0, layout.samples, rows):
                yield SampleRange(number, slice(start, min(start + rows, layout.samples)), first + start)
            first += layout.samples

    def identify(self) -> None:
        """Every rank calls it, before a scan. A sample of some evenly spaced blocks stands for the data."""

        def of_block(block: int) -> int:
            span = self.spans[block]
            rows = slice(span.rows.start, span.rows.start + 1)
            return checksum_of(self._stacked(span.file, side, rows) for side in "xy")

        chosen = np.unique(np.linspace(0, len(self) - 1, COMPARED_BLOCKS).astype(int)).tolist()
        sums = self._scanner.each(of_block, chosen, "comparing the data")
        stops = [span.rows.stop for span in self.spans]
        self.identity = f"{checksum_of([np.array(sums, np.uint64), np.array(stops)]):016x}"

    def remarks(self) -> list[str]:
        """Every rank calls it."""

        def of_file(number: int) -> list[str]:
            found = {
                name: self._using(number, name, lambda each: each.remark()) for name in (*self.names.x, *self.names.y)
            }
            return [f"{self.files[number]}: {name} {remark}" for name, remark in found.items() if remark]

        return [
            note
            for notes in self._scanner.each(of_file, range(len(self.files)), "checking the files")
            for note in notes
        ][:8]

    def column(self, name: str, blocks: Sequence[int]) -> tuple[Array, Callable[[int], str]]:
        """One value for each sample of these blocks, and the place of each."""
        spans = [self.spans[block] for block in blocks]
        numbers = {0, *(span.file for span in spans)}
        units = {at: as_text(self._using(at, name, lambda found: found.attributes.get("units"))) for at in numbers}
        parts = [as_times(self.values(span.file, name, span.rows), units[span.file]) for span in spans]
        if odd := [part for part in parts if part.size != len(part)]:
            raise InputError(f"{name} must hold one value for each sample, and has {odd[0].size // len(odd[0])}")
        if len(kinds := sorted(set(units.values()))) > 1 and any(part.dtype.kind != "M" for part in parts):
            raise InputError(f"the files count {name} in different units: {kinds[0]} and {kinds[1]}")
        starts = np.cumsum([0, *map(len, parts)])

        def place(row: int) -> str:
            at = int(np.searchsorted(starts, row, "right")) - 1
            return f"{self.files[spans[at].file]}, sample {spans[at].rows.start + row - starts[at]}"

        return np.concatenate([part.ravel() for part in parts]), place

    def read(self, block: int, with_inputs: bool) -> Iterator[Piece]:
        number, rows, first = self.spans[block]
        (_, x_type), (_, y_type) = self._forms
        piece = Piece(first, self._stacked(number, "y", rows).astype(y_type, copy=False), {})
        if with_inputs:
            x = self._stacked(number, "x", rows).astype(x_type, copy=False)
            piece.inputs["x"] = x.reshape(len(x), *self.input_shape)
        if self.split_by is not None:
            name, make = self.split_by
            piece.column = make(*self.column(name, [block]))
        yield piece

    def in_memory(self) -> Split:
        pieces = [piece for block in range(len(self)) for piece in self.read(block, with_inputs=True)]
        return Split(
            np.concatenate([piece.inputs["x"] for piece in pieces]), np.concatenate([piece.y for piece in pieces])
        )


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
