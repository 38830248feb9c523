"""Samples from named arrays in any number of files."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location, without_secrets
from dist_engine.train.data.blocks.blocks import MB, Blocks, Piece, least_block_bytes
from dist_engine.train.data.files import Files, each_of, kind_of, once_each, reading_file, shards_of
from dist_engine.train.data.holdout import SplitColumn
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Split, checksum_of
from dist_engine.train.data.variables.formats import SUFFIXES, ArrayFile, StoredVariable, is_zarr, open_arrays
from dist_engine.train.data.variables.values import decoded
from dist_engine_ops.core.arrays import Array

Result = TypeVar("Result")
ColumnMaker = Callable[[Array, Callable[[int], str]], SplitColumn]  # From values, and the place of each.

MOST_BLOCK_BYTES = 32 * MB
OPEN_FILES = 32
COMPARED_BLOCKS = 64

_library = threading.RLock()  # NetCDF's must never be entered by two threads.
os.register_at_fork(before=_library.acquire, after_in_parent=_library.release, after_in_child=_library.release)


class VariableNames(NamedTuple):
    x: Sequence[str] = ("x",)  # Several are stacked along a new first axis of the sample.
    y: Sequence[str] = ("y",)  # There are none in data to predict.
    fill: float | None = None


class FileLayout(NamedTuple):
    """Of one file."""

    samples: int
    chunk_rows: int  # -1 if it can only be read whole.
    forms: list[tuple[list[int], str]]  # The shape and type of a sample of x, and of y.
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
        found += [place] if is_whole else shards_of(place, SUFFIXES, notes)
    return once_each(found)


class ArrayBlocks(Blocks):
    """Every rank makes it together. A block is a whole number of the inputs' chunks, where those are not too large."""

    def __init__(self, files: Files, names: VariableNames, shuffle_mb: float | None, scanner: Scanner) -> None:
        self.notes = list[str]()
        self.files = scanner.group.agreeing(lambda: array_files(files, names.x[0], self.notes))
        self.names = names
        self.split_by: tuple[str, ColumnMaker] | None = None
        self._scanner = scanner
        self._open: dict[int, tuple[ArrayFile, dict[str, StoredVariable]]] = {}
        numbers = range(scanner.count_of(self.files))
        layouts = scanner.each(self._layout, numbers, "opening the files")
        self._forms = self._common_forms(layouts)
        self.input_shape, self.input_type = self._forms[0]
        self.size = sum(layout.samples * layout.row_bytes for layout in layouts)
        self.spans = list(self._cut(layouts, least_block_bytes(shuffle_mb)))
        self.notes += [note for layout in layouts for note in layout.notes][:8]
        if len(self.files) > 1:
            self.notes.append(f"reading {len(self.files):,} files, from {self.files[0].name} to {self.files[-1].name}")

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
                raise InputError(f"cannot use {file}: {without_secrets(str(error))}") from None

        with _library:
            return reading_file(attempt, file)

    def _variable(self, number: int, name: str) -> StoredVariable:
        if number not in self._open:
            if len(self._open) >= OPEN_FILES:
                self._close(next(iter(self._open)))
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

    def values(self, number: int, name: str, rows: slice, fill: float | None = None) -> Array:
        stored, attributes = self._using(number, name, lambda variable: (variable.read(rows), variable.attributes))
        try:
            values = decoded(stored, attributes, fill)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self.files[number]}: {name} {error}") from None
        if len(values) != rows.stop - rows.start:
            raise InputError(f"{self.files[number]}: {name} has no sample {rows.start + len(values):,}")
        return values

    def _stacked(self, number: int, names: Sequence[str], rows: slice) -> Array:
        arrays = [self.values(number, name, rows, self.names.fill) for name in names]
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
        first = found[names[0]]
        if not first.shape[0]:
            return FileLayout(0, 1, [], [f"{file} holds no samples"])
        x, y = (self._stacked(number, each, slice(0, 1)) for each in (self.names.x, self.names.y))
        notes = [
            f"{file}: {name} has missing values or NaN. data.fill gives a number for them"
            for name, array in (("x", x), ("y", y))
            if np.isnan(array).any()
        ]
        forms = [(list(x.shape[1:]) or [1], x.dtype.str), (list(y.shape[1:]), y.dtype.str)]
        return FileLayout(first.shape[0], first.chunk_rows, forms, notes)

    def _common_forms(self, layouts: list[FileLayout]) -> list[tuple[list[int], Any]]:
        filled = [(file, layout.forms) for file, layout in zip(self.files, layouts, strict=True) if layout.samples]
        if not filled:
            raise InputError(f"{self.files[0]} holds no samples")
        first, usual = filled[0]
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
            return checksum_of(self._stacked(span.file, names, rows) for names in (self.names.x, self.names.y))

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
        parts = [self.values(span.file, name, span.rows) for span in spans]
        if odd := [part for part in parts if part.size != len(part)]:
            raise InputError(f"{name} must hold one value for each sample, and has {odd[0].size // len(odd[0])}")
        units = {
            str(self._using(each, name, lambda found: found.attributes.get("units")))
            for each in {0, *(span.file for span in spans)}
        }
        if len(units) > 1:
            raise InputError(f"the files count {name} in different units: {' and '.join(sorted(units)[:2])}")
        starts = np.cumsum([0, *map(len, parts)])

        def place(row: int) -> str:
            at = int(np.searchsorted(starts, row, "right")) - 1
            return f"{self.files[spans[at].file]}, sample {spans[at].rows.start + row - starts[at]}"

        return np.concatenate([part.ravel() for part in parts]), place

    def read(self, block: int, with_inputs: bool) -> Iterator[Piece]:
        number, rows, first = self.spans[block]
        (_, x_type), (_, y_type) = self._forms
        piece = Piece(first, self._stacked(number, self.names.y, rows).astype(y_type, copy=False), {})
        if with_inputs:
            x = self._stacked(number, self.names.x, rows).astype(x_type, copy=False)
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


def is_passing(error: Exception) -> bool:
    """Whether the file system or the store has failed, so that trying again may help. A bad file has no number."""
    is_of_store = type(error).__module__.partition(".")[0] in ("botocore", "aiobotocore", "aiohttp", "fsspec")
    return (
        is_of_store
        or isinstance(error, ConnectionError | TimeoutError | PermissionError)
        or (getattr(error, "errno", None) or 0) > 0
    )
