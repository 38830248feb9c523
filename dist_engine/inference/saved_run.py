"""A trained model, opened from its run directory. It needs no training data, and changes nothing there."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any

from dist_engine import nn
from dist_engine.base.errors import InputError
from dist_engine.base.limits import within_memory
from dist_engine.base.reading import exists
from dist_engine.base.urls import location
from dist_engine.imperative import randomness
from dist_engine.models.families import FAMILIES
from dist_engine.nn.initializer import skipping_initializers
from dist_engine.train.config.document import STORED_SCALE, Document
from dist_engine.train.config.schema import Config
from dist_engine.train.config.validation import blaming, validated
from dist_engine.train.data.kinds import source_of
from dist_engine.train.data.source import Source
from dist_engine.train.store.attributes import ModelAttributes
from dist_engine.train.store.description import Description
from dist_engine.train.store.marker import MARKER
from dist_engine.train.store.own_files import follow_project, warn_of_edits
from dist_engine.train.store.stored_model import model_of_run
from dist_engine.train.task.metrics import OwnMetrics
from dist_engine.train.task.model import constructor_of
from dist_engine.train.task.objectives import Objective, build_objective
from dist_engine.train.task.own_step import NoObjective
from dist_engine.train.task.phases import PhasePlan, plan_phases
from dist_engine.train.task.task import random_state_after_building


class SavedRun:
    """The final weights; the best if `best`; the newest whole checkpoint's if the run has not finished.

    `input` describes what the model takes, and `input.example()` is such a batch. `encoding` holds the class names,
    the way back to the user's units and the tokenizer. Bad input raises InputError.
    `model` takes the place of the config's: a layer to load the weights into, or what makes one.
    """

    def __init__(
        self, path: str | os.PathLike[str], best: bool = False, model: Callable[..., Any] | None = None
    ) -> None:
        self.path = location(path)
        self.best = best
        self._given_model = model
        if not exists(self.path / MARKER):
            raise InputError(f"{self.path} is not a run directory. Give the folder that was the config's `output`.")
        self.document = Document.read(self.path / "config.yaml", str(self.path / "config.yaml"), STORED_SCALE)
        follow_project(self.document.values, self.path)
        self.config = validated(Config, self.document.values, self.document)
        self.description = Description.read(self.path)
        self.input, self.encoding = self.description.input, self.description.encoding
        self.signature = self.description.signature
        warn_of_edits(self.config, self.description.code)

    @property
    def model(self) -> nn.Layer:
        """In eval mode. A model of the user's own is imported from its file."""
        return self._rebuilt[0]

    @property
    def random_state(self) -> randomness.RandomState:
        return self._rebuilt[1]

    @cached_property
    def _rebuilt(self) -> tuple[nn.Layer, randomness.RandomState]:
        stored = model_of_run(self.path, self.best)
        constructor = self._constructor()
        with (
            within_memory(f"the model of {self.path}"),
            blaming(self.document, ("model",), "it no longer fits the run's weights: "),
        ):
            # A model of the user's may derive state that is not saved from its starting weights, or draw it.
            built_in = self.config.model.type in FAMILIES and self._given_model is None
            with randomness.replaying(randomness.snapshot()), skipping_initializers() if built_in else nullcontext():
                randomness.seed(self.config.seed)
                model: nn.Layer = constructor(**self.description.arguments).astype(self.config.train.dtype)
                random_state = random_state_after_building(self.encoding)
                attributes = ModelAttributes(model)
                if stored.weights.keys() - model.state_dict().keys():  # It may make layers at its first call.
                    self._call_once(model.eval())
            stored.load_into(model, attributes)
        model.eval()
        if self.signature is not None:
            self.signature.constants |= stored.extras.get("constants", {})
        stored.check_rebuilt(model, self.input, random_state, self.path)
        return model, random_state

    def _call_once(self, model: nn.Layer) -> None:
        if self.signature is None:
            model(self.input.example())
        else:
            self.signature.call(model, self.signature.examples())

    def _constructor(self) -> Callable[..., Any]:
        given = self._given_model
        if isinstance(given, nn.Layer):
            return lambda **_: given
        return given or constructor_of(self.config.model.type, self.document)

    @cached_property
    def source(self) -> Source:
        return source_of(self.config.data, self.document)

    @cached_property
    def objective(self) -> Objective:
        if self.config.has_own_step:
            return NoObjective()
        return build_objective(self.config, self.document, self.description.usual_loss, self.encoding)

    @cached_property
    def metrics(self) -> OwnMetrics:
        return OwnMetrics(self.config, self.document, self.encoding, self.objective)

    @cached_property
    def phases(self) -> list[PhasePlan]:
        return plan_phases(self.config, self.document, self.model)

    def as_input(self, x: Any) -> Any:
        return self.input.as_input(x)
