"""The Trainer: a run from its config to its summary."""

import traceback
from collections.abc import Iterable
from contextlib import closing

from dist_engine.base.errors import InputError
from dist_engine.base.messages import log
from dist_engine.base.stop_signals import signals_caught
from dist_engine.comm.job import cores
from dist_engine.comm.job.world import world
from dist_engine.distributed.environment import prepare
from dist_engine.imperative import randomness
from dist_engine.nn.layer import Layer
from dist_engine.train.callbacks import Callback, checked_callbacks
from dist_engine.train.config.callbacks import configured_callbacks
from dist_engine.train.config.loading import Settings, Source, read_document
from dist_engine.train.data.splits import Split
from dist_engine.train.ending import check_early_stopping
from dist_engine.train.loop import Loop
from dist_engine.train.report.profiler import Profiler
from dist_engine.train.report.progress import Progress
from dist_engine.train.report.tensorboard import check_tensorboard
from dist_engine.train.run import Attempt, Run, Summary
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.task import evaluation
from dist_engine.train.task.fine_tuning import download_on_each_host
from dist_engine.train.task.task import Task, load_data
from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array

__all__ = ["Attempt", "Trainer"]


class Trainer:
    """Trains what a config describes, on the workers that this process was started among. Every rank makes every call.

    `config` is a path, a shipped config's name or a dict; `overrides` are `key.path=value`.
    Bad input raises ValueError.
    """

    def __init__(
        self, config: Source | Settings, overrides: Iterable[str] = (), *, callbacks: Iterable[Callback] = ()
    ) -> None:
        given = checked_callbacks(callbacks)
        self._group = group = world()
        self._settings = settings = (
            config
            if isinstance(config, Settings)
            else group.agreeing(lambda: Settings.check(read_document(config, overrides)))
        )
        group.on_first_rank(lambda: check_tensorboard(settings))
        group.monitor.timeout = settings.config.distributed.timeout
        self._workers = prepare(group, self._wanted_threads())
        downloaded = download_on_each_host(settings, group)
        data = group.agreeing(lambda: load_data(settings, group))
        self._fingerprint, *others = group.all_gather_object(data.fingerprint())
        if odd := [rank for rank, fingerprint in enumerate(others, 1) if fingerprint != self._fingerprint]:
            raise settings.document.error(("data",), f"{group.monitor.name(odd[0])} has loaded other data than rank 0")
        self._task = group.agreeing(lambda: Task(settings, data, downloaded))
        group.agreeing(lambda: check_early_stopping(self._task))
        self._callbacks = [*group.agreeing(lambda: configured_callbacks(settings)), *given]
        self._fitted = False

    def _wanted_threads(self) -> cores.Threads | None:
        config = self._settings.config
        if config.distributed.threads is not None:
            return cores.Threads(config.distributed.threads, "from distributed.threads")
        # BLAS divides a product by its threads, and rounds accordingly.
        return cores.Threads(1, "to be reproducible") if config.train.reproducible else cores.users_setting()

    @property
    def model(self) -> Layer:
        return self._task.model

    def evaluate(self) -> dict[str, float]:
        """The loss, count and metric of the present weights on the validation data."""
        return evaluation.evaluate(self._task, self._validation_data(), self._group)

    def predict(self) -> Array:
        """The model's outputs for the validation data, each once and in order."""
        return evaluation.predict(self._task, self._validation_data(), self._group)

    def _validation_data(self) -> Split:
        if self._task.data.valid is None:
            raise ValueError("this run has no validation data; set data.valid or data.valid_fraction")
        return self._task.data.valid

    def fit(self, *, overwrite: bool = False, stop_after: int | None = None, profile: bool = False) -> Summary:
        """Train, or resume, in the config's `output`. Returns what summary.json holds."""
        return self._fit(Attempt(overwrite, stop_after, profile))

    def _fit(self, attempt: Attempt) -> Summary:
        if self._fitted:
            raise RuntimeError("a Trainer fits once; make a new one to continue the run")
        self._fitted = True
        group = self._group
        directory = RunDirectory(self._settings.config.output)
        overwrite = attempt.token if attempt.overwrite else None
        with signals_caught(), closing(directory), closing(Progress(group.rank == 0)) as progress:
            group.on_first_rank(lambda: directory.claim(self._settings, self._fingerprint, overwrite))
            directory.open_log(group.rank)
            callbacks = [*self._callbacks, Profiler(attempt.stop_after)] if attempt.profile else self._callbacks
            run = Run(Loop(self._task, group, directory, progress, callbacks), attempt)
            try:
                return run.complete(self._workers)
            except Exception as error:
                log.error("%s", traceback.format_exc())
                if not isinstance(error, InputError):
                    directory.mark_failed({**run.summary("failed"), "error": f"{type(error).__name__}: {error}"})
                raise
            finally:
                run.loop.reporter.close()
                randomness.set_samples(None)
                if attempt.profile:
                    timeline.current = None
