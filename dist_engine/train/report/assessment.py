"""What a run's scores are worth, in sentences and a table that the terminal and the report share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dist_engine.base.messages import listed
from dist_engine.train.best import Goal
from dist_engine.train.data.text.tokenizer import Tokenizer
from dist_engine.train.report.baseline import baseline_of
from dist_engine.train.report.charts import finite, number
from dist_engine.train.report.findings import MAX_CLASSES
from dist_engine.train.report.overfitting import overfitting_of
from dist_engine.train.report.records import evaluations_of, records_of, series
from dist_engine.train.store.run_directory import BEST, RunDirectory
from dist_engine.train.task.tally import Tally
from dist_engine.train.task.task import Task
from dist_engine_ops.core.arrays import Array

CLASS_HEADINGS = ("class", "precision", "recall", "F1", "count")
MAX_CLASS_ROWS = 1000
FEW_TARGETS = 10  # Below this, one target moves a class's recall by more than a tenth.


def labels_of(task: Task, classes: Array) -> list[str]:
    if not task.source.predicts_tokens:
        return task.data.encoding.labels(classes)
    tokenizer = Tokenizer(task.data.encoding.tokenizer)
    return [repr(tokenizer.decode([number])) for number in classes.tolist()]  # Quoted, so that spaces can be seen.


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


class Assessment:
    """For rank 0, at the end of a run. `tally` is of the latest evaluation."""

    def __init__(self, task: Task, summary: Mapping[str, Any], directory: RunDirectory, tally: Tally | None) -> None:
        self._task, self._summary, self._directory = task, summary, directory
        self.baseline = baseline_of(task)
        self._tally = tally if self.baseline else None
        self.scores: dict[str, float] = dict(summary["valid"] or {})
        if self.scores and self._tally:
            self.scores.setdefault("accuracy", self._tally.accuracy())  # A loss of the user's brings none.

    def _beats(self) -> dict[str, bool]:
        """For each score that both the model and the baseline have."""
        beats = {}
        for name, trivial in self.baseline.scores.items() if self.baseline and self.scores else ():
            if math.isfinite(trivial):
                metric = self._task.metrics.built_in.get(name)
                is_better = Goal.of(name, metric.mode if metric else None).prefers(self.scores, {name: trivial})
                beats[name] = is_better and not math.isclose(self.scores[name], trivial, rel_tol=1e-6)
        return beats

    def shortfall(self) -> str | None:
        """That the model does not beat the baseline, if there is a score by which it does not."""
        beats = self._beats()
        if self.baseline is None or all(beats.values()):
            return None
        lost = [
            f"{name} ({number(self.scores[name])} against {number(self.baseline.scores[name])})"
            for name in beats
            if not beats[name]
        ]
        won = [name for name in beats if beats[name]]
        though = f", though it does by {joined(won)}" if won else ""
        return f"the model does not beat the baseline by {joined(lost)}{though}"

    def remarks(self) -> list[str]:
        """Each is a sentence without its capital and its full stop."""
        return [*filter(None, [self._best_step(), self._overfitting()]), *self._class_remarks()]

    def _best_step(self) -> str | None:
        best, name = self._summary["best"], self._task.config.checkpoint.best
        if not best or name not in best:
            return None
        return f"the best {name}, {number(best[name])}, was at step {best['step']:,}; {BEST} has those weights"

    def _overfitting(self) -> str | None:
        if len(self._task.phases) > 1:  # Losses that compete rise and fall as the run learns.
            return None
        lines = self._directory.metrics
        since = max((change.step for change in self._directory.marker.data_changes), default=0)
        training, validation = (finite(series(read(lines), "loss")) for read in (records_of, evaluations_of))
        untrained = self.baseline.scores.get("loss") if self.baseline else None
        found = overfitting_of(training[training[:, 0] > since], validation[validation[:, 0] > since], untrained)
        if found is None:
            return None
        is_mended = self._summary["weights_step"] not in (None, self._summary["steps"])
        advice = "" if is_mended else ". To end with earlier weights, set early_stopping.restore_best"
        return (
            f"training has overfitted: the validation loss rose from {number(found.lowest)} at step {found.step:,} to "
            f"{number(found.last)}, while the training loss fell{advice}"
        )

    def _names(self, classes: Array) -> list[str]:
        if self._tally and self._tally.multi_label:
            names = self._task.data.encoding.targets
            return [names[number] if names else f"y[{number}]" for number in classes]
        return labels_of(self._task, classes)

    def _class_remarks(self) -> list[str]:
        if (tally := self._tally) is None or self._task.source.predicts_tokens:
            return []
        true = tally.true
        remarks = {
            "the model never predicts {}": (true > 0) & (tally.predicted == 0),
            "the validation data has no {}, so the scores do not show whether the model finds that": true == 0,
            f"the validation data has fewer than {FEW_TARGETS} of {{}}, so those scores are uncertain": (
                (true > 0) & (true < FEW_TARGETS)
            ),
        }
        return [
            remark.format(listed(self._names(np.flatnonzero(chosen))))
            for remark, chosen in remarks.items()
            if chosen.any()
        ]

    def class_rows(self) -> tuple[list[tuple[str, ...]], int]:
        """A row for each class or, of many, for the commonest; and how many are left out."""
        if (tally := self._tally) is None:
            return [], 0
        most = MAX_CLASSES if self._task.source.predicts_tokens else MAX_CLASS_ROWS
        shown = np.sort(np.argsort(-tally.true, kind="stable")[:most])
        scores = np.stack([tally.precision(), tally.recall(), tally.f1()], 1)[shown]
        rows = [
            (name, *("-" if math.isnan(score) else f"{score:.3f}" for score in row), f"{count:,}")
            for name, row, count in zip(self._names(shown), scores, tally.true[shown], strict=True)
        ]
        return rows, len(tally.true) - len(rows)
