"""Scoring a saved run on labelled data. Every rank makes every call."""

import math
from collections.abc import Sequence

from dist_engine.base.errors import InputError
from dist_engine.base.messages import warn
from dist_engine.base.urls import Location
from dist_engine.comm.communicator import Communicator
from dist_engine.inference.new_data import read_split, source_with
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.schema import TypedSection
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Split
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.store.scans import read_scans
from dist_engine.train.task import evaluation
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.task import load_data, reload_data


def held_out(run: SavedRun, group: Communicator) -> Split:
    """The part of the training data that the run was validated on."""
    advice = "Name the data to score: dist-engine evaluate RUN DATA"
    marker = RunDirectory(run.path).read_marker()
    try:
        config = run.config.model_copy(update={"data": TypedSection(**run.document.values["data"])})  # As overridden.
        settings = Settings(config, run.document)
        scanner = Scanner(group, group.on_first_rank(lambda: read_scans(run.path)))
        if marker.data_changes:
            data = reload_data(settings, scanner, run.description)
        else:
            data = load_data(settings, scanner, run.encoding.revision)
    except InputError as error:
        raise InputError(f"{error}\n{advice}") from None
    if data.valid is None:
        raise InputError(f"{run.path} has no validation data. {advice}")
    if marker.data is None or marker.changed_splits(data.identify(group)):
        raise InputError(f"the data of {run.path} has changed since it was trained. {advice}")
    return data.valid


def evaluate(run: SavedRun, path: Location | None, overrides: Sequence[str], group: Communicator) -> evaluation.Scores:
    def prepared() -> Split:
        source = source_with(run, overrides)
        file = path or (None if run.document.values.get("reader") else getattr(source, "valid", None))
        split = read_split(run, source, file, True, group) if file else held_out(run, group)
        if run.config.has_own_step:
            _ = run.phases, run.metrics
            return split
        output = run.model(run.as_input(split.first_sample()[0]))
        objective, _ = run.objective, run.metrics  # Loaded here, where a fault in either reaches every rank.
        try:
            objective.outputs(split)
            objective.check(output, split)
        except ValueError as error:
            raise InputError(f"{file}: the targets do not fit the model: {error}") from None
        return split

    scores = evaluation.evaluate(run, group.agreeing(prepared), group)
    if scores["count"] and not math.isfinite(scores["loss"]) and group.rank == 0:
        warn("the loss is not finite, so the other scores may mean nothing. Look for NaN or infinity in the data.")
    return scores
