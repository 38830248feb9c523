"""One phase's optimizer and schedule, and taking their work back."""

import copy
from collections.abc import Callable
from typing import Any

from dist_engine.base.messages import listed
from dist_engine.optimizer import Optimizer
from dist_engine.train.config.document import dotted
from dist_engine.train.config.validation import keyword_parameters
from dist_engine.train.step.batches import total_steps
from dist_engine.train.store.attributes import Attributes
from dist_engine.train.task.optimization import build_optimizer
from dist_engine.train.task.phases import PhasePlan
from dist_engine.train.task.schedules import build_rates
from dist_engine.train.task.task import Task

ALWAYS_SOUND = ("adamw", "adam", "sgd", "momentum")
# What the engine's optimizers keep, and their own state_dict covers.
ENGINE_ATTRIBUTES = (
    "_learning_rate",
    "_rate_was_set",
    "_first_epoch",
    "_entries",
    "_settings_seen",
    "_state",
    "_history",
)


def part_name(name: str, phase: int) -> str:
    """In a checkpoint."""
    return f"{name}_{phase + 1}" if phase else name


class Updater:
    def __init__(self, task: Task, plan: PhasePlan, total_steps: int) -> None:
        self.plan = plan
        self.optimizer = build_optimizer(plan, task.model, task.document)
        self.rates = build_rates(plan, total_steps, task.document, task.score_modes)
        self.others = plan.others(task.model)
        everything = dict(task.model.named_parameters())
        self.parameters = [everything[name] for name in plan.parameters]
        kind = type(self.optimizer)
        self.takes_closure = "closure" in keyword_parameters(self.optimizer.step)[0]
        self._declares_state = kind.state_dict is not Optimizer.state_dict
        is_users = ":" in plan.optimizer.type
        owners = {"optimizer": self.optimizer} if is_users and not self._declares_state else {}
        self._attributes = Attributes(owners, task.model, ENGINE_ATTRIBUTES) if owners else None

    def parts(self) -> dict[str, Any]:
        parts = {"optimizer": self.optimizer, "schedule": self.rates}
        return parts if self._attributes is None else parts | {"optimizer_attributes": self._attributes}

    def backup(self) -> Callable[[], None]:
        """Returns a function that puts the parameters and the optimizer back as they are now. Both are collectives."""
        values = [parameter.array.copy() for parameter in self.parameters]
        state = self.optimizer.state_dict()
        state = copy.deepcopy(state) if self._declares_state else state
        attributes = {} if self._attributes is None else self._attributes.state_dict()

        def restore() -> None:
            for parameter, value in zip(self.parameters, values, strict=True):
                parameter.set_value(value)
            self.optimizer.set_state_dict(state)
            if self._attributes is not None:
                self._attributes.restore(attributes, undo_others=True)

        return restore


def check_updates(task: Task) -> None:
    """Make each optimizer and schedule once before anything is written, as their constructors check the config."""
    for plan in task.phases:
        section = plan.optimizer
        if build_rates(plan, total_steps(task), task.document, task.score_modes).metric and task.data.valid is None:
            cause = "it needs validation data; set data.valid or data.valid_fraction"
            raise task.document.error(plan.keys["schedule"], cause)
        if section.type in ALWAYS_SOUND and not section.groups and not section.arguments:
            continue  # Spared, as making one lays the weights out anew.
        kind = type(build_optimizer(plan, task.model, task.document))
        if task.config.distributed.shard_optimizer and kind.step is not Optimizer.step:
            cause = f"{kind.__name__} has a step of its own, which needs whole gradients"
            raise task.document.error(("distributed", "shard_optimizer"), cause)
        if task.config.distributed.wire == "low_rank" and "closure" in keyword_parameters(kind.step)[0]:
            cause = f"{kind.__name__} compares losses along the gradient, and low_rank only approximates that"
            raise task.document.error(("distributed", "wire"), cause)
        if ":" in section.type and kind.step is not Optimizer.step:
            task.warnings += own_step_warnings(plan, kind.__name__)


def own_step_warnings(plan: PhasePlan, optimizer: str) -> list[str]:
    """The base class takes these settings, and only its `step` applies them."""
    given = [name for name in ("clip_norm", "weight_decay", "groups") if getattr(plan.optimizer, name)]
    cause = f"{optimizer} has a step of its own, so {listed(given)} will have no effect unless that step applies it"
    return [f"{dotted(plan.keys['optimizer'])}: {cause}"] if given else []
