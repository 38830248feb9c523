"""Reading new data as a saved run's training data was read."""

import os
from collections.abc import Iterable
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.limits import within_memory
from dist_engine.base.messages import note
from dist_engine.base.urls import Location, location, without_secrets
from dist_engine.comm.communicator import Communicator
from dist_engine.inference.in_memory import NAME, split_of_array, split_of_frame, split_of_texts
from dist_engine.inference.own_data import has_own_samples, read_by_reader, read_inputs, split_of_samples
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.live import is_ray_dataset
from dist_engine.train.config.schema import TypedSection
from dist_engine.train.data.kinds import source_of
from dist_engine.train.data.sentences.source import Sentences
from dist_engine.train.data.source import Source, require_input
from dist_engine.train.data.splits import Split
from dist_engine.train.data.table.source import Table
from dist_engine.train.task.settings import require_readable

# They say how a file was saved, and nothing about what was fitted.
READING_KEYS = (
    "data.encoding",
    "data.separator",
    "data.decimal",
    "data.date_order",
    "data.missing",
    "data.pixel_range",
    "data.skip_bad_images",
    "reader",
)


def source_with(run: SavedRun, overrides: Iterable[str]) -> Source:
    for assignment in overrides:
        if assignment.partition("=")[0].strip() not in READING_KEYS:
            raise InputError(
                f"override {without_secrets(assignment)!r}: only these keys can be set here: {', '.join(READING_KEYS)}"
            )
        run.document.override(assignment)
    if run.document.values.get("reader") is not None:
        require_readable(run.config.data.type, run.document)
    return source_of(TypedSection(**run.document.values["data"]), run.document)


def read_split(run: SavedRun, source: Source, path: Location, labelled: bool, group: Communicator) -> Split:
    require_input(path)
    with within_memory(path):
        if run.document.values.get("reader") is not None:
            split = read_by_reader(run, path, labelled)
        elif has_own_samples(run):
            split = read_inputs(run, path, labelled)
        else:
            needs_targets = run.signature is not None and run.signature.takes_targets
            split = source.read(path, run.encoding, run.input, labelled or needs_targets)
    return announced(split, path, group)


def announced(split: Split, name: Location | str, group: Communicator) -> Split:
    if not len(split):
        raise InputError(f"{name} holds no samples")
    for remark in split.notes if group.rank == 0 else ():
        note(remark)
    return split


def split_of(run: SavedRun, data: Any, group: Communicator) -> Split:
    """Unlabelled data from a program: a path, or values in memory."""
    source = run.source
    if isinstance(data, str | os.PathLike):
        return read_split(run, source, location(os.path.expanduser(data)), False, group)  # noqa: PTH111
    if is_ray_dataset(data):
        raise InputError("a ray.data.Dataset cannot be predicted whole. Give each batch of its map_batches to predict.")
    if has_own_samples(run):
        split = split_of_samples(data)
    elif run.signature is not None and run.signature.takes_targets:
        raise InputError("this run's model takes the targets too. Give a labelled file, or call run.model yourself.")
    elif isinstance(source, Sentences):
        split = split_of_texts(run, source, data)
    elif isinstance(source, Table):
        split = split_of_frame(run, source, data)
    else:
        split = split_of_array(run, source, data)
    return announced(split, NAME, group)
