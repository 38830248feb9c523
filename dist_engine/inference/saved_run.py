"""A trained model, opened from its run directory. It needs no training data, and changes nothing there."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from dist_engine import nn
from dist_engine.base.errors import InputError
from dist_engine.base.messages import warn
from dist_engine.imperative.serialization import load
from dist_engine.models.families import FAMILIES
from dist_engine.nn.initializer import skipping_initializers
from dist_engine.train.config.document import Document
from dist_engine.train.config.schema import Config
from dist_engine.train.config.validation import blaming, validated
from dist_engine.train.data.kinds import source_of
from dist_engine.train.data.source import Source
from dist_engine.train.store.checkpointer import decode
from dist_engine.train.store.description import Description
from dist_engine.train.store.own_files import follow_project, warn_of_edits
from dist_engine.train.store.run_directory import MARKER, RunDirectory
from dist_engine.train.task.metrics import OwnMetrics
from dist_engine.train.task.model import constructor_of
from dist_engine.train.task.objectives import Objective
from dist_engine.train.task.task import build_objective


class SavedRun:
    """The final weights; the best if `best`; the newest whole checkpoint's if the run has not finished.

    `input` describes what the model takes, and `input.example()` is such a batch. `encoding` holds the class names,
    the way back to the user's units and the tokenizer. Bad input raises InputError.
    """

    def __init__(self, path: str | os.PathLike[str], best: bool = False) -> None:
        self.path = Path(path)
        self.best = best
        if not (self.path / MARKER).is_file():
            raise InputError(f"{self.path} is not a run directory. Give the folder that was the config's `output`.")
        self.document = Document.read(self.path / "config.yaml", str(self.path / "config.yaml"))
        follow_project(self.document.values, self.path)
        self.config = validated(Config, self.document.values, self.document)
        self.description = Description.read(self.path)
        self.input, self.encoding = self.description.input, self.description.encoding
        warn_of_edits(self.config, self.description.code)

    @cached_property
    def model(self) -> nn.Layer:
        """In eval mode. A model of the user's own is imported from its file."""
        weights = self.weights()
        constructor = constructor_of(self.config.model.type, self.document)
        with blaming(self.document, ("model",), "it no longer fits the run's weights: "):
            # A model of the user's may derive state that is not saved from its starting weights.
            with skipping_initializers() if self.config.model.type in FAMILIES else nullcontext():
                model: nn.Layer = constructor(**self.description.arguments).astype(self.config.train.dtype)
            if odd := weights.keys() ^ model.state_dict().keys():
                raise ValueError(f"only one of them has {min(odd)}")
            model.set_state_dict(weights)
        model.eval()
        return model

    @cached_property
    def source(self) -> Source:
        return source_of(self.config.data, self.document)

    @cached_property
    def objective(self) -> Objective:
        return build_objective(self.config, self.document, self.description.usual_loss, self.encoding)

    @cached_property
    def metrics(self) -> OwnMetrics:
        return OwnMetrics(self.config, self.document, self.encoding)

    def as_input(self, x: Any) -> Any:
        return self.input.as_input(x)

    def weights(self) -> Mapping[str, Any]:
        file = self.path / ("best.safetensors" if self.best else "model.safetensors")
        if self.best and not file.exists():
            raise InputError(f"{self.path} has no best weights: they need validation data and checkpoint.best")
        # A run that was given more steps still holds the weights with which it first finished.
        finished = RunDirectory(self.path).read_json("summary.json").get("status") == "finished"
        if not self.best and not (finished and file.exists()) and (newest := self._newest_checkpoint()):
            return newest
        if not file.exists():
            raise InputError(f"{self.path} holds no weights yet: it has neither finished nor saved a checkpoint")
        try:
            weights: Mapping[str, Any] = load(file)
        except (OSError, ValueError) as error:
            raise InputError(str(error)) from None
        return weights

    def _newest_checkpoint(self) -> Mapping[str, Any] | None:
        files = RunDirectory(self.path).checkpoints()
        for step in reversed(files.steps()):
            try:
                weights = decode(files.read(step))["model"]
            except InputError:
                raise
            except (OSError, ValueError) as error:
                warn(f"checkpoint {files.path(step)} is damaged ({error})")
            else:
                warn(f"{self.path} has no final weights; using its checkpoint of step {step}")
                return weights
        return None
