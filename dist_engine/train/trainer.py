"""The Trainer: a run from its config to its summary."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.messages import note, warn
from dist_engine.base.reading import ReadError, exists
from dist_engine.base.urls import location, resolved
from dist_engine.comm.job.world import world
from dist_engine.distributed.launcher import is_worker
from dist_engine.imperative.core.place import device_scope
from dist_engine.nn.layer import Layer
from dist_engine.train.callbacks import Callback, checked_callbacks
from dist_engine.train.config.document import dotted
from dist_engine.train.config.loading import ConfigSource, read_document
from dist_engine.train.data.encoding import LATEST_REVISION
from dist_engine.train.data.ray_data.shard_sets import RayDatasets
from dist_engine.train.data.splits import Split
from dist_engine.train.run import Attempt, Summary, run_attempt
from dist_engine.train.setup import Setup
from dist_engine.train.store.claim import check_claim
from dist_engine.train.store.marker import MARKER
from dist_engine.train.store.run_directory import FINAL, RunDirectory
from dist_engine.train.store.stored_model import StoredModel, model_of_run
from dist_engine.train.supervised import (
    EvaluationListener,
    GlobalRandomState,
    OnEvaluation,
    SentObjects,
    fit_on_new_workers,
)
from dist_engine.train.task import evaluation
from dist_engine.train.task.settings import Settings


def weights_if_any(run: Path) -> StoredModel | None:
    try:
        return model_of_run(run)
    except ReadError:
        raise
    except InputError:  # It has none yet, or damaged ones, and can still be resumed or replaced.
        return None


class Trainer:
    """Trains what a config describes. If this process is one of a job's workers, every rank makes every call.

    `config` is a path, a shipped config's name, or a dict that may hold live objects; `overrides` are `key.path=value`.
    Bad input raises ValueError.
    """

    def __init__(
        self, config: ConfigSource, overrides: Iterable[str] = (), *, callbacks: Iterable[Callback] = ()
    ) -> None:
        self._callbacks = checked_callbacks(callbacks)
        self._overrides = list(overrides)
        self._ray_data = world().agreeing(lambda: RayDatasets.of(config))
        self._settings = self._checked(self._ray_data.config_with(None) if self._ray_data else config)
        self._reuses_shards = False
        self._prepare_shards(afresh=False)
        self._random_state = GlobalRandomState.now()
        self._setup = Setup(copy.deepcopy(self._settings), world(), self._callbacks)
        self._task = self._setup.task
        self._fitted = False
        self._is_on_workers = False
        self._opened = (
            self._open_run(Path(location(config)).expanduser()) if isinstance(config, str | os.PathLike) else None
        )

    def _checked(self, config: ConfigSource) -> Settings:
        return world().agreeing(lambda: Settings.check(read_document(config, self._overrides)))

    def _prepare_shards(self, afresh: bool) -> None:
        """Put shards in the place of the config's Ray Datasets."""
        if (datasets := self._ray_data) is not None:
            folders, self._reuses_shards = world().on_first_rank(
                lambda: datasets.prepare(self._settings.config, afresh)
            )
            self._settings = self._checked(datasets.config_with(folders))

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
        self._require_weights()
        return self._task.model

    def _require_weights(self) -> None:
        if self._is_on_workers:
            raise RuntimeError("the workers have the weights until fit returns. To use them sooner, write a callback.")

    def evaluate(self) -> dict[str, float]:
        """The loss, count and metric of the present weights on the validation data."""
        with device_scope(self._task.place):
            return evaluation.evaluate(self._task, self._validation_data(), self._setup.group)

    def predict(self) -> Any:
        """The model's outputs for the validation data, in order: an array, or arrays in the outputs' own nesting."""
        data = self._validation_data()
        self._task.update_constants()
        with device_scope(self._task.place):
            return evaluation.predict(self._task, data, self._setup.group)

    def _validation_data(self) -> Split:
        self._require_weights()
        if self._task.data.valid is None:
            raise ValueError("this run has no validation data; set data.valid or data.valid_fraction")
        output = self._task.config.output
        if not (self._fitted or self._opened) and self._setup.group.rank == 0 and exists(output / FINAL):
            warn(f"this Trainer has not loaded the weights in {output}. For those, call fit() first.")
        return self._task.data.valid

    def fit(
        self,
        *,
        overwrite: bool = False,
        stop_after: int | None = None,
        profile: bool = False,
        accept_changed_data: bool = False,
        on_evaluation: OnEvaluation | None = None,
    ) -> Summary:
        """Train, or resume, in the config's `output`. Returns what summary.json holds.

        A process that is alone starts and supervises the workers that `distributed` asks for.
        on_evaluation: is called in this process with a dict of each evaluation's `step`, `epoch` and scores.
        """
        if self._fitted:
            raise RuntimeError("a Trainer fits once; make a new one to continue or replace the run")
        if any(parameter.place != self._task.place for parameter in self.model.parameters()):
            raise ValueError(f"the model has left {self._task.place}; choose the device with train.device")
        if on_evaluation is not None and not callable(on_evaluation):
            raise TypeError(f"on_evaluation must be a function, not {on_evaluation!r}")
        if on_evaluation is not None and self._task.data.valid is None:
            raise ValueError("on_evaluation needs validation data; set data.valid or data.valid_fraction")
        attempt = Attempt(overwrite, stop_after, profile, accept_changed_data=accept_changed_data)
        loaded = self._setup.loaded
        is_encoded_for_earlier_run = loaded.revision != LATEST_REVISION or loaded.keeps_encoding
        is_encoded_for_earlier_run |= self._setup.scanner.has_reused
        if self._opened and (overwrite or self._opened != resolved(self._task.config.output)):
            self._set_up_afresh(attempt)  # A new run does not start from the old one's weights.
        elif self._reuses_shards and (overwrite or accept_changed_data):
            self._prepare_shards(afresh=True)
            self._encode_afresh(attempt)
        elif (overwrite and is_encoded_for_earlier_run) or (accept_changed_data and self._setup.data_has_changed):
            self._encode_afresh(attempt)
        task, group = self._task, self._setup.group
        group.on_first_rank(lambda: check_claim(task.config, task.document, self._setup.loaded, attempt.intent()))
        if self._settings.document.live and not overwrite and group.rank == 0:
            self._note_earlier_run()
        summary = (self._fit_on_workers if self._starts_workers() else self._fit_here)(attempt, on_evaluation)
        if self._ray_data is not None and group.rank == 0:
            self._ray_data.remove_others(self._settings.config)
        return summary

    def _fit_here(self, attempt: Attempt, on_evaluation: OnEvaluation | None) -> Summary:
        self._fitted = True
        if on_evaluation is not None:
            self._setup.callbacks.append(EvaluationListener(on_evaluation))
        return run_attempt(self._setup, attempt)

    def _fit_on_workers(self, attempt: Attempt, on_evaluation: OnEvaluation | None) -> Summary:
        """A failure changes nothing in this process, so `fit` may be called again."""
        sent = SentObjects.of(self._task, self._callbacks, self._random_state, self._setup.scanner.scans)
        self._is_on_workers = True
        try:
            summary = fit_on_new_workers(self._settings, self._task, sent, attempt, on_evaluation)
        finally:
            self._is_on_workers = False
        self._fitted = True
        return summary

    def _note_earlier_run(self) -> None:
        """A cell that is run again makes new objects. No config shows whether they have been edited."""
        output = self._task.config.output
        if not (exists(output / FINAL) or RunDirectory(output).checkpoints().steps()):
            return
        keys = ", ".join(dotted(each.key) for each in self._settings.document.live.values())
        note(
            f"{output} holds a run. If it fits this config, the model gets its weights, whatever you have edited "
            f"in the live objects ({keys}). To start a new run, call fit(overwrite=True) or set another output."
        )

    def _starts_workers(self) -> bool:
        options = self._task.config.distributed
        asked = {"workers": options.workers > 1, "backend": options.backend != "mpi", "address": options.address}
        key = next((("distributed", key) for key, is_asked in asked.items() if is_asked), None)
        if key is None or self._setup.group.size > 1 or self._setup.group.backend_name != "mpi":
            return False
        if is_worker():
            warn(str(self._settings.document.error(key, "it has no effect, as this process is a job's only worker")))
        return not is_worker()

    def _set_up_afresh(self, attempt: Attempt) -> None:
        self._random_state = GlobalRandomState.now()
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
