"""Samples from named arrays in any number of files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.array_files import LETTER_X
from dist_engine.train.data.blocks.blocks import MB, Blocks, Piece, least_block_bytes
from dist_engine.train.data.files import (
    Files,
    each_of,
    files_notes,
    format_of,
    kind_of,
    once_each,
    shards_of,
)
from dist_engine.train.data.holdout import SplitColumn
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Split, checksum_of
from dist_engine.train.data.variables.formats import SUFFIXES, is_zarr
from dist_engine.train.data.variables.layouts import FileLayout, common_forms, layout_of
from dist_engine.train.data.variables.reader import VariableNames, VariableReader, as_text
from dist_engine.train.data.variables.values import as_times
from dist_engine_ops.core.arrays import Array

ColumnMaker = Callable[[Array, Callable[[int], str]], SplitColumn]  # From values, and the place of each.

MOST_BLOCK_BYTES = 32 * MB
COMPARED_BLOCKS = 64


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
        self.reader = VariableReader(self.files, names, scanner.scratch)
        self.split_by: tuple[str, ColumnMaker] | None = None
        self._scanner = scanner
        numbers = range(scanner.count_of(self.files))
        with closing(self):
            layouts = scanner.each(partial(layout_of, self.reader), numbers, "opening the files")
        self.reader.sizes = {number: layout.size for number, layout in enumerate(layouts) if layout.size is not None}
        self._forms = common_forms(self.files, layouts)
        self.input_shape, self.input_type = self._forms[0]
        self.size = sum(layout.samples * layout.row_bytes for layout in layouts)
        self.spans = list(self._cut(layouts, least_block_bytes(shuffle_mb)))
        self.notes += [note for layout in layouts for note in layout.notes][:8]
        self.notes += files_notes(self.files)

    def __len__(self) -> int:
        return len(self.spans)

    def file_of(self, block: int) -> Location:
        return self.files[self.spans[block].file]

    def close(self) -> None:
        self.reader.close()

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
            return checksum_of(self.reader.stacked(span.file, side, rows) for side in "xy")

        chosen = np.unique(np.linspace(0, len(self) - 1, COMPARED_BLOCKS).astype(int)).tolist()
        sums = self._scanner.each(of_block, chosen, "comparing the data")
        stops = [span.rows.stop for span in self.spans]
        self.identity = f"{checksum_of([np.array(sums, np.uint64), np.array(stops)]):016x}"

    def remarks(self) -> list[str]:
        """Every rank calls it."""

        def of_file(number: int) -> list[str]:
            found = {
                name: self.reader.using(number, name, lambda each: each.remark())
                for name in (*self.reader.names.x, *self.reader.names.y)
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
        units = {
            at: as_text(self.reader.using(at, name, lambda found: found.attributes.get("units"))) for at in numbers
        }
        parts = [as_times(self.reader.values(span.file, name, span.rows), units[span.file]) for span in spans]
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
        piece = Piece(first, self.reader.stacked(number, "y", rows).astype(y_type, copy=False), {})
        if with_inputs:
            x = self.reader.stacked(number, "x", rows).astype(x_type, copy=False)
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
