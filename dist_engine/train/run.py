"""One attempt at a run, from restoring its checkpoint to writing its summary."""

import copy
import math
import os
import time
import traceback
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

from dist_engine.base import progress
from dist_engine.base.errors import InputError, RunError
from dist_engine.base.limits import LimitError, within_memory
from dist_engine.base.messages import listed, log, warn
from dist_engine.base.progress import Phase
from dist_engine.base.reading import exists
from dist_engine.base.stop_signals import signals_caught, stop_reason
from dist_engine.base.streams import output_protected
from dist_engine.base.urls import Url
from dist_engine.comm.job.watchdog import watched
from dist_engine.distributed.replicas import average_buffers
from dist_engine.train.config.loading import as_yaml
from dist_engine.train.loop import Loop
from dist_engine.train.report.profiler import Profiler
from dist_engine.train.report.progress import describe_scores
from dist_engine.train.report.reporter import Reporter
from dist_engine.train.setup import Setup
from dist_engine.train.step.batches import Batches
from dist_engine.train.step.step import Step
from dist_engine.train.store.claim import CHOICES, claim, record_data_change
from dist_engine.train.store.description import DESCRIPTION
from dist_engine.train.store.lease import Writer
from dist_engine.train.store.marker import BatchJob, Intent
from dist_engine.train.store.mirrored_run import directory_to_write
from dist_engine.train.store.own_files import warn_of_edits
from dist_engine.train.store.run_directory import FINAL
from dist_engine.train.store.scans import write_scans
from dist_engine.train.store.stored_model import StoredModel, read_extras
from dist_engine.train.task.idle_settings import idle_settings

Summary = dict[str, Any]


@dataclass
class Attempt:
    """What a launcher tells the trainer. It stays the same through restarts, but for their count."""

    overwrite: bool = False
    stop_after: int | None = None
    profile: bool = False
    restarts: int = 0
    started: float = field(default_factory=time.time)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    accept_changed_data: bool = False
    job: BatchJob | None = field(default_factory=BatchJob.current)  # Read here, as Ray's workers are in another.
    copies: str = ""  # The folder into which the launcher has copied the inputs that this node does not see.

    def intent(self) -> Intent:
        return Intent(self.token if self.overwrite else None, self.job, self.accept_changed_data)

    def writer(self) -> Writer:
        return Writer(self.token, self.restarts)


def run_attempt(setup: Setup, attempt: Attempt) -> Summary:
    """Take the run's directory and the model, train, and give both back however it ends."""
    task, group = setup.task, setup.group
    pid = os.getpid()
    with signals_caught(), output_protected(), watched(group.monitor, Phase.BETWEEN_STEPS), ExitStack() as held:
        writer = group.on_first_rank(attempt.writer)  # Under an outside launcher each rank has made its own attempt.
        directory = held.enter_context(closing(directory_to_write(task.config.output, writer)))
        reporter = held.enter_context(closing(Reporter(task, group, directory)))
        changed = group.on_first_rank(
            lambda: claim(directory, task.config, task.document, setup.loaded, attempt.intent())
        )
        directory.open_log(group.rank)
        held.enter_context(closing(task.data))
        batches = Batches(task, group.rank, group.size)
        with within_memory(task.document.error(("model",), "training it")):
            step = held.enter_context(closing(Step(task, group, batches.total)))
        callbacks = list(setup.callbacks)
        if attempt.profile:
            callbacks.append(held.enter_context(closing(Profiler(attempt.stop_after))))
        training = Training(Loop(step, batches, directory, reporter, callbacks), attempt)
        try:
            return training.complete(setup, changed)
        except BaseException as error:
            if os.getpid() != pid:  # A child that the user's code has forked is leaving. The run is not its to end.
                held.pop_all()
            elif isinstance(error, Exception):
                training.record_failure(error)
            raise


class Training:
    """What comes before and after the loop."""

    def __init__(self, loop: Loop, attempt: Attempt) -> None:
        self.loop = loop
        self.attempt = attempt
        self.group = loop.group
        self.directory = loop.directory
        self.history = loop.history
        self.say = loop.reporter.progress.say
        self.resumed_from = 0
        self.early_stop: str | None = None
        self.weights_step: int | None = None

    def summary(self, status: str) -> Summary:
        return {
            "status": status,
            "steps": self.history.step,
            "workers": self.group.size,
            "backend": self.group.backend_name,
            "restarts": self.attempt.restarts,
            "resumed_from": self.resumed_from or None,
            "skipped_steps": self.history.skipped_steps,
            "valid": self.history.valid,
            "best": self.history.best_evaluation(),
            "baseline": self.loop.reporter.baseline,
            "early_stop": self.early_stop,
            "weights_step": self.weights_step,
        }

    def record_failure(self, error: Exception) -> None:
        log.error("%s", traceback.format_exc())
        if not isinstance(error, InputError):
            self.directory.mark_failed({**self.summary("failed"), "error": f"{type(error).__name__}: {error}"})

    def complete(self, setup: Setup, data_has_changed: bool) -> Summary:
        loop = self.loop
        limit = self.loop.config.train.time_limit
        earlier = self.group.on_first_rank(lambda: self.directory.read_json("summary.json"))
        try:
            self.resumed_from = loop.restore()
        except ValueError as error:
            raise InputError(f"cannot resume {self.directory.path}: {error}") from None
        if not self.resumed_from and loop.task.lacks_start and earlier.get("status") != "finished":
            raise loop.task.document.error(("start_from",), f"there is no file or folder {loop.config.start_from}")
        if data_has_changed:
            self._accept_changed_data()
        if earlier.get("status") == "finished" and self._stays_finished(earlier):
            return self._leave_finished(earlier)
        self._begin(setup)
        seconds_left = math.inf if limit is None else self.attempt.started + limit.total_seconds() - time.time()
        try:
            finished = loop.run(self.attempt.stop_after, time.monotonic() + seconds_left)
        except MemoryError as error:
            if self.history.step > self.resumed_from:
                raise
            advice = "Lower train.micro_batch_size, or the size of the model or its inputs."
            raise LimitError(f"step {self.history.step + 1} does not fit into memory ({error}). {advice}") from None
        loop.save_checkpoint()
        if (cause := loop.checkpointer.failure()) and not finished:
            store = f" to {self.directory.path}" * isinstance(self.directory.path, Url)
            raise RunError(
                f"stopped at step {self.history.step}, but its checkpoint could not be written{store}: {cause}"
            )
        return self._finish() if finished else self._stop()

    def _write(self, action: Callable[[], object]) -> None:
        """On rank 0. If the disk or the store refuses, every rank fails with the cause."""

        def attempt() -> str | None:
            try:
                action()
                self.directory.flush()
            except OSError as error:
                return error.strerror or str(error)
            return None

        if cause := self.group.on_first_rank(attempt):
            raise RunError(f"cannot write to {self.directory.path}: {cause}. The same command resumes the run.")

    def _accept_changed_data(self) -> None:
        self._write(lambda: record_data_change(self.directory, self.resumed_from))
        self.say(f"the data has changed; the run goes on with it from step {self.resumed_from}, encoded as before")
        if self.group.rank == 0 and "valid" in self.directory.marker.data_changes[-1].splits:
            is_held_out = self.loop.config.data.arguments.get("valid_fraction")
            leak = ". It is held out anew, so it may hold samples that have been trained on" * bool(is_held_out)
            warn(f"the validation data has changed, so the best score and early stopping start afresh{leak}")

    def _stays_finished(self, earlier: Summary) -> bool:
        final = self.directory.path / FINAL
        if not self.group.on_first_rank(lambda: exists(final)):
            return False
        if not self.resumed_from:  # People delete checkpoints to save space. Training afresh would replace the result.
            if earlier["steps"] < self.loop.batches.total and not earlier.get("early_stop"):
                raise InputError(f"{self.directory.path} has finished, and has no checkpoint to go on from. {CHOICES}")
            self.loop.task.load(self.group.on_first_rank(lambda: StoredModel.read(final)))
            return True
        step, watch = self.history.step, self.history.watch
        same_weights = earlier.get("weights_step", step) == (watch.best.step if watch.weights else step)
        return earlier["steps"] == step and same_weights and self.loop.stopping.reached

    def _leave_finished(self, earlier: Summary) -> Summary:
        self._use_final_weights()
        self.group.on_first_rank(lambda: self._warn_of_late_changes(earlier))
        reason = self.loop.stopping.early.verdict()
        self.say(
            f"{self.directory.path} has already finished, at step {earlier['steps']}. {describe(earlier['valid'])}"
        )
        way_on = f"As {reason}, loosen early_stopping" if reason else "Ask for more epochs or steps"
        self.say(f"{way_on} to continue it, or pass --overwrite to start again.")
        return earlier

    def _warn_of_late_changes(self, earlier: Summary) -> None:
        """A finished run's scores are given as they were stored."""
        task, path = self.loop.task, self.directory.path
        stored = StoredModel({}, read_extras(path / FINAL))
        stored.check_rebuilt(task.model, task.description.input, task.random_state, path)
        if earlier["valid"] and (added := [name for name in task.metrics.functions if name not in earlier["valid"]]):
            warn(f"the run finished before {listed(added)} was among its metrics, so its summary has no such score")

    def _begin(self, setup: Setup) -> None:
        loop = self.loop
        history = self.history
        config = self.loop.config
        group = self.group
        own = {"rank": group.rank, "host": group.monitor.hosts[group.rank], "pid": os.getpid()}
        everyone = group.all_gather_object(own)
        reported_step = history.step if history.reported else history.step - 1
        if self.resumed_from:
            group.on_first_rank(lambda: warn_of_edits(config, self.directory.read_json(DESCRIPTION).get("code", {})))
        text = as_yaml(config)
        if self.attempt.copies and isinstance(config.output, Url):  # The run outlasts this node and its copies.
            text = text.replace(self.attempt.copies, "")
        self._write(lambda: self.directory.begin(text, everyone, reported_step))
        self._write(lambda: loop.task.description.write(self.directory.folder))
        self._write(lambda: write_scans(self.directory.folder, setup.scanner.scans))
        loop.reporter.begin()
        size = sum(parameter.size for parameter in loop.task.model.parameters())
        losses = [each.short for each in (config.loss, *(plan.step for plan in loop.task.phases)) if each]
        place = ", computing on the GPU" if loop.task.place.is_gpu_place() else ""
        for line in (setup.workers_description + place, *loop.task.data.notes):
            self.say(line)
        self.say(
            f"{type(loop.task.model).__name__} with {size:,} parameters, {len(loop.task.data.train):,} samples, "
            f"{' then '.join(losses)}, {loop.batches.total:,} steps of {config.train.batch_size} "
            f"-> {self.directory.path}"
        )
        for warning in (*loop.task.warnings, *idle_settings(loop.task, loop.batches.total)) if group.rank == 0 else ():
            warn(warning)
        if self.resumed_from:
            self.say(f"resuming from step {self.resumed_from}")
        if self.resumed_from and history.total_steps != loop.batches.total:
            self.say(f"the run was to end at step {history.total_steps}; the schedule now aims at {loop.batches.total}")

    def _use_final_weights(self) -> int:
        """The best if early stopping has kept any, or else the average, if there is one. Returns their step."""
        if not (watch := self.history.watch).weights:
            self.loop.step.average.apply()
            return self.history.step
        self.loop.task.load(StoredModel(watch.weights, {"attributes": watch.attributes}))
        return watch.best.step

    def _finish(self) -> Summary:
        loop, history = self.loop, self.history
        self.early_stop = loop.stopping.early_reason
        self.weights_step = self._use_final_weights()
        if loop.task.data.valid is not None and loop.reporter.evaluated_step != self.weights_step:
            history.valid = loop.reporter.evaluate(self.weights_step)
        average_buffers(loop.task.model, self.group)
        self._write(lambda: self.directory.keep_final(loop.task.model.state_dict(), loop.task.extras()))
        if self.early_stop:
            self.say(f"ending early at step {history.step}: {self.early_stop}")
        if self.weights_step != history.step:
            self.say(f"keeping the best weights, of step {self.weights_step}")
        seconds = time.time() - self.attempt.started
        return self._end("finished", f"finished {history.step:,} steps in {seconds:.1f} s  {describe(history.valid)}")

    def _stop(self) -> Summary:
        reason = next(filter(None, self.group.all_gather_object(stop_reason())), "--stop-after")
        step = self.history.step
        progress.status().has_stopped_a_run = True
        return self._end("stopped", f"stopped by {reason} at step {step}. Run it again to resume from this checkpoint.")

    def _end(self, status: str, last_line: str) -> Summary:
        self.loop.reporter.write(self.summary(status))
        self._write(lambda: self.directory.end(self.summary(status)))
        self.say(last_line)
        for callback in self.loop.callbacks:
            callback.on_end(self.loop.state, copy.deepcopy(self.summary(status)))
        return self.summary(status)


def describe(valid: dict[str, float] | None) -> str:
    """A score that was not finite is null in summary.json."""
    scores = {name: math.nan if value is None else value for name, value in (valid or {}).items()}
    return f"valid {describe_scores(scores)}" if scores else ""
