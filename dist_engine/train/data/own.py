"""Data from the user's own function."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.tree import tree_map
from dist_engine.io.datasets import Dataset, IterableDataset
from dist_engine.train.config.document import Document
from dist_engine.train.config.live import FOR_RAY_DATA, holds_ray_dataset
from dist_engine.train.config.references import resolve
from dist_engine.train.config.validation import check_names
from dist_engine.train.data.array_files import checked
from dist_engine.train.data.arrays import array_notes, holds_classes, require_alike
from dist_engine.train.data.datasets import DatasetSplit, has_small_targets, scanned_dataset, unscanned
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding
from dist_engine.train.data.holdout import Holdout
from dist_engine.train.data.samples import FORMS, NO_STREAM, sample_split
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import Source
from dist_engine.train.data.splits import Data, Split

EXPECTED = "{'train': (x, y)} with arrays x and y or a de.io.Dataset in their place, and perhaps 'valid' likewise"
MUST_RETURN = "the function must return"
FRAME_COLUMNS = "frame_columns"  # In the encoding: the order of the inputs, if they came as a data frame.
HELD_OUT = 0.1  # Of a Dataset that is returned by itself.
PATH_KEY = re.compile(r"(path|file|filename|dir|directory|folder|root)s?$|^(data|train|valid|test)$")


class OwnData(Source):
    function: str
    given: dict[str, Any]

    def arguments(self, document: Document) -> dict[str, Any]:
        return {key: tree_map(partial(located, document, key), value) for key, value in self.given.items()}

    def passed(self, document: Document, revision: int, notes: list[str]) -> dict[str, Any]:
        """The function's arguments. A path stays as it was written if that leads to the same place from here."""

        def as_passed(value: Any, written: Any) -> Any:
            if not isinstance(value, Path):
                return value
            if isinstance(written, str | Path) and is_there(written):
                # In the first revision a path is relative to the working directory.
                if Path(written).resolve() == value.resolve() or revision == FIRST_REVISION:
                    return written
                notes.append(f"using {value}, and not {written} in the working directory")
            return value if isinstance(written, Path) else str(value)

        written = document.values["data"]
        return {key: tree_map(as_passed, value, written[key]) for key, value in self.given.items()}

    @contextmanager
    def _blamed(self, document: Document) -> Iterator[None]:
        """Live data has no function, and no key `type`."""
        live = document.live.get(self.function)
        try:
            yield
        except InputError as error:
            if live is None or not live.is_made:
                raise document.error(("data", "type"), str(error)) from None
            raise document.error(("data",), str(error).replace(MUST_RETURN, "it must be")) from None

    def _returned(self, document: Document, revision: int, notes: list[str]) -> Any:
        function = resolve(self.function, document, ("data", "type"))
        check_names(function, self.given, document, ("data",))
        return function(**self.passed(document, revision, notes))

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        notes = list[str]()
        returned = scanner.group.agreeing(lambda: self._returned(document, revision, notes))
        with self._blamed(document):
            if holds_ray_dataset(returned):
                raise InputError(f"each worker calls the function, and would run the pipeline anew; {FOR_RAY_DATA}")
            if document.values.get("step") or document.values.get("phases"):
                return Data(*splits_for_step(returned), notes=notes)
            if isinstance(returned, Mapping) and "collate" in returned:
                raise InputError("'collate' makes the batch for a `step`. Give one in place of `loss`.")
            if isinstance(returned, Dataset | IterableDataset):
                return Data(*divided_dataset(returned, document, scanner, revision, notes), notes=notes)
            if not isinstance(returned, Mapping) or set(returned) - {"valid"} != {"train"}:
                raise InputError(f"{MUST_RETURN} {EXPECTED}")
            columns = columns_of(returned["train"]) if revision > FIRST_REVISION else []
            splits = {
                name: own_split(name, in_order_of(columns, given, notes), scanner, revision)
                for name, given in returned.items()
            }
            require_alike(splits["train"], splits.get("valid", splits["train"]))
        notes += array_notes(splits["train"], splits.get("valid"), document)
        encoding = Encoding(inputs={FRAME_COLUMNS: list(map(str, columns))} if columns else {})
        return Data(splits["train"], splits.get("valid"), encoding=encoding, notes=notes)


def columns_of(split: Any) -> list[Any]:
    """Of a pair whose x is a data frame."""
    return list(getattr(split[0], "columns", ())) if isinstance(split, tuple | list) and split else []


def in_order_of(columns: list[Any], split: Any, notes: list[str]) -> Any:
    own = columns_of(split)
    if not columns or not own or own == columns:
        return split
    if odd := [str(name) for name in (*columns, *own) if (name in own) != (name in columns)]:
        notes.append(f"only one of 'train' and 'valid' has {listed(odd)}, so their columns are matched by position")
        return split
    return split[0][columns], *split[1:]


def located(document: Document, key: str, value: Any) -> Any:
    """A relative path as an absolute one, if it names something beside the config.

    A bare word counts only under a key that suggests a path: `split: train` is none, whatever folders there are.
    """
    looks_so = isinstance(value, str) and (re.search(r"/|\w\.[A-Za-z*]", value) or PATH_KEY.search(key))
    if (looks_so or isinstance(value, Path)) and value and not Path(value).is_absolute():
        path = document.origin(("data", key)).folder / value
        return path if is_there(path) else value
    return value


def is_there(path: str | Path) -> bool:
    """It may be a pattern, such as shards/*.npy."""
    return os.path.exists(path) or ("*" in str(path) and any(glob.iglob(str(path))))  # noqa: PTH110, PTH207


def splits_for_step(returned: Any) -> tuple[Split, Split | None]:
    if isinstance(returned, Dataset | IterableDataset):
        return sample_split(returned).divided(HELD_OUT)
    if not isinstance(returned, Mapping) or set(returned) - {"valid", "collate"} != {"train"}:
        found = f"Its keys are {list(returned)}." if isinstance(returned, Mapping) else f"A split is {FORMS}."
        raise InputError(f"{MUST_RETURN} a dict with 'train', and perhaps 'valid' and 'collate'. {found}")

    def split(name: str) -> Split:
        try:
            return sample_split(returned[name], returned.get("collate"))
        except InputError as error:
            raise InputError(f"for {name!r}, {error}") from None

    return split("train"), None if returned.get("valid") is None else split("valid")


def opened_dataset(given: Dataset | IterableDataset, scanner: Scanner, revision: int) -> DatasetSplit:
    if isinstance(given, IterableDataset):
        raise InputError(NO_STREAM)
    return scanner.group.agreeing(lambda: unscanned(given, is_first_revision=revision == FIRST_REVISION))


def divided_dataset(
    given: Dataset | IterableDataset, document: Document, scanner: Scanner, revision: int, notes: list[str]
) -> tuple[Split, Split | None]:
    whole = opened_dataset(given, scanner, revision)
    holdout = Holdout(HELD_OUT, revision)
    if has_small_targets(whole):
        whole = scanned_dataset(whole, scanner)
        return holdout.divide(whole, holds_classes(whole.y, document), notes)
    train, valid = holdout.divide(whole, False, notes)
    return scanned_dataset(train, scanner), valid and scanned_dataset(valid, scanner)


def own_split(name: str, given: Any, scanner: Scanner, revision: int) -> Split:
    if isinstance(given, Dataset | IterableDataset):
        return scanned_dataset(opened_dataset(given, scanner, revision), scanner)
    try:
        return Split(*checked(*map(np.asanyarray, given)))
    except (TypeError, ValueError) as error:
        raise InputError(f"{MUST_RETURN} {EXPECTED}; for {name!r}, {error}") from None
