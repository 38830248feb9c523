"""The record of a kind of data: its config keys, and all that the trainer and a saved run ask of it."""

import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dist_engine.base.errors import InputError
from dist_engine.base.reading import if_present
from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import FilePath, Fraction, Section, setting
from dist_engine.train.data.array_files import read_arrays, read_column
from dist_engine.train.data.encoding import Encoding, InputDescription
from dist_engine.train.data.holdout import Holdout, SplitColumn, SplitRule
from dist_engine.train.data.splits import Data, Split

# The descriptions of keys that several kinds have.
TRAIN = "The training data, relative to this file."
VALID_FRACTION = "The part of the training data that is held out for validation."
ENCODING = "The text encoding of the files."
SPLIT = "How the held-out samples are chosen. By default by `class` where the targets are classes, else at `random`."

ClassOrRandom = Annotated[Literal["class", "random"] | None, Field(description=SPLIT)]


class Source(Section):
    """A subclass declares the keys as fields, and defines `load`."""

    predicts_tokens: ClassVar[bool] = False  # Its classes are a tokenizer's ids, and a model of it can generate text.

    def arguments(self, document: Document) -> dict[str, Any]:
        """The keys as the run stores them, with every path absolute."""
        arguments = dict(self)
        for key, value in arguments.items():
            if isinstance(value, Path):
                arguments[key] = path = document.path(("data", key), value)
                with reading(document, key):
                    require_input(path)
        return arguments

    def model_defaults(self, model: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that suit this kind of data better than the model's own, given the config's `model` section."""
        return {}

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        """Every rank calls it. `revision` is that of the encoding rules to follow."""
        raise NotImplementedError

    def reload(self, document: Document, group: Communicator, encoding: Encoding) -> Data:
        """`load` for a run whose data has changed. A kind that fits anything to its data must keep `encoding`."""
        return self.load(document, group, encoding.revision)

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        """New data for a saved run. By default it is arrays as the model takes them."""
        x, y = read_arrays(path, labelled)
        shape = list(x.shape[1:])
        if expected.dtype == "int64":  # Ids, of which a model may take any number.
            if x.dtype.kind == "f":
                raise InputError(f"{path}: the model takes integer ids, and x holds {x.dtype}")
        elif [size for size in shape if size != 1] == [size for size in expected.shape if size != 1]:
            x = x.reshape(len(x), *expected.shape)
        else:
            raise InputError(f"{path}: a sample of x has shape {shape}, and the model was trained on {expected.shape}")
        return Split(x, y)

    def columns(self, path: Path, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        """Named columns of new data as they are written, with a value for each sample that `read` gives unlabelled."""
        if path.suffix.lower() not in (".npy", ".npz") and not (path / "x.npy").exists():
            raise InputError(f"{path} has no columns. Only tables, sentences under a header and NumPy's files do.")
        return {name: list(read_column(path, name)) for name in names}

    def recipe(self, encoding: Encoding) -> dict[str, Any]:
        """All that another program needs to make the model's inputs, as docs/export.md specifies it."""
        return encoding.inputs


class UnitPixels(Source):
    """Images that are loaded as pixels from 0 to 1."""

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        split = super().read(path, encoding, expected, labelled)
        if (brightest := np.asarray(split.x).max()) > 1:
            raise InputError(f"{path}: the model was trained on pixels from 0 to 1, and these go up to {brightest}")
        return split


class HeldOut(Source):
    """Validation data is a file of its own, or a fraction of the training file."""

    valid: FilePath | None = setting(None, "Validation data of the same kind, in place of `valid_fraction`.")
    valid_fraction: Fraction | None = setting(None, VALID_FRACTION)

    @model_validator(mode="after")
    def one_kind_of_validation(self) -> Self:
        if self.valid is not None and self.valid_fraction is not None:
            raise ValueError("give valid or valid_fraction, not both")
        if self.valid is None and self.valid_fraction is None:
            self.valid_fraction = 0.1
        return self


class SplitByColumn(HeldOut):
    """Data with named columns, of which one may hold each sample's group or time."""

    split: SplitRule | None = setting(None, SPLIT)
    split_by: Annotated[str, Field(min_length=1)] | None = setting(
        None, "The column or array that holds each sample's group or time."
    )

    @model_validator(mode="after")
    def split_can_be_followed(self) -> Self:
        if self.split_by is not None and self.split not in ("group", "time"):
            raise ValueError("split_by goes with split: group or split: time")
        if self.split_by is None and self.split in ("group", "time"):
            raise ValueError(f"split: {self.split} needs split_by, the column that holds each sample's {self.split}")
        require_held_out(self.split, self.valid_fraction)
        return self

    def holdout(self, revision: int, column: SplitColumn | None) -> Holdout:
        return Holdout(self.valid_fraction or 0, revision, self.split, column)


def require_held_out(split: str | None, fraction: float | None) -> None:
    if split is not None and not fraction:
        cause = "valid is given" if fraction is None else "valid_fraction is 0"
        raise ValueError(f"split has no effect, as {cause} and nothing is held out. Leave one of them out.")


def loss_name(document: Document) -> str | None:
    """Without its arguments, if the config gives any."""
    written = document.values.get("loss")
    name: str | None = written["type"] if isinstance(written, Mapping) else written
    return name


def require_input(path: Path) -> None:
    if (status := if_present(path.stat, path)) is None:
        raise InputError(f"there is no file or folder {path}")
    if stat.S_ISCHR(status.st_mode):
        raise InputError(f"{path} is a device, which may have no end. Give a file.")


@contextmanager
def reading(document: Document, key: str) -> Iterator[None]:
    """Leads what is wrong with a file with the line of the config that names it."""
    try:
        yield
    except InputError as error:
        raise document.error(("data", key), str(error)) from None
