"""Collects what a run shows of itself, and writes it. Every rank makes every call."""

from collections.abc import Callable, Mapping
from typing import Any

from dist_engine.base.files import write_atomically
from dist_engine.base.messages import warn
from dist_engine.comm.communicator import Communicator
from dist_engine.train.report.clock import Clock
from dist_engine.train.report.findings import Findings, ObservedTask, Observer
from dist_engine.train.report.layers import LayerSummary
from dist_engine.train.report.page import Contents, page
from dist_engine.train.report.progress import Progress
from dist_engine.train.report.tensorboard import EventFile
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.task.evaluation import Scores, evaluate
from dist_engine.train.task.task import Task


class Reporter:
    def __init__(self, task: Task, group: Communicator, directory: RunDirectory, progress: Progress) -> None:
        self.task, self.group, self.directory = task, group, directory
        self.clock = Clock(group.monitor)
        self.layers = LayerSummary(task.model, progress.say)
        self.evaluated_step: int | None = None  # Of the latest whole evaluation since the job began.
        self._findings = Findings()
        self._observer = None if task.data.valid is None else Observer(task, task.data.valid)
        self._events: EventFile | None = None

    def begin(self) -> None:
        if self.group.rank == 0 and self.task.config.report.tensorboard:
            self._events = EventFile(self.directory.path / "tensorboard", self.directory.metrics)

    def evaluate(self, step: int, stop: Callable[[], bool] = lambda: False) -> Scores:
        task, observer = self.task, self._observer
        assert observer is not None and task.data.valid is not None
        observer.findings = Findings()
        observed = ObservedTask(task.config, task.model, observer, task.metrics, task.as_input)
        scores = evaluate(observed if task.config.report.html else task, task.data.valid, self.group, stop)
        self.evaluated_step = step
        self._findings = observer.findings
        return scores

    def add(self, record: Mapping[str, Any]) -> None:
        if self.group.rank == 0:
            self.directory.add_metrics(record)
        if self._events is not None:
            self._events.add(record)

    def write(self, summary: Mapping[str, Any]) -> None:
        self.close()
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
        if self._events is not None:
            self._events.close()
