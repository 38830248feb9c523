"""The Trainer: a run from its config to its summary."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path

from dist_engine.base.errors import InputError
from dist_engine.base.messages import warn
from dist_engine.base.reading import ReadError, exists
from dist_engine.comm.job.world import world
from dist_engine.imperative.core.place import device_scope
from dist_engine.nn.layer import Layer
from dist_engine.train.callbacks import Callback, checked_callbacks
from dist_engine.train.config.loading import ConfigSource, read_document
from dist_engine.train.data.encoding import LATEST_REVISION
from dist_engine.train.data.splits import Split
from dist_engine.train.run import Attempt, Summary, run_attempt
from dist_engine.train.setup import Setup
from dist_engine.train.store.marker import MARKER
from dist_engine.train.store.run_directory import FINAL
from dist_engine.train.store.stored_model import StoredModel, model_of_run
from dist_engine.train.task import evaluation
from dist_engine.train.task.settings import Settings
from dist_engine_ops.core.arrays import Array


def weights_if_any(run: Path) -> StoredModel | None:
    try:
        return model_of_run(run)
    except ReadError:
        raise
    except InputError:  # It has none yet, or damaged ones, and can still be resumed or replaced.
        return None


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
        self._opened = self._open_run(Path(config).expanduser()) if isinstance(config, str | os.PathLike) else None

    def _open_run(self, config: Path) -> Path | None:
        """A run's own config.yaml stands for that run, with its weights. Returns the run's folder."""
        group = self._setup.group
        run = config.parent.resolve()
        moved_on = self._settings.document.origin(("output",)).is_from_python()
        if moved_on or not group.on_first_rank(lambda: config.name == "config.yaml" and exists(run / MARKER)):
            return None
        if (stored := group.on_first_rank(lambda: weights_if_any(run))) is None:
            return None
        try:
            self._task.load(stored)
        except ValueError:  # An override has made another model.
            return None
        with device_scope(self._task.place):
            stored.check_rebuilt(self.model, self._task.description.input, self._task.random_state, run)
        return run

    @property
    def model(self) -> Layer:
        return self._task.model

    def evaluate(self) -> dict[str, float]:
        """The loss, count and metric of the present weights on the validation data."""
        with device_scope(self._task.place):
            return evaluation.evaluate(self._task, self._validation_data(), self._setup.group)

    def predict(self) -> Array:
        """The model's outputs for the validation data, each once and in order."""
        with device_scope(self._task.place):
            return evaluation.predict(self._task, self._validation_data(), self._setup.group)

    def _validation_data(self) -> Split:
        if self._task.data.valid is None:
            raise ValueError("this run has no validation data; set data.valid or data.valid_fraction")
        output = self._task.config.output
        if not (self._fitted or self._opened) and self._setup.group.rank == 0 and (output / FINAL).exists():
            warn(f"this Trainer has not loaded the weights in {output}. For those, call fit() first.")
        return self._task.data.valid

    def fit(
        self,
        *,
        overwrite: bool = False,
        stop_after: int | None = None,
        profile: bool = False,
        accept_changed_data: bool = False,
    ) -> Summary:
        """Train, or resume, in the config's `output`. Returns what summary.json holds."""
        if self._fitted:
            raise RuntimeError("a Trainer fits once; make a new one to continue the run")
        if any(parameter.place != self._task.place for parameter in self.model.parameters()):
            raise ValueError(f"the model has left {self._task.place}; choose the device with train.device")
        self._require_workers()
        attempt = Attempt(overwrite, stop_after, profile, accept_changed_data=accept_changed_data)
        loaded = self._setup.loaded
        is_encoded_for_earlier_run = loaded.revision != LATEST_REVISION or loaded.keeps_encoding
        if self._opened and (overwrite or self._opened != self._task.config.output.resolve()):
            self._set_up_afresh(attempt)  # A new run does not start from the old one's weights.
        elif (overwrite and is_encoded_for_earlier_run) or (accept_changed_data and self._setup.data_has_changed):
            self._encode_afresh(attempt)
        self._fitted = True
        return run_attempt(self._setup, attempt)

    def _require_workers(self) -> None:
        """A file may be meant for the command line too, so its keys only warn."""
        options = self._task.config.distributed
        asked = {"workers": options.workers > 1, "backend": options.backend != "mpi", "address": options.address}
        key = next((("distributed", key) for key, is_asked in asked.items() if is_asked), None)
        if key is None or self._setup.group.size > 1 or self._setup.group.backend_name != "mpi":
            return
        document = self._settings.document
        cause = "de.Trainer starts no workers, and this process is alone. Start it with `dist-engine run --workers N`."
        if document.origin(key).is_from_python():
            raise document.error(key, cause)
        warn(str(document.error(key, f"it has no effect. {cause}")))

    def _set_up_afresh(self, attempt: Attempt) -> None:
        self._setup = Setup(copy.deepcopy(self._settings), self._setup.group, self._callbacks, attempt.intent())
        self._task = self._setup.task

    def _encode_afresh(self, attempt: Attempt) -> None:
        """The attempt needs another encoding of the data. The caller may hold the model, so it stays if it fits."""
        earlier = self._task
        self._set_up_afresh(attempt)
        if self._task.description.arguments == earlier.description.arguments:
            self._task.adopt(earlier)
        elif self._setup.group.rank == 0:
            warn("the data has other sizes than in the earlier run, so trainer.model is a new model")
