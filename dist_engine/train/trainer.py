"""The Trainer: a run from its config to its summary."""

import math
import os
import time
import traceback
import uuid
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dist_engine.comm import cores
from dist_engine.comm.errors import InputError, RunError
from dist_engine.comm.monitor import log
from dist_engine.comm.world import world
from dist_engine.distributed.environment import prepare
from dist_engine.imperative import randomness
from dist_engine.nn.layer import Layer
from dist_engine.train import evaluation
from dist_engine.train.config.loading import Settings, Source, read_document
from dist_engine.train.data.splits import Split
from dist_engine.train.fine_tuning import download_on_each_host
from dist_engine.train.loop import Loop
from dist_engine.train.progress import Progress, describe_scores
from dist_engine.train.run_directory import RunDirectory
from dist_engine.train.stop_signals import signals_caught, stop_reason
from dist_engine.train.task import Task, load_data
from dist_engine_ops.arrays import Array

Summary = dict[str, Any]


@dataclass
class Attempt:
    """What a launcher tells the trainer. It stays the same through restarts, but for their count."""

    overwrite: bool = False
    stop_after: int | None = None
    restarts: int = 0
    started: float = field(default_factory=time.time)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


class Trainer:
    """Trains what a config describes, on the workers that this process was started among. Every rank makes every call.

    `config` is a path, a shipped config's name or a dict; `overrides` are `key.path=value`.
    Bad input raises ValueError.
    """

    def __init__(self, config: Source | Settings, overrides: Iterable[str] = ()) -> None:
        self._group = group = world()
        self._settings = settings = (
            config
            if isinstance(config, Settings)
            else group.agreeing(lambda: Settings.check(read_document(config, overrides)))
        )
        group.monitor.timeout = settings.config.distributed.timeout
        self._workers = prepare(group, self._wanted_threads())
        downloaded = download_on_each_host(settings, group)
        data = group.agreeing(lambda: load_data(settings, group))
        self._fingerprint, *others = group.all_gather_object(data.fingerprint())
        if odd := [rank for rank, fingerprint in enumerate(others, 1) if fingerprint != self._fingerprint]:
            raise settings.document.error(("data",), f"{group.monitor.name(odd[0])} has loaded other data than rank 0")
        self._task = group.agreeing(lambda: Task(settings, data, downloaded))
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

    def fit(self, *, overwrite: bool = False, stop_after: int | None = None) -> Summary:
        """Train, or resume, in the config's `output`. Returns what summary.json holds."""
        return self._fit(Attempt(overwrite, stop_after))

    def _fit(self, attempt: Attempt) -> Summary:
        if self._fitted:
            raise RuntimeError("a Trainer fits once; make a new one to continue the run")
        self._fitted, group, directory = True, self._group, RunDirectory(self._settings.config.output)
        overwrite = attempt.token if attempt.overwrite else None
        with signals_caught(), closing(directory), closing(Progress(group.rank == 0)) as progress:
            group.on_first_rank(lambda: directory.claim(self._settings, self._fingerprint, overwrite))
            directory.open_log(group.rank)
            run = Run(Loop(self._task, group, directory, progress), attempt)
            try:
                return run.complete(self._workers)
            except Exception as error:
                log.error("%s", traceback.format_exc())
                if not isinstance(error, InputError):
                    directory.mark_failed({**run.summary("failed"), "error": f"{type(error).__name__}: {error}"})
                raise
            finally:
                randomness.set_samples(None)


class Run:
    """One attempt at a run, from restoring its checkpoint to writing its summary."""

    def __init__(self, loop: Loop, attempt: Attempt) -> None:
        self.loop, self.attempt, self.group, self.directory = loop, attempt, loop.group, loop.directory
        self.history, self.say, self.resumed_from = loop.history, loop.progress.say, 0

    def summary(self, status: str) -> Summary:
        return {
            "status": status,
            "steps": self.history.step,
            "workers": self.group.size,
            "backend": "ray" if self.group.backend.startswith("Ray") else "mpi",
            "restarts": self.attempt.restarts,
            "resumed_from": self.resumed_from or None,
            "skipped_steps": self.history.skipped_steps,
            "valid": self.history.valid,
            "best": self.history.best,
        }

    def complete(self, workers: str) -> Summary:
        loop, total, limit = self.loop, self.loop.batches.total, self.loop.config.train.time_limit
        earlier = self.group.on_first_rank(lambda: self.directory.read_json("summary.json"))
        self._restore()
        if earlier.get("status") == "finished" and earlier.get("steps") == self.history.step >= total:
            self.say(f"{self.directory.path} has already finished, at step {self.history.step}. {self._result()}")
            self.say("Ask for more epochs or steps to continue it, or pass --overwrite to start again.")
            return earlier
        self._begin(workers)
        seconds_left = math.inf if limit is None else self.attempt.started + limit.total_seconds() - time.time()
        finished = loop.run(self.attempt.stop_after, time.monotonic() + seconds_left)
        loop.save_checkpoint()
        if not loop.checkpoints.wait() and not finished:
            raise RunError(f"stopped at step {self.history.step}, but its checkpoint could not be written")
        return self._finish() if finished else self._stop()

    def _restore(self) -> None:
        try:
            self.resumed_from = self.loop.checkpoints.restore()
        except ValueError as error:
            raise InputError(f"cannot resume {self.directory.path}: {error}") from None
        if self.history.step >= self.loop.batches.total and self.history.valid is None:
            self.history.reported = False  # A run cut short to this step ends with its evaluation all the same.

    def _begin(self, workers: str) -> None:
        loop, history, config, group = self.loop, self.history, self.loop.config, self.group
        own = {"rank": group.rank, "host": group.monitor.hosts[group.rank], "pid": os.getpid()}
        everyone = group.all_gather_object(own)
        group.on_first_rank(lambda: self.directory.begin(config, everyone, history.step - (not history.reported)))
        group.on_first_rank(lambda: loop.task.description.write(self.directory.path))
        size = sum(parameter.size for parameter in loop.task.model.parameters())
        for line in (workers, *loop.task.data.notes):
            self.say(line)
        self.say(
            f"{type(loop.task.model).__name__} with {size:,} parameters, {len(loop.task.data.train):,} samples, "
            f"{Path(config.loss or '').name}, {loop.batches.total:,} steps of {config.train.batch_size} "
            f"-> {self.directory.path}"
        )
        if self.resumed_from:
            self.say(f"resuming from step {self.resumed_from}")
        if self.resumed_from and history.total_steps != loop.batches.total:
            self.say(f"the run was to end at step {history.total_steps}; the schedule now aims at {loop.batches.total}")

    def _result(self) -> str:
        return "" if self.history.valid is None else f"valid {describe_scores(self.history.valid)}"

    def _finish(self) -> Summary:
        self.loop.save_weights("model.safetensors")
        self.group.on_first_rank(lambda: self.directory.end(self.summary("finished")))
        self.say(
            f"finished {self.history.step:,} steps in {time.time() - self.attempt.started:.1f} s  {self._result()}"
        )
        return self.summary("finished")

    def _stop(self) -> Summary:
        reason = next(filter(None, self.group.all_gather_object(stop_reason())), "--stop-after")
        self.group.on_first_rank(lambda: self.directory.end(self.summary("stopped")))
        self.say(f"stopped by {reason} at step {self.history.step}. Run it again to resume from this checkpoint.")
        return self.summary("stopped")
