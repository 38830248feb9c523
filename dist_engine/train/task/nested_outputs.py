"""Predicting with a model that was trained by a step of the user's, and may have several inputs and outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.tree import TreePath, tree_map_with_path
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.config.schema import Config
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.store.signature import ModelSignature, fields_by_path
from dist_engine_ops.core.arrays import Array


class Prediction(Layer):
    """A batch in, and arrays out. It is a layer so that noise follows the sample, as it does in a step."""

    def __init__(self, model: Layer, config: Config, signature: ModelSignature | None) -> None:
        super().__init__()
        if type(model).forward is Layer.forward:
            raise InputError(f"{type(model).__name__} has no forward. Give it one that returns its predictions.")
        self.model = model
        self._batch_dtype, self._signature = config.train.dtype, signature

    def batch_of(self, x: Any, y: Array) -> StepBatch:
        """New data of a built-in kind has no real targets, unless the model needs them."""
        has_targets = self._signature is not None and self._signature.takes_targets
        return StepBatch.of(x, y) if isinstance(x, StepBatch) or has_targets else StepBatch(x, len(y))

    def forward(self, batch: StepBatch) -> Any:
        fields = batch.tensors(self._batch_dtype)
        with enable_grad():  # The model may differentiate, as one that gives forces does.
            if self._signature is not None:
                output = self._signature.call(self.model, self._signature.inputs_in(fields))
            elif isinstance(fields, Mapping):
                output = self.model(**fields)
            else:
                output = self.model(*fields) if isinstance(fields, tuple) else self.model(fields)
        return tree_map_with_path(self._rows_of, output)

    def _rows_of(self, path: TreePath, output: Any) -> Array | None:
        """What has no rows belongs to no sample, and is None."""
        is_rowless = self._signature is not None and list(path) in self._signature.rowless_outputs
        return output.numpy() if isinstance(output, VarBase) and output.ndim and not is_rowless else None


def joined_rows(*parts: Any, pads: bool) -> Array | None:
    """With `pads`, batches may have been padded to lengths of their own, and zeros bring them to the greatest."""
    if (first := parts[0]) is None:
        return None
    for part in parts:
        if part.ndim != first.ndim or (part.shape[1:] != first.shape[1:] and not pads):
            shapes = f"{list(first.shape)} for one batch and {list(part.shape)} for another"
            raise InputError(f"an output has shape {shapes}. Only its first axis may grow with the samples.")
    sizes = np.max([part.shape[1:] for part in parts], axis=0)
    return np.concatenate([padded(part, sizes) for part in parts])


def padded(rows: Array, sizes: Array) -> Array:
    gaps = sizes - rows.shape[1:]
    return np.pad(rows, [(0, 0), *((0, gap) for gap in gaps)]) if gaps.any() else rows  # np.pad always copies.


def outputs_by_name(outputs: Any) -> dict[str, Array]:
    """A dict's keys, and `output_0` and so on for a tuple. Nested names are joined by dots."""
    named = {}
    for path, array in fields_by_path(outputs).items():
        first, *inner = path or ["output"]
        if array is not None:
            named[".".join(map(str, [f"output_{first}" if isinstance(first, int) else first, *inner]))] = array
    if not named:
        raise InputError("the model's forward must return tensors with rows, alone or in tuples and dicts")
    return named
