"""Whether a run is over: at its last step, by early stopping, or because a callback has asked."""

import math
from typing import Literal

from dist_engine.base.messages import counted, nearest
from dist_engine.comm.communicator import Communicator
from dist_engine.train.best import Goal
from dist_engine.train.callbacks import RunState
from dist_engine.train.config.schema import EarlyStoppingSection
from dist_engine.train.history import History, Watch
from dist_engine.train.task.metrics import METRICS
from dist_engine.train.task.task import Task

Mode = Literal["min", "max"]


def check_goals(task: Task) -> None:
    checkpoint, early = task.config.checkpoint, task.config.early_stopping
    document = task.document
    if early.enabled and task.data.valid is None:
        raise document.error(("early_stopping",), "it needs validation data; set data.valid or data.valid_fraction")
    if checkpoint.best is not None:
        checkpoint.mode = checked_mode(task, ("checkpoint", "best"), checkpoint.best, checkpoint.mode)
        if (own := task.score_modes[checkpoint.best]) and checkpoint.mode not in (None, own):
            raise document.error(("checkpoint", "mode"), f"{checkpoint.best} is best at its {own}. Leave this key out.")
    elif checkpoint.mode is not None:
        raise document.error(("checkpoint", "mode"), "it goes with checkpoint.best, which is null")
    early.mode = checked_mode(task, ("early_stopping", "metric"), early.metric, early.mode)


def checked_mode(task: Task, key: tuple[str, str], name: str, mode: Mode | None) -> Mode | None:
    """The mode for the config. It is filled in for a built-in score that has been given a name of the user's."""
    modes = task.score_modes
    if name not in modes:
        advice = "Add it to `metrics`." if name in METRICS else nearest(name, modes)
        raise task.document.error(key, f"this run has no score {name!r}. {advice}")
    if mode is not None or modes[name] == Goal.of(name).mode:
        return mode
    if modes[name] is None:
        raise task.document.error((key[0], "mode"), f"say whether {name} is best at its min or its max")
    return "max" if modes[name] == "max" else "min"


class EarlyStopping:
    """The verdict follows from the saved state and the present config."""

    def __init__(self, options: EarlyStoppingSection, watch: Watch) -> None:
        self.options = options
        goal = Goal.of(options.metric, options.mode) if options.enabled else None
        self.watch = watch if watch.goal == goal else Watch(goal)
        if not options.restore_best:
            self.watch.weights, self.watch.attributes = {}, {}

    def observe(self, step: int, scores: dict[str, float], task: Task) -> None:
        watch = self.watch
        if watch.goal is None:
            return
        cost = watch.goal.cost(scores)
        # A metric that has never been defined, as AUC on one class, says nothing of progress. A NaN loss does.
        if math.isfinite(cost) or watch.mark is not None or not math.isfinite(scores["loss"]):
            watch.misses += 1
        if not math.isfinite(cost):
            return
        if watch.mark is None or cost < watch.mark - self.options.min_delta:
            watch.mark = cost
            watch.misses = 0
        if watch.best.update(watch.goal, step, scores) and self.options.restore_best:
            watch.weights = {name: tensor.numpy() for name, tensor in task.model.state_dict().items()}
            watch.attributes = task.attributes.state_dict()

    def verdict(self) -> str | None:
        """Why the run should end, if it should."""
        options, watch = self.options, self.watch
        goal, best, target = watch.goal, watch.best.scores, options.target
        if goal and best and target is not None and goal.cost(best) <= goal.cost({goal.metric: target}):
            return f"{options.metric} reached {options.target:g}"
        if options.patience is not None and watch.misses >= options.patience:
            return f"{options.metric} has not improved in {counted(watch.misses, 'evaluation')}"
        return None


class Stopping:
    """Made once the checkpoint has been restored. Every rank gets the same answers."""

    def __init__(self, options: EarlyStoppingSection, history: History, state: RunState, group: Communicator) -> None:
        self.history, self.state, self.group = history, state, group
        self.early = EarlyStopping(options, history.watch)
        history.watch = self.early.watch
        if history.total_steps != state.total_steps:
            history.stop_request = None  # A new length of training overrules it.

    def gather_requests(self) -> None:
        """A collective, so it is for steps that have others anyway, or whose vote has shown that a rank asked."""
        requests = self.group.all_gather_object(self.state.stop_request)
        if self.history.step < self.state.total_steps:
            self.history.stop_request = self.history.stop_request or next(filter(None, requests), None)

    @property
    def early_reason(self) -> str | None:
        if self.history.step >= self.state.total_steps:
            return None
        return self.history.stop_request or self.early.verdict()

    @property
    def reached(self) -> bool:
        return self.history.step >= self.state.total_steps or self.early_reason is not None
