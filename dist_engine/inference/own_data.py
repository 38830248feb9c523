"""New data from the user's own reader, or for a step of theirs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.reading import retried
from dist_engine.base.urls import Location, Url, local_copy
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.named import Named
from dist_engine.train.config.references import bound
from dist_engine.train.data.array_files import checked, mapped, names_of_arrays, unpacked, using
from dist_engine.train.data.kinds import SOURCES
from dist_engine.train.data.samples import sample_split
from dist_engine.train.data.splits import Split

NEEDS_READER = "Name a function that reads it, as in reader=file.py:read."


def has_own_samples(run: SavedRun) -> bool:
    return run.config.has_own_step and run.config.data.type not in SOURCES


def split_of_samples(given: Any) -> Split:
    if isinstance(given, Mapping) and "samples" in given and given.keys() <= {"samples", "collate"}:
        return sample_split(given["samples"], given.get("collate"))
    return sample_split(given)


def read_by_reader(run: SavedRun, path: Location, labelled: bool) -> Split:
    key = ("reader",)
    try:
        named = Named.of(run.document.values["reader"])  # As overridden.
    except ValueError as error:
        raise run.document.error(key, str(error)) from None
    returned = bound(named, run.document, key, ("path",))(path.whole if isinstance(path, Url) else path)
    try:
        split = split_of_samples(returned)
        return split if has_own_samples(run) else as_pairs(split, labelled)
    except InputError as error:
        raise run.document.error(key, f"for what it returns, {error}") from None


def as_pairs(samples: Split, labelled: bool) -> Split:
    fields = samples.batch(np.arange(len(samples)))[0].fields
    x, *others = fields if isinstance(fields, tuple | list) else (fields,)
    if isinstance(x, Mapping) or len(others) > 1 or (labelled and not others):
        raise InputError("a sample must be a pair (x, y)" if labelled else "a sample must be x, or a pair (x, y)")
    try:
        return Split(*checked(np.asarray(x), np.asarray(others[0]) if labelled else np.zeros(len(x))))
    except ValueError as error:
        raise InputError(str(error)) from None


def read_inputs(run: SavedRun, path: Location, labelled: bool) -> Split:
    """With no reader, a NumPy file can hold the model's inputs, or a whole batch that is a dict of arrays."""
    if labelled and not (path.suffix.lower() == ".npz" and has_named_fields(run)):
        raise InputError(f"only your own code knows how {path} makes batches for the step. {NEEDS_READER}")
    if path.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"{path} is no .npz or .npy file of the model's inputs. {NEEDS_READER}")

    def read() -> Any:
        with local_copy(path) as file:
            if path.suffix.lower() == ".npy":
                return mapped(file)
            names = names_of_arrays(file) if labelled else needed_arrays(run, names_of_arrays(file))
            arrays = dict(zip(names, unpacked(file, names), strict=True))
        return arrays["x"] if names == ["x"] and not labelled else arrays

    with using(path):
        arrays = retried(read, path, missing_is_final=True)
    try:
        return sample_split(arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def has_named_fields(run: SavedRun) -> bool:
    inputs = run.signature.inputs.values() if run.signature else ()
    is_dict = any(each.in_batch and isinstance(each.in_batch[0], str) for each in inputs)
    return is_dict and all(each.has_row_each for each in inputs)


def needed_arrays(run: SavedRun, present: list[str]) -> list[str]:
    """Others may have any length. If no choice fits, all are read, for the message that follows."""
    inputs = run.signature.inputs if run.signature else {}
    as_in_batch = [".".join(map(str, each.in_batch or ())) for each in inputs.values()]
    choices = (as_in_batch, list(inputs), ["x"] * (len(inputs) <= 1))
    return next((list(dict.fromkeys(names)) for names in choices if names and set(names) <= set(present)), present)
