"""Collects what a run shows of itself, and writes it. Every rank makes every call."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from dist_engine.base.files import write_atomically
from dist_engine.base.messages import aligned, warn
from dist_engine.comm.communicator import Communicator
from dist_engine.train.callbacks import RunState
from dist_engine.train.report.assessment import CLASS_HEADINGS, Assessment
from dist_engine.train.report.clock import Clock
from dist_engine.train.report.findings import Findings, FindingsCollector
from dist_engine.train.report.layers import SCREEN_ROWS, LayerSummary
from dist_engine.train.report.mlflow_run import TrackedRun, track_failure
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
        self.layers = LayerSummary(task.model, self.progress.say, ends_with_forward=not task.config.has_own_step)
        self.evaluated_step: int | None = None  # Of the latest whole evaluation since the job began.
        self.baseline: Scores | None = None  # Known once `write` has been called.
        self._findings = Findings()
        self._events: EventFile | None = None
        self._tracked: TrackedRun | None = None
        self._has_begun = False
        self._has_warned_of_loss = False
        self._logged_at = self._announced_at = time.monotonic()
        self._samples = 0  # Since `_logged_at`.

    def begin(self) -> None:
        self._has_begun = True
        if self.group.rank == 0 and self.task.config.report.tensorboard:
            self._events = EventFile(self.directory.folder / "tensorboard", self.directory.metrics)
        if self.group.rank == 0 and self.task.config.report.mlflow:
            try:
                self._tracked = TrackedRun(self.task.config, self.directory)
            except OSError as error:
                warn(f"could not write to {self.directory.path}: {error.strerror}; nothing goes to MLflow")
            else:
                self.progress.say(f"tracking in MLflow at {self._tracked.store}")

    def count_step(self, state: RunState, samples: int) -> None:
        self.layers.show()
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
        scores = evaluate(task, task.data.valid, self.group, stop, collector.add)
        self.evaluated_step = step
        self._findings = collector.findings
        if not math.isfinite(scores["loss"]) and not self._has_warned_of_loss and self.group.rank == 0:
            cause = "Look for NaN or infinity in the validation data" if scores["count"] else "Its count is 0"
            warn(f"at step {step}, the validation loss is not finite, so it picks no best weights. {cause}.")
            self._has_warned_of_loss = True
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
        if self._tracked is not None:
            self._tracked.add(record)
        self._logged_at = time.monotonic()
        self._samples = 0

    def write(self, summary: Mapping[str, Any]) -> None:
        self._close_events()
        times, parts = zip(*self.group.all_gather_object((self.clock.seconds(), self._findings)), strict=True)
        self.group.on_first_rank(lambda: self._conclude(summary, list(times), list(parts)))
        self.baseline = self.group.on_first_rank(lambda: self.baseline)
        if self._tracked is not None and summary["status"] == "finished":
            results = {"final": summary["valid"], "best": summary["best"], "baseline": self.baseline}
            self._tracked.add_results(summary["steps"], results)

    def _conclude(self, summary: Mapping[str, Any], times: list[dict[str, float]], parts: list[Findings]) -> None:
        task, path = self.task, self.directory.folder / "report.html"
        try:
            found = Findings.merged(parts)
            assessment = Assessment(task, summary, self.directory, found.tally)
            self.baseline = assessment.baseline.scores if assessment.baseline else None
            if summary["status"] == "finished":
                self._tell(assessment)
            if task.config.report.html:
                rows = self.layers.rows()
                lines = self.directory.metrics
                contents = Contents(task, summary, lines, times, found, self.evaluated_step, rows, assessment)
                write_atomically(path, page(contents).encode(errors="backslashreplace"))
        except Exception as error:  # The run's results are worth more than their picture.
            warn(f"could not write {path if task.config.report.html else 'the closing remarks'}: {error}")

    def _tell(self, assessment: Assessment) -> None:
        say = self.progress.say
        rows, _ = assessment.class_rows()
        if 0 < len(rows) <= SCREEN_ROWS:
            printable = [(name if name.isprintable() else repr(name), *cells) for name, *cells in rows]
            for line in aligned([CLASS_HEADINGS, *printable], "<>>>>"):
                say(f"  {line}")
        for remark in assessment.remarks():
            say(remark)
        if (baseline := assessment.baseline) is not None:
            say(f"baseline {describe_scores(baseline.scores)}  (it {baseline.guess})")
        if shortfall := assessment.shortfall():
            warn(shortfall)

    def close(self) -> None:
        self._close_events()
        self.progress.close()
        if self._tracked is not None:
            self._tracked.close()
        elif self.group.rank > 0 and self._has_begun:
            track_failure(self.task.config, self.directory)

    def _close_events(self) -> None:
        if self._events is not None:
            self._events.close()
