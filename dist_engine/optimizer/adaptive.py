"""The update rules that are plain NumPy. Each operation rounds by itself, so they too give every rank the same bits."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dist_engine.imperative.varbase import VarBase
from dist_engine.optimizer.lr import LRScheduler
from dist_engine.optimizer.optimizer import Optimizer
from dist_engine.optimizer.runs import Clip, Run, norm_of_each
from dist_engine.optimizer.settings import Settings, WeightDecay, has_decay
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.portable_math import power
from dist_engine_ops.nn.updates import adam_direction, advance_moments


def decayed(grad: Array, values: Array, settings: Settings) -> Array:
    return grad + settings["weight_decay"] * values if settings["weight_decay"] else grad


class Adagrad(Optimizer):
    """Divides by the root of the sum of all squared gradients, which begins at `initial_accumulator_value`."""

    state_names = ("moment",)

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float = 1e-6,
        parameters: Iterable[Any] | None = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
        *,  # PaddlePaddle has `name` here.
        initial_accumulator_value: float = 0.0,
    ) -> None:
        settings = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, **settings)

    def _updates_rows_alone(self, settings: Settings) -> bool:
        return not has_decay(settings)

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        (squares,) = state  # Without the initial value, as all state begins at zero.
        grad = decayed(grad, values, settings)
        squares += grad * grad
        values -= rate * grad / (np.sqrt(squares + settings["initial_accumulator_value"]) + settings["epsilon"])


class Adadelta(Optimizer):
    """Scales the gradient by the running size of past updates over the running size of gradients."""

    state_names = ("avg_squared_grad", "avg_squared_update")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Iterable[Any] | None = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, epsilon=epsilon, rho=rho)

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        grad_square, update_square = state
        rho = settings["rho"]
        grad = decayed(grad, values, settings)
        grad_square[:] = rho * grad_square + (1 - rho) * grad * grad
        update = np.sqrt((update_square + settings["epsilon"]) / (grad_square + settings["epsilon"])) * grad
        update_square[:] = rho * update_square + (1 - rho) * update * update
        values -= rate * update


class Adamax(Optimizer):
    """Adam with a fading maximum of the gradient's magnitude in place of the root of the second moment."""

    state_names = ("moment", "inf_norm")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, beta1=beta1, beta2=beta2, epsilon=epsilon)

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        mean, peak = state
        beta1 = settings["beta1"]
        grad = decayed(grad, values, settings)
        mean[:] = beta1 * mean + (1 - beta1) * grad
        peak[:] = np.maximum(settings["beta2"] * peak + settings["epsilon"], np.abs(grad))
        values -= rate / (1 - power(beta1, step)) * mean / peak


class Lamb(Optimizer):
    """AdamW's direction, scaled for each parameter to that parameter's norm.

    One that does not decay is not scaled either, unless `always_adapt`.
    """

    state_names = ("moment1", "moment2")
    elementwise = False

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Iterable[Any] | None = None,
        grad_clip: Clip | None = None,
        exclude_from_weight_decay_fn: Callable[[VarBase], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            None,
            grad_clip,
            lamb_weight_decay=lamb_weight_decay,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
            always_adapt=always_adapt,
        )
        self._check_multi_precision(multi_precision)

    def _settings_for(self, parameter: VarBase, group: Settings) -> Settings:
        settings = dict(group)
        excludes = settings.pop("exclude_from_weight_decay_fn")  # A lambda would keep the optimizer from pickling.
        return settings | {"lamb_weight_decay": 0.0} if excludes is not None and excludes(parameter) else settings

    def _update_runs(self, runs: Sequence[Run], rate: float) -> None:
        """All directions come first, so that sharded workers exchange their norms once."""
        values = [run.bucket.values[run.owned()] for run in runs]
        directions = [self._direction(run) for run in runs]
        norms = norm_of_each([*runs, *runs], values + directions)
        for index, run in enumerate(runs):
            size, length = norms[index :: len(runs)]
            adapts = run.settings["lamb_weight_decay"] or run.settings["always_adapt"]
            trust = size / length if adapts and size > 0 and length > 0 else 1.0
            values[index] -= rate * run.settings["learning_rate"] * trust * directions[index]

    def _direction(self, run: Run) -> Array:
        values, grad, (first, second) = self._arrays_of(run)
        settings = run.settings
        betas = settings["beta1"], settings["beta2"]
        advance_moments(decayed(grad, values, settings), first, second, *betas)
        direction = adam_direction(first, second, *betas, settings["epsilon"], run.step)
        return direction + settings["lamb_weight_decay"] * values
