"""The Trainer: a run from its config to its summary."""

import copy
from collections.abc import Iterable

from dist_engine.base.messages import warn
from dist_engine.comm.job.world import world
from dist_engine.imperative import randomness
from dist_engine.imperative.core.place import device_scope
from dist_engine.nn.layer import Layer
from dist_engine.train.callbacks import Callback, checked_callbacks
from dist_engine.train.config.loading import ConfigSource, read_document
from dist_engine.train.data.encoding import LATEST_REVISION
from dist_engine.train.data.splits import Split
from dist_engine.train.run import Attempt, Summary, run_attempt
from dist_engine.train.setup import Setup
from dist_engine.train.task import evaluation
from dist_engine.train.task.settings import Settings
from dist_engine_ops.core.arrays import Array


class Trainer:
    """Trains what a config describes, on the workers that this process was started among. Every rank makes every call.

    `config` is a path, a shipped config's name or a dict; `overrides` are `key.path=value`.
    Bad input raises ValueError.
    """

    def __init__(
        self, config: ConfigSource, overrides: Iterable[str] = (), *, callbacks: Iterable[Callback] = ()
    ) -> None:
        self._callbacks = checked_callbacks(callbacks)
        self._settings = world().agreeing(lambda: Settings.check(read_document(config, overrides)))
        self._setup = Setup(copy.deepcopy(self._settings), world(), self._callbacks)
        self._task = self._setup.task
        self._fitted = False

    @property
    def model(self) -> Layer:
        return self._task.model

    def evaluate(self) -> dict[str, float]:
        """The loss, count and metric of the present weights on the validation data."""
        with randomness.sample_scope(), device_scope(self._task.place):
            return evaluation.evaluate(self._task, self._validation_data(), self._setup.group)

    def predict(self) -> Array:
        """The model's outputs for the validation data, each once and in order."""
        with randomness.sample_scope(), device_scope(self._task.place):
            return evaluation.predict(self._task, self._validation_data(), self._setup.group)

    def _validation_data(self) -> Split:
        if self._task.data.valid is None:
            raise ValueError("this run has no validation data; set data.valid or data.valid_fraction")
        return self._task.data.valid

    def fit(self, *, overwrite: bool = False, stop_after: int | None = None, profile: bool = False) -> Summary:
        """Train, or resume, in the config's `output`. Returns what summary.json holds."""
        if self._fitted:
            raise RuntimeError("a Trainer fits once; make a new one to continue the run")
        if any(parameter.place != self._task.place for parameter in self.model.parameters()):
            raise ValueError(f"the model has left {self._task.place}; choose the device with train.device")
        if overwrite and self._task.data.encoding.revision != LATEST_REVISION:
            self._encode_afresh()
        self._fitted = True
        return run_attempt(self._setup, Attempt(overwrite, stop_after, profile))

    def _encode_afresh(self) -> None:
        """The data was encoded for continuing an older run. The caller may hold the model, so it stays if it fits."""
        earlier = self._task
        self._setup = Setup(self._settings, self._setup.group, self._callbacks, overwrite=True)
        self._task = self._setup.task
        if self._task.description.arguments == earlier.description.arguments:
            self._task.model = earlier.model
        elif self._setup.group.rank == 0:
            warn("the data has other sizes than in the run that is replaced, so trainer.model is a new model")
