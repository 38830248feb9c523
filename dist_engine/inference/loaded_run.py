"""`de.load_run`: a trained model for a Python program."""

import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine.comm.job.world import alone, world
from dist_engine.inference.new_data import split_of
from dist_engine.inference.prediction import deciding_loss, finite_outputs, prediction_columns
from dist_engine.inference.saved_run import SavedRun
from dist_engine.nn.layer import Layer
from dist_engine.train.data.splits import Split
from dist_engine_ops.core.arrays import Array

INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")  # A label with zeros in front stays text.


class LoadedRun:
    """It computes in this process alone. `data` is a path, an array, a data frame or, for sentences, a list of texts.

    model: the layer, in eval mode.
    classes: the label of each class number, or None where the data names none. Whole numbers are integers.
    """

    def __init__(self, saved: SavedRun) -> None:
        self._saved = saved
        self.model: Layer = saved.model
        names = saved.encoding.classes
        self._has_numbers = all(INTEGER.fullmatch(name) for name in names or ())
        self.classes: list[Any] | None = list(map(int, names)) if names and self._has_numbers else names

    def predict(self, data: Any) -> Any:
        """The model's outputs, with a row for each sample. A regression's are in the units of its targets.

        It is one array, unless a step of the user's has trained a model with several outputs.
        """
        _, outputs = self._outputs(data)
        return self._saved.encoding.in_units(outputs) if deciding_loss(self._saved) else outputs

    def predict_columns(self, data: Any, probabilities: bool = False) -> dict[str, Array]:
        """The columns that `dist-engine predict` writes, such as `prediction` and `probability`."""
        columns = prediction_columns(self._saved, *self._outputs(data), probabilities)
        arrays = {name: np.asarray(column) for name, column in columns.items()}
        labels = arrays.get("prediction", np.zeros(0))
        are_labels = labels.dtype.kind == "U" and not self._saved.source.predicts_tokens
        if are_labels and self._has_numbers and all(map(INTEGER.fullmatch, labels)):
            arrays["prediction"] = labels.astype(np.int64)
        return arrays

    def _outputs(self, data: Any) -> tuple[Split, Any]:
        with alone():
            split = split_of(self._saved, data, world())
            return split, finite_outputs(self._saved, split, world())


def load_run(
    path: str | os.PathLike[str], best: bool = False, model: Layer | Callable[..., Layer] | None = None
) -> LoadedRun:
    """Open a run directory, by its path or URL. Bad input raises ValueError.

    best: take the weights that validated best, in place of the final ones.
    model: for a run whose model was live: a layer to load the weights into, or the class or function that made it.
    """
    if model is not None and not callable(model):
        raise TypeError(f"model must be a de.nn.Layer, or a class or function that gives one, not {model!r}")
    return LoadedRun(SavedRun(os.path.expanduser(path), best, model))  # noqa: PTH111
