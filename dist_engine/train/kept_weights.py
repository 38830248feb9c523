"""Choosing the best weights again on resume, as `checkpoint.best` and `early_stopping` may have been changed."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from dist_engine.base.messages import warn
from dist_engine.base.reading import exists
from dist_engine.comm.communicator import Communicator
from dist_engine.train.best import Best, Goal
from dist_engine.train.history import History
from dist_engine.train.store.run_directory import BEST, RunDirectory
from dist_engine.train.store.stored_model import StoredModel
from dist_engine.train.task.task import Task


class KeptWeights:
    """The evaluated steps whose weights still exist. It is made before early stopping drops those of another goal."""

    def __init__(self, task: Task, history: History, directory: RunDirectory, group: Communicator) -> None:
        self._task, self._history, self._directory, self._group = task, history, directory, group
        changes = group.on_first_rank(lambda: sum("valid" in each.splits for each in directory.marker.data_changes))
        if changes != history.valid_changes:
            history.forget_scores(changes)
        self._readers: dict[int, Callable[[], StoredModel]] = {}
        if history.watch.weights:
            watched = StoredModel(history.watch.weights, {"attributes": history.watch.attributes})
            self._readers[history.watch.best.step] = lambda: watched
        if history.valid is not None:
            self._readers[history.step] = lambda: StoredModel(task.model.state_dict(), task.extras())

    @cached_property
    def _evaluations(self) -> dict[int, dict[str, float]]:
        records = self._group.on_first_rank(self._directory.read_metrics)
        found = {
            record["step"]: record["valid"]
            for record in records
            if "valid" in record and record["step"] > self._history.scored_after
        }
        return {step: {name: math.nan if x is None else x for name, x in each.items()} for step, each in found.items()}

    def choose_by_present_goals(self) -> None:
        history, config = self._history, self._task.config
        file = self._directory.path / BEST
        # After a crash the file may be of a step that the checkpoint has not reached.
        if (
            history.best.scores
            and max(self._evaluations, default=0) <= history.step
            and self._group.on_first_rank(lambda: exists(file))
        ):
            self._readers.setdefault(
                history.best.step, lambda: self._group.on_first_rank(lambda: StoredModel.read(file))
            )
        watch = history.watch
        if watch.goal is not None and config.early_stopping.restore_best and not watch.weights:
            watch.best = self._best_kept(watch.goal, Best(), "early_stopping.restore_best")
            if watch.best.scores is not None:
                stored = self._readers[watch.best.step]()
                watch.weights = {name: np.array(tensor) for name, tensor in stored.weights.items()}
                watch.attributes = stored.extras.get("attributes", {})
        if config.checkpoint.best is not None:
            best = self._best_kept(Goal.of(config.checkpoint.best, config.checkpoint.mode), history.best, BEST)
            if best.step != history.best.step:
                stored = self._readers[best.step]()
                history.best = best
                if self._group.rank == 0:
                    self._directory.keep_best(*stored)

    def _best_kept(self, goal: Goal, held: Best, chooser: str) -> Best:
        """`held` is what the chooser has already."""
        kept, of_all = Best(held.step, held.scores), Best(held.step, held.scores)
        for step, scores in self._evaluations.items():
            if step <= self._history.step and goal.metric in scores:
                of_all.update(goal, step, scores)
                if step in self._readers:
                    kept.update(goal, step, scores)
        is_worse = goal.prefers(of_all.scores or {}, kept.scores)
        if is_worse and self._group.rank == 0:
            choice = f"step {kept.step} and " if goal.prefers(kept.scores or {}, None) else ""
            warn(
                f"the best {goal.metric} so far was at step {of_all.step}, whose weights were not kept. "
                f"{chooser} chooses among {choice}the evaluations to come."
            )
        return kept
