"""New data that a program holds. Arrays and frames pass through a temporary file, so each is read as that file is."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.messages import listed, nearest
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.data.own import FRAME_COLUMNS
from dist_engine.train.data.sentences.files import MORE_TEXT_NAMES, position
from dist_engine.train.data.sentences.source import Sentences
from dist_engine.train.data.source import Source
from dist_engine.train.data.splits import Split
from dist_engine.train.data.table.delimited import NO_DOWNLOADS, brief
from dist_engine.train.data.table.files import column_key
from dist_engine.train.data.table.source import Table

NAME = "the data"  # In messages, where a file's path would be.
AS_FOR_PARQUET = {"separator": None, "decimal": None, "encoding": "utf-8"}


def through_file(run: SavedRun, source: Source, suffix: str, write: Callable[[Path], object]) -> Split:
    with TemporaryDirectory(prefix="dist-engine-") as folder:
        path = Path(folder, f"x{suffix}")
        write(path)
        try:
            split = source.read(path, run.encoding, run.input, False)
        except InputError as error:
            raise InputError(str(error).replace(str(path), NAME)) from None
    split.notes = [note.replace(str(path), NAME) for note in split.notes]
    return split


def split_of_array(run: SavedRun, source: Source, data: Any) -> Split:
    if hasattr(data, "columns") and (names := run.encoding.inputs.get(FRAME_COLUMNS)):
        data = data[[name if name in data.columns else named_column(data, name) for name in names]]
    try:
        x = np.asarray(data)
    except ValueError as error:
        raise InputError(f"{NAME} must be one array, with a row for each sample: {error}") from None
    if x.dtype.kind not in "biuf":
        raise InputError(f"this run takes an array of numbers, and this {type(data).__name__} holds {x.dtype}")
    return through_file(run, source, ".npy", lambda path: np.save(path, x))


def split_of_frame(run: SavedRun, source: Table, frame: Any) -> Split:
    """As Parquet, in which no row is taken for a title, a remark or a blank line."""
    if not hasattr(frame, "columns"):
        names = listed(source.needed_columns(run.encoding))
        raise InputError(
            f"a run on a table finds its columns by name, so give a path or a data frame, not {type(frame).__name__}. "
            f"It needs {names}."
        )
    # Only those that the run uses are converted, as any other may hold anything.
    columns = [named_column(frame, name) for name in source.needed_columns(run.encoding)]
    texts = {name: object for name in columns if frame[name].dtype == "str"}  # Older DuckDBs lack pandas 3's type.
    duckdb = optional("duckdb", "tables")

    def write(path: Path) -> None:
        try:
            with duckdb.connect(config=NO_DOWNLOADS) as database:
                database.register("frame", frame[columns].astype(texts))
                database.table("frame").write_parquet(str(path))
        except duckdb.Error as error:
            raise InputError(f"cannot read the data frame: {brief(error)}") from None

    return through_file(run, source.model_copy(update=AS_FOR_PARQUET), ".parquet", write)


def named_column(frame: Any, name: str) -> Any:
    """The frame's own name for it."""
    found = [each for each in frame.columns if column_key(str(each)) == column_key(name)]
    if not found and name in getattr(getattr(frame, "index", None), "names", ()):
        raise InputError(f"{NAME} has {name!r} as its index. Make that a column, with reset_index().")
    if not found:
        raise InputError(f"{NAME} has no column {name!r}. {nearest(name, map(str, frame.columns))}")
    if len(found) > 1:
        raise InputError(f"{NAME} has {len(found)} columns named {name!r}. Rename all but one.")
    return found[0]


def split_of_texts(run: SavedRun, source: Sentences, data: Any) -> Split:
    if hasattr(data, "columns"):
        data = text_column(data, source.text)
    texts = list(data) if isinstance(data, Iterable) and not isinstance(data, dict) else [data]
    for at, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"this run takes a list of texts, and sample {at} is {type(text).__name__}")
    if not texts:
        raise InputError(f"{NAME} holds no samples")
    return source.unlabelled(texts, run.encoding, lambda row: f"{NAME}:{row + 1}", [])


def text_column(frame: Any, given: str | None) -> Any:
    names = list(frame.columns)
    at = 0 if len(names) == 1 else position(MORE_TEXT_NAMES, [column_key(str(name)) for name in names], given)
    if at is None:
        raise InputError(f"{NAME} has no column named {given or 'text'}. Give the column itself.")
    return frame[names[at]]
