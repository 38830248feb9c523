"""Arrays that are validated on, scored or predicted."""

from contextlib import closing
from pathlib import Path

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.train.data.array_files import read_arrays
from dist_engine.train.data.blocks.blocks import is_large
from dist_engine.train.data.blocks.loading import whole_split
from dist_engine.train.data.encoding import FIRST_REVISION, InputDescription
from dist_engine.train.data.files import Files, described, format_of, size_of
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Split
from dist_engine.train.data.variables.blocks import ArrayBlocks
from dist_engine.train.data.variables.formats import is_plain_numpy
from dist_engine.train.data.variables.reader import VariableNames


def read_at_once(files: Files, names: VariableNames, shuffle_mb: float | None, revision: int) -> Path | None:
    """The path for `read_arrays`, if these are NumPy's files that are not to be read by blocks."""
    if (
        not isinstance(files, Path)
        or not is_plain_numpy(files)
        or (list(names.x), names.fill, names.y_fill) != (["x"], None, None)
    ):
        return None
    if list(names.y) not in ([], ["y"]):
        return None
    if revision == FIRST_REVISION or not (files.is_dir() or format_of(files) == ".npy"):
        return files
    return None if is_large(size_of(files / "x.npy" if files.is_dir() else files), shuffle_mb) else files


def split_of_arrays(
    files: Files,
    names: VariableNames,
    shuffle_mb: float | None,
    revision: int,
    scanner: Scanner,
    expected: InputDescription | None = None,
) -> Split:
    """All samples. Every rank of the scanner calls it."""
    if (path := scanner.group.agreeing(lambda: read_at_once(files, names, shuffle_mb, revision))) is not None:
        x, y = scanner.group.agreeing(lambda: read_arrays(path, labelled=bool(names.y)))
        return Split(x.reshape(len(x), *shape_for(expected, list(x.shape[1:]), x.dtype, files)), y)
    with closing(ArrayBlocks(files, names, shuffle_mb, scanner)) as blocks:
        blocks.input_shape = shape_for(expected, blocks.input_shape, blocks.input_type, files)
        if is_large(blocks.size, shuffle_mb):
            blocks.identify()
            split: Split = whole_split(blocks, scanner, [names, blocks.input_shape])
        else:
            split = scanner.group.agreeing(blocks.in_memory)
        split.notes += blocks.notes + (remarks := blocks.remarks())
        blocks.reader.has_all_chunks = not remarks
    return split


def shape_for(expected: InputDescription | None, shape: list[int], dtype: np.dtype, files: Files) -> list[int]:
    """That in which a trained model takes such samples."""
    if expected is None:
        return shape
    if expected.dtype == "int64":  # Ids, of which a model may take any number.
        if dtype.kind == "f":
            raise InputError(f"{described(files)}: the model takes integer ids, and x holds {dtype}")
        return shape
    if [size for size in shape if size != 1] != [size for size in expected.shape if size != 1]:
        cause = f"a sample of x has shape {shape}, and the model was trained on {expected.shape}"
        raise InputError(f"{described(files)}: {cause}")
    return expected.shape
