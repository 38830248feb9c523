"""Collects what a run shows of itself, and writes it. Every rank makes every call."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from dist_engine.base.files import write_atomically
from dist_engine.base.messages import warn
from dist_engine.comm.communicator import Communicator
from dist_engine.train.callbacks import RunState
from dist_engine.train.report.clock import Clock
from dist_engine.train.report.findings import Findings, FindingsCollector
from dist_engine.train.report.layers import LayerSummary
from dist_engine.train.report.page import Contents, page
from dist_engine.train.report.progress import Progress, describe_scores
from dist_engine.train.report.tensorboard import EventFile
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.task.evaluation import Scores, evaluate
from dist_engine.train.task.task import Task


class Reporter:
    def __init__(self, task: Task, group: Communicator, directory: RunDirectory) -> None:
        self.task, self.group, self.directory = task, group, directory
        self.progress = Progress(shown=group.rank == 0)
        self.clock = Clock(group.monitor)
        self.layers = LayerSummary(task.model, self.progress.say)
        self.evaluated_step: int | None = None  # Of the latest whole evaluation since the job began.
        self._findings = Findings()
        self._events: EventFile | None = None
        self._logged_at = self._announced_at = time.monotonic()
        self._samples = 0  # Since `_logged_at`.

    def begin(self) -> None:
        if self.group.rank == 0 and self.task.config.report.tensorboard:
            self._events = EventFile(self.directory.path / "tensorboard", self.directory.metrics)

    def count_step(self, state: RunState, samples: int) -> None:
        self._samples += samples
        if state.loss is not None:
            self.progress.advance(state.step, state.total_steps, samples, state.loss)

    def samples_per_second(self) -> float:
        """Since the last line of metrics."""
        return round(self._samples / (time.monotonic() - self._logged_at), 1)

    def evaluate(self, step: int, stop: Callable[[], bool] | None = None) -> Scores:
        task = self.task
        assert task.data.valid is not None
        collector = FindingsCollector(task, task.data.valid)
        scores = evaluate(task, task.data.valid, self.group, stop, collector.add if task.config.report.html else None)
        self.evaluated_step = step
        self._findings = collector.findings
        return scores

    def announce(self, state: RunState, scores: Scores) -> None:
        if time.monotonic() - self._announced_at > 1:  # Tiny epochs would flood the screen.
            self.progress.say(f"epoch {state.epoch}  step {state.step}  valid {describe_scores(scores)}")
            self._announced_at = time.monotonic()

    def log(self, record: Mapping[str, Any]) -> None:
        if self.group.rank == 0:
            self.directory.add_metrics(record)
        if self._events is not None:
            self._events.add(record)
        self._logged_at = time.monotonic()
        self._samples = 0

    def write(self, summary: Mapping[str, Any]) -> None:
        self._close_events()
        if not self.task.config.report.html:
            return
        times, findings = zip(*self.group.all_gather_object((self.clock.seconds(), self._findings)), strict=True)
        if self.group.rank > 0:
            return
        path = self.directory.path / "report.html"
        task = self.task
        try:
            found = Findings.merged(list(findings))
            rows = self.layers.rows()
            contents = Contents(task, summary, self.directory.metrics, list(times), found, self.evaluated_step, rows)
            write_atomically(path, page(contents).encode(errors="backslashreplace"))
        except Exception as error:  # The run's results are worth more than their picture.
            warn(f"could not write {path}: {error}")

    def close(self) -> None:
        self._close_events()
        self.progress.close()

    def _close_events(self) -> None:
        if self._events is not None:
            self._events.close()
