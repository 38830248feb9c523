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
from dist_engine.base.urls import Location, Url
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Fraction, Section, setting
from dist_engine.train.data.array_files import read_column
from dist_engine.train.data.encoding import Encoding, InputDescription
from dist_engine.train.data.files import DataFiles, Files, absent, each_of, format_of, is_pattern, matching
from dist_engine.train.data.holdout import Holdout, SplitColumn, SplitRule
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.variables.blocks import ArrayBlocks
from dist_engine.train.data.variables.formats import SUFFIXES
from dist_engine.train.data.variables.new_data import split_of_arrays
from dist_engine.train.data.variables.reader import VariableNames

# The descriptions of keys that several kinds have.
TRAIN = "The training data, relative to this file."
VALID = "Validation data of the same kind, in place of `valid_fraction`."
VALID_FRACTION = "The part of the training data that is held out for validation."
ENCODING = "The text encoding of the files."
SPLIT = "How the held-out samples are chosen. By default by `class` where the targets are classes, else at `random`."

EXAMINED_IMAGES = 4096

ClassOrRandom = Annotated[Literal["class", "random"] | None, Field(description=SPLIT)]


class Source(Section):
    """A subclass declares the keys as fields, and defines `load`."""

    predicts_tokens: ClassVar[bool] = False  # Its classes are a tokenizer's ids, and a model of it can generate text.

    def arguments(self, document: Document) -> dict[str, Any]:
        """The keys as the run stores them, with every path absolute."""
        arguments = dict(self)
        for key, value in arguments.items():
            if isinstance(value, Path | Url) or (key in ("train", "valid") and isinstance(value, list)):
                places = [
                    each if isinstance(each, Url) else document.path(("data", key), each) for each in each_of(value)
                ]
                arguments[key] = places if isinstance(value, list) else places[0]
                with reading(document, key):
                    for place in places:
                        require_input(place)
        return arguments

    def settings(self) -> object:
        """The keys that a scan of the data depends on. Where the data lies is none of them."""
        return self.model_dump(exclude={"train", "valid"})

    def model_defaults(self, model: Mapping[str, Any]) -> dict[str, Any]:
        """Defaults that suit this kind of data better than the model's own, given the config's `model` section."""
        return {}

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        """Every rank calls it. `revision` is that of the encoding rules to follow."""
        raise NotImplementedError

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        """`load` for a run whose data has changed. A kind that fits anything to its data must keep `encoding`."""
        return self.load(document, scanner, encoding.revision)

    def variable_names(self, path: Files, labelled: bool) -> VariableNames:
        return VariableNames() if labelled else VariableNames(y=())

    def read(self, path: Any, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        """New data for a saved run, from a `Location`. By default it is arrays as the model takes them."""
        return split_of_arrays(path, self.variable_names(path, labelled), None, encoding.revision, Scanner(), expected)

    def columns(self, path: Any, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        """Named columns of new data as they are written, with a value for each sample that `read` gives unlabelled."""
        if isinstance(path, Path) and (
            (path.suffix.lower() in (".npy", ".npz") and path.exists()) or (path / "x.npy").exists()
        ):
            return {name: list(read_column(path, name)) for name in names}
        if "x" not in type(self).model_fields and format_of(path) not in SUFFIXES:
            raise InputError(f"{path} has no columns. Only tables, sentences under a header and files of arrays do.")
        blocks = ArrayBlocks(path, self.variable_names(path, labelled=False), None, Scanner())
        return {name: list(blocks.column(name, range(len(blocks)))[0]) for name in names}

    def recipe(self, encoding: Encoding) -> dict[str, Any]:
        """All that another program needs to make the model's inputs, as docs/export.md specifies it."""
        return encoding.inputs


class UnitPixels(Source):
    """Images that are loaded as pixels from 0 to 1."""

    def read(self, path: Any, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        split = super().read(path, encoding, expected, labelled)
        if (brightest := split.batch(np.arange(min(len(split), EXAMINED_IMAGES)))[0].max()) > 1:
            raise InputError(f"{path}: the model was trained on pixels from 0 to 1, and these go up to {brightest}")
        return split


class HeldOut(Source):
    """Validation data is a file of its own, or a fraction of the training file."""

    valid: DataFiles | None = setting(None, VALID)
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


def require_input(path: Location) -> None:
    """A store is not asked here, as only the workers may have a way to it."""
    if isinstance(path, Url):
        return
    if (status := if_present(path.stat, path)) is None:
        if not (is_pattern(path) and matching(path)):
            raise absent(path)
    elif stat.S_ISCHR(status.st_mode):
        raise InputError(f"{path} is a device, which may have no end. Give a file.")


@contextmanager
def reading(document: Document, key: str) -> Iterator[None]:
    """Leads what is wrong with a file with the line of the config that names it."""
    try:
        yield
    except InputError as error:
        raise document.error(("data", key), str(error)) from None
