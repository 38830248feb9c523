"""The part of a checkpoint that holds what the user's code keeps: in the model's attributes, callbacks and the loss."""

import inspect
import random
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from dist_engine.base.tree import leaves_of
from dist_engine.imperative.attributes.descriptions import LOST, has_own_state
from dist_engine.imperative.core.errors import ENGINE_FOLDERS
from dist_engine.imperative.serialization import split_state
from dist_engine.nn.layer import Layer
from dist_engine.nn.unregistered import hook_counts
from dist_engine.train.callbacks import Callback, StepCallback
from dist_engine.train.store.attributes import Attributes, global_generators
from dist_engine.train.task.built_in_metrics import BuiltInMetric
from dist_engine.train.task.objectives import OwnLoss
from dist_engine.train.task.task import Task


def by_class_name(callbacks: Sequence[Callback]) -> dict[str, Any]:
    """So that callbacks can be added and removed before a resume."""
    seen = Counter[str]()
    named = {}
    for callback in callbacks:
        seen[name := type(callback).__name__] += 1
        named[name if seen[name] == 1 else f"{name} {seen[name]}"] = callback
    return named


class PlainAttributes(Attributes):
    """Of callbacks and the loss, from the end of `on_start`. `set_up` is what that has changed.

    A list that grows is taken for a log of this launch, which a callback may already have written out.
    """

    def __init__(self, owners: Mapping[str, Any], model: Layer, set_up: Mapping[str, Any]) -> None:
        super().__init__(owners, model)
        # On a resume, `on_start` would take its copy of the weights from those of the checkpoint.
        shapes = {tuple(parameter.shape) for parameter in model.parameters()}
        self._copies = {
            name
            for name, each in set_up.items()
            if any(array.shape in shapes for array in split_state(each)[0].values())
        }

    def _is_saved(self, name: str, description: Any) -> bool:
        return name in self._copies or super()._is_saved(name, description)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        logs = [name for name, each in state.items() if 0 <= length_of(self.first.get(name)) < length_of(each)]
        return state | dict.fromkeys(logs, LOST)


def length_of(description: Any) -> int:
    """-1 unless it is of a list."""
    return len(description[2]) if isinstance(description, list) and description[0] == "list" else -1


class Unrestored(Attributes):
    """The model's hooks, and numbers and generators in the user's modules and classes. A resume names the changed."""

    def __init__(self, users_objects: Iterable[object], model: Layer) -> None:
        owners: dict[str, Any] = {}
        for module in (sys.modules.get(getattr(each, "__module__", "")) for each in users_objects):
            if module and (file := getattr(module, "__file__", None)) and not file.startswith(ENGINE_FOLDERS):
                classes = [each for each in vars(module).values() if isinstance(each, type)]
                owners |= {each.__name__: each for each in classes if each.__module__ == module.__name__}
                owners[Path(file).name] = module
        self._hooked = model
        self._watched = {
            f"{path}.{name}"
            for path, owner in owners.items()
            for name, each in vars(owner).items()
            if is_small_state(each)
        }
        super().__init__(owners | {"(model)": SimpleNamespace()})

    def _values(self) -> dict[str, Any]:
        watched = {name: value for name, value in super()._values().items() if name in self._watched}
        return watched | {"(model).hooks": repr(hook_counts(self._hooked))}

    def state_dict(self) -> dict[str, Any]:
        return {name: LOST for name in self.changes() if name in self.first}


def is_small_state(value: Any) -> bool:
    leaves = leaves_of(value) if isinstance(value, list | dict) and 0 < len(value) < 100 else [value]
    return all(isinstance(leaf, int | float | np.random.Generator | random.Random) for leaf in leaves)


def holds_state(function: Any) -> bool:
    return not inspect.isroutine(function) and not isinstance(function, partial | BuiltInMetric)


class UsersState:
    """`on_start` runs again at each resume, so attributes are restored after it, over whatever it has set up."""

    def __init__(self, task: Task, callbacks: Sequence[Callback]) -> None:
        owners = by_class_name([callback for callback in callbacks if not isinstance(callback, StepCallback)])
        if isinstance(task.objective, OwnLoss):
            owners["loss"] = task.objective.function
        owners |= {f"step {plan.name}": plan.function for plan in task.phases if plan.function is not None}
        owners |= {f"metric {name}": each for name, each in task.metrics.functions.items() if holds_state(each)}
        declaring = {name: owner for name, owner in owners.items() if has_own_state(owner)}
        self._task = task
        self._users_objects = [task.model, *owners.values()]
        self._plain = {name: owner for name, owner in owners.items() if name not in declaring} | global_generators()
        self._parts = {
            "model": task.attributes,
            "declared": Attributes({"(declared)": SimpleNamespace(**declaring)}, task.model),
        }
        self._before_start = Attributes(self._plain, task.model)
        self._stored: Mapping[str, Any] = {}

    def state_dict(self) -> dict[str, Any]:
        return {name: state for name, part in self._parts.items() if (state := part.state_dict())}

    def set_state_dict(self, state: Mapping[str, Any]) -> None:
        self._stored = state
        self._parts["model"].restore(state.get("model", {}))
        self._parts["declared"].set_state_dict(state.get("declared", {}))

    def after_start(self) -> None:
        self._task.attributes.pin_changes()
        self._parts["plain"] = PlainAttributes(self._plain, self._task.model, self._before_start.changes())
        self._parts["modules"] = Unrestored(self._users_objects, self._task.model)
        for name in ("model", "plain", "modules"):
            self._parts[name].set_state_dict(self._stored.get(name, {}))
        self._stored = {}
