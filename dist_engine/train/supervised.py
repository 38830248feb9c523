"""`fit` on workers that it starts. The launcher of `spawn` supervises them, as it does for `dist-engine train`.

The caller sends what it holds in memory, and rank 0 sends back what training has changed in that.
"""

import copy
import inspect
import json
import pickle
import random
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.errors import INTERRUPTED, STOPPED, InputError, RunError
from dist_engine.base.messages import listed, warn
from dist_engine.base.tree import leaves_of
from dist_engine.comm.job.world import world
from dist_engine.distributed import calls
from dist_engine.distributed.launcher import LauncherProcess
from dist_engine.imperative.core.dtypes import get_default_dtype, set_default_dtype
from dist_engine.nn.unregistered import hook_counts
from dist_engine.train.callbacks import Callback, RunState, StepCallback
from dist_engine.train.config.document import Live, LiveObjects, dotted
from dist_engine.train.config.references import resolve
from dist_engine.train.data.scanning import Scans
from dist_engine.train.run import Attempt, Summary, run_attempt
from dist_engine.train.setup import Setup
from dist_engine.train.store.attributes import Attributes
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.task import Task

OnEvaluation = Callable[[dict[str, float]], object]
EVALUATIONS = "evaluations.jsonl"
NOT_SENT = (
    "Make such an object where it is first used, and not before. Or leave out distributed.workers, and start this "
    "program with `dist-engine run --workers N`, which sends nothing."
)
NOT_RETURNED = "Keep results in the callback's attributes, as numbers, text, arrays, lists or dicts."


class EvaluationListener(StepCallback):
    """One of the engine's own, so it has no place in a checkpoint."""

    def __init__(self, function: OnEvaluation) -> None:
        self._function = function

    def after_evaluation(self, run: RunState, scores: Mapping[str, float]) -> None:
        self._function({"step": run.step, "epoch": run.epoch, **scores})


class EvaluationFile:
    """Rank 0 adds to it, and the caller follows it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / EVALUATIONS
        self._position = 0
        self._step = -1

    def add(self, evaluation: dict[str, float]) -> None:
        with self._path.open("a") as file:
            file.write(f"{json.dumps(evaluation)}\n")

    def pass_on(self, function: OnEvaluation) -> None:
        with self._path.open("a+b") as file:
            file.seek(self._position)
            lines = [line for line in file if line.endswith(b"\n")]
        self._position += sum(map(len, lines))
        for evaluation in map(json.loads, lines):
            if evaluation["step"] > self._step:  # A restart repeats those since its checkpoint.
                self._step = evaluation["step"]
                function(evaluation)


class ModelState(NamedTuple):
    weights: dict[str, Any]
    attributes: dict[str, Any]
    hooks: Any

    @classmethod
    def of(cls, task: Task) -> "ModelState":
        weights = {name: tensor.numpy() for name, tensor in task.model.state_dict().items()}
        return cls(weights, task.attributes.state_dict(), hook_counts(task.model))

    def fits(self, task: Task) -> bool:
        shapes = {name: tuple(tensor.shape) for name, tensor in task.model.named_parameters()}
        same_shapes = all(name in self.weights and self.weights[name].shape == shape for name, shape in shapes.items())
        same_names = self.weights.keys() == task.model.state_dict().keys()
        return same_shapes and same_names and self.hooks == hook_counts(task.model)

    def load_into(self, task: Task) -> None:
        task.attributes.restore(self.attributes)
        task.model.set_state_dict(self.weights)


class GlobalRandomState(NamedTuple):
    """NumPy's and Python's. Workers start from the caller's, so that a data function draws for them what it drew."""

    numpy: Any
    python: Any

    @classmethod
    def now(cls) -> "GlobalRandomState":
        return cls(np.random.get_state(), random.getstate())

    def restore(self) -> None:
        np.random.set_state(self.numpy)
        random.setstate(self.python)


class FitResult(NamedTuple):
    summary: Summary
    model: ModelState
    changes: dict[str, Any]  # To the attributes of the caller's objects.
    assigned: list[str]  # The caller's variables that callbacks have given other values.


@dataclass
class SentObjects:
    live: LiveObjects
    callbacks: Sequence[Callback]
    model: ModelState | None  # Of one that the workers build. The caller may have changed its own since building it.
    owners: dict[str, Any]  # Those whose attributes come back.
    default_dtype: Any
    random_state: GlobalRandomState
    scans: Scans

    @classmethod
    def of(
        cls, task: Task, callbacks: Sequence[Callback], random_state: GlobalRandomState, scans: Scans
    ) -> "SentObjects":
        document = task.document
        live = LiveObjects(document.live)
        for leaf in leaves_of(document.values):  # A worker has another program as its `__main__`.
            if isinstance(leaf, str) and leaf.startswith("__main__:"):
                live[leaf] = Live((leaf,), resolve(leaf, document, ()), is_made=False)
        is_sent_whole = any(each.value is task.model for each in live.values())
        model = None if is_sent_whole else ModelState.of(task)
        sent = cls(live, callbacks, model, {}, get_default_dtype(), random_state, scans)
        for name, value in sent.by_name().items():
            if name not in ("model", "data") and not inspect.isclass(value) and not inspect.isroutine(value):
                sent.owners[name] = value
        # A script's callback often collects its results in a list or dict of the script's, or of its class.
        containers = {name: each for name, each in sent.variables().items() if isinstance(each, list | dict | set)}
        sent.owners["(variables)"] = SimpleNamespace(**containers)
        return sent

    def variables(self) -> dict[str, Any]:
        """Those outside the callbacks that their methods use."""
        callbacks = [each for each in self.by_name().values() if isinstance(each, Callback)]
        return {name: value for each in callbacks for name, value in variables_of_class(type(each)).items()}

    def by_name(self) -> dict[str, Any]:
        named = {dotted(each.key): each.value for each in self.live.values()}
        first = sum(each.key[0] == "callbacks" for each in self.live.values())
        for at, callback in enumerate(self.callbacks, first):
            name = f"callbacks[{at}]"
            named[name if name not in named else f"the argument {name}"] = callback
        return named


def variables_of_class(kind: type) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for each in kind.__mro__:
        if each.__module__ == "__main__" or "<locals>" in each.__qualname__:  # Workers import any other.
            variables |= vars(each)
            for method in filter(inspect.isfunction, vars(each).values()):
                variables |= calls.variables_of(method)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def fit_on_worker(sent: SentObjects, settings: Settings, attempt: Attempt, folder: Path) -> FitResult:
    group = world()
    set_default_dtype(sent.default_dtype)
    sent.random_state.restore()
    settings.document.live = sent.live
    listeners = [EvaluationListener(EvaluationFile(folder).add)] if group.rank == 0 else []
    setup = Setup(settings, group, [*sent.callbacks, *listeners], attempt.intent(), sent.scans)
    if sent.model is not None:
        if not sent.model.fits(setup.task):
            raise InputError(
                "the workers build the model from the config, and trainer.model has other layers or hooks than that. "
                'Give the model itself, as in {"model": net}.'
            )
        sent.model.load_into(setup.task)
    attributes = Attributes(sent.owners, setup.task.model)
    variables = sent.variables()
    summary = run_attempt(setup, attempt)
    assigned = [name for name, value in sent.variables().items() if value is not variables.get(name)]
    return FitResult(summary, ModelState.of(setup.task), attributes.changes(), assigned)


def fit_on_new_workers(
    settings: Settings, task: Task, sent: SentObjects, attempt: Attempt, on_evaluation: OnEvaluation | None
) -> Summary:
    """`task` is the caller's own. Its model gets the weights that the workers end with."""
    require_no_gradient_hooks(task)
    attributes = Attributes(sent.owners, task.model)
    with tempfile.TemporaryDirectory(prefix="dist-engine-") as name:
        folder = Path(name)
        try:
            call = calls.SentCall(fit_on_worker, (sent,), folder, sent.by_name())
        except calls.NotSentError as error:
            raise InputError(f"config: {error.name}: {error.problem}. {NOT_SENT}") from None
        (folder / calls.TRAINING).write_bytes(pickle.dumps((for_launcher(settings, task), attempt)))
        evaluations = EvaluationFile(folder)
        launcher = LauncherProcess(folder, launcher_options(settings))
        launcher.run_training(partial(evaluations.pass_on, on_evaluation or (lambda _: None)))
        if launcher.status not in (0, STOPPED) or not call.has(calls.RESULT, 0):
            raise failure(launcher, call)
        result: FitResult = call.load(calls.RESULT, 0)
    result.model.load_into(task)
    if lost := attributes.restore(result.changes) + result.assigned:
        warn(f"{listed(lost)} changed on the workers, and not in this process. {NOT_RETURNED}")
    return result.summary


def require_no_gradient_hooks(task: Task) -> None:
    for name, parameter in task.model.named_parameters():
        if parameter.accumulator is not None and parameter.accumulator.value_hooks:
            cause = f"the hook on {name} cannot be sent to the workers. Register it in a callback's on_start."
            raise task.document.error(("model",), cause)


def for_launcher(settings: Settings, task: Task) -> Settings:
    """The launcher runs none of the user's code, and so gets no live object."""
    config = copy.deepcopy(settings.config)
    if task.place.is_gpu_place():  # The caller's `set_device` may have chosen it.
        config.train.device = "gpu"
    return Settings(config, replace(settings.document, live=LiveObjects()))


def launcher_options(settings: Settings) -> dict[str, Any]:
    options = settings.config.distributed.model_dump()
    if settings.config.train.reproducible:
        options["threads"] = options["threads"] or 1
    return options


def failure(launcher: LauncherProcess, call: calls.SentCall) -> BaseException:
    was_stopped = launcher.status in (STOPPED, INTERRUPTED) or -launcher.status in launcher.signals
    if was_stopped and signal.SIGINT in launcher.signals:
        return KeyboardInterrupt()
    if was_stopped:
        return RunError("the workers were stopped before they had started")
    return launcher.failure(call, "fit")
