"""`de.load_run`: a trained model for a Python program."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.comm.job.world import alone, world
from dist_engine.inference.new_data import split_of
from dist_engine.inference.prediction import prediction_columns
from dist_engine.inference.saved_run import SavedRun
from dist_engine.nn.layer import Layer
from dist_engine.train.data.splits import Split
from dist_engine.train.task import evaluation
from dist_engine_ops.core.arrays import Array


class LoadedRun:
    """It computes in this process alone. `data` is a path, an array, a data frame or, for sentences, a list of texts.

    model: the layer, in eval mode.
    classes: the label of each class number, or None where the data names none.
    """

    def __init__(self, saved: SavedRun) -> None:
        self._saved = saved
        self.model: Layer = saved.model
        self.classes: list[str] | None = saved.encoding.classes

    def predict(self, data: Any) -> Array:
        """The model's outputs, with a row for each sample. A regression's are in the units of its targets."""
        return self._saved.encoding.in_units(self._outputs(data)[1])

    def predict_columns(self, data: Any) -> dict[str, Array]:
        """The columns that `dist-engine predict` writes, such as `prediction` and `probability`."""
        split, outputs = self._outputs(data)
        columns = prediction_columns(self._saved, outputs) | ({"file": names} if (names := split.names()) else {})
        return {name: np.asarray(column) for name, column in columns.items()}

    def _outputs(self, data: Any) -> tuple[Split, Array]:
        with alone():
            split = split_of(self._saved, data, world())
            outputs = evaluation.predict(self._saved, split, world())
        if not (finite := np.isfinite(outputs).reshape(len(outputs), -1).all(1)).all():
            raise InputError(f"the output for sample {finite.argmin()} is not finite. Look for NaN or infinity in it.")
        return split, outputs


def load_run(
    path: str | os.PathLike[str], best: bool = False, model: Layer | Callable[..., Layer] | None = None
) -> LoadedRun:
    """Open a run directory. Bad input raises ValueError.

    best: take the weights that validated best, in place of the final ones.
    model: for a run whose model was live: a layer to load the weights into, or the class or function that made it.
    """
    if model is not None and not callable(model):
        raise TypeError(f"model must be a de.nn.Layer, or a class or function that gives one, not {model!r}")
    return LoadedRun(SavedRun(os.path.expanduser(path), best, model))  # noqa: PTH111
