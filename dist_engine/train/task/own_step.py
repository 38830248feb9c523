"""Calling a step of the user's, and reading what it returns."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.config.schema import Config
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.sums import Sums
from dist_engine.train.task.objectives import Objective, checked_count
from dist_engine.train.task.phases import RESERVED_NAMES, PhasePlan
from dist_engine_ops.core.arrays import Array

FOR_METRICS = ("outputs", "targets")  # A step's dict gives these to `metrics`. They are not averaged.
NO_MEAN = "Return one for each sample on the first axis, as reduction='none' gives, or (sum, count), and never a mean."


class NoObjective(Objective):
    """With a step of the user's, the trainer knows nothing of outputs and targets."""


class StepValues(NamedTuple):
    sums: Sums  # The loss comes first.
    scored: tuple[Array, Array] | None  # Outputs and targets, in an evaluation with metrics.


class StepCall(Layer):
    """The step as a layer around the model. So its own noise follows the sample too, and trials can repeat it."""

    def __init__(self, model: Layer, config: Config) -> None:
        super().__init__()
        self.model = model
        self._batch_dtype = config.train.dtype
        self._has_metrics = bool(config.metrics)

    def _child_path(self, prefix: str, name: str) -> str:
        return prefix  # Names stay those of the model.

    def tensors(self, batch: StepBatch) -> Any:
        return batch.tensors(self._batch_dtype)

    def result(self, tensors: Any, plan: PhasePlan) -> Any:
        assert plan.function is not None
        with enable_grad():  # It may differentiate, in validation too.
            try:
                return plan.function(self.model, tensors)
            except KeyError as error:
                if isinstance(tensors, Mapping):
                    error.add_note(f"The step's batch has the keys {list(tensors)}.")
                raise

    def forward(self, batch: StepBatch, plan: PhasePlan) -> tuple[VarBase, StepValues]:
        """The sum of the losses, and all values as numbers."""
        result = self.result(self.tensors(batch), plan)
        try:
            return self.read(result, len(batch))
        except ValueError as error:
            raise InputError(f"the step {plan.step and plan.step.short}: {error}") from None

    def read(self, result: Any, samples: int) -> tuple[VarBase, StepValues]:
        values = by_name(result)
        scored = None
        given = values.keys() & FOR_METRICS
        if given and (self._has_metrics or len(given) == len(FOR_METRICS)):
            outputs, targets = (for_metrics(name, values.pop(name, None), samples) for name in FOR_METRICS)
            if self._has_metrics and not self.model.training:
                scored = np.array(outputs), np.array(targets)
        loss, count = loss_sum(values.pop("loss"), samples)
        sums = {"loss": (loss.item(), count)}
        for name, value in values.items():
            sums[name] = value_sum(name, value, samples)
        return loss, StepValues(sums, scored)


def by_name(result: Any) -> dict[str, Any]:
    if not isinstance(result, Mapping):
        return {"loss": result}
    if "loss" not in result:
        raise ValueError(f"its dict has the keys {list(result)}, and needs 'loss' for the value to minimise")
    for name in result:
        if not isinstance(name, str) or name in RESERVED_NAMES:
            raise ValueError(f"its dict has the key {name!r}. A key must be text, and not {', '.join(RESERVED_NAMES)}.")
    return dict(result)


def described(value: Any) -> str:
    if isinstance(value, VarBase | np.ndarray):
        kind = "a tensor" if isinstance(value, VarBase) else "a NumPy array"
        return f"{kind} of shape {list(value.shape)}" if value.ndim else "one number"
    if isinstance(value, int | float | np.generic):
        return "one number"
    return "None" if value is None else f"a {type(value).__name__}"


def is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2


def has_row_each(value: Any, samples: int) -> bool:
    return isinstance(value, VarBase | np.ndarray) and list(value.shape[:1]) == [samples] and bool(value.size)


def loss_sum(value: Any, samples: int) -> tuple[VarBase, float]:
    losses = value[0] if is_pair(value) else value
    if not isinstance(losses, VarBase):
        advice = (
            "Return a tensor with a loss for each sample, (sum, count), or a dict of such values with the key 'loss'."
        )
        raise ValueError(f"its loss is {described(losses)}{', and no tensor' * (losses is not None)}. {advice}")
    if losses.dtype.kind != "f":
        raise ValueError(f"its loss holds {losses.dtype}, and must hold real floats")
    if is_pair(value):
        return losses.sum(), count_of("its loss", value[1])
    if not has_row_each(losses, samples):
        raise ValueError(f"its loss for {samples} samples is {described(losses)}. {NO_MEAN}")
    return losses.sum() if losses.ndim == 1 else losses.sum() / math.prod(losses.shape[1:]), samples


def value_sum(name: str, value: Any, samples: int) -> tuple[float, float]:
    terms = value[0] if is_pair(value) else value
    if not is_pair(value) and not has_row_each(value, samples):
        raise ValueError(f"its value {name!r} for {samples} samples is {described(value)}. {NO_MEAN}")
    if (array := np.asarray(terms)).dtype.kind not in "biuf":
        raise ValueError(f"its value {name!r} holds {array.dtype}, and must hold real numbers")
    total = float(array.sum(dtype=np.float64))
    if is_pair(value):
        return total, count_of(f"its value {name!r}", value[1].detach() if isinstance(value[1], VarBase) else value[1])
    return total / math.prod(array.shape[1:]), samples


def count_of(owner: str, count: Any) -> float:
    try:
        return checked_count(count)
    except ValueError as error:
        raise ValueError(f"{owner} is a pair, and {error} For several values, return a dict.") from None


def for_metrics(name: str, value: Any, samples: int) -> Any:
    if not has_row_each(value, samples):
        raise ValueError(f"`metrics` need {name!r} with a row for each sample, and it is {described(value)}")
    return value
