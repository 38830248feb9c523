"""The update rules that have fused kernels. `weight_decay` adds an L2 term to the gradient, except in AdamW."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.optimizer.lr import LRScheduler
from dist_engine.optimizer.optimizer import Optimizer
from dist_engine.optimizer.runs import Clip
from dist_engine.optimizer.settings import Settings, WeightDecay, has_decay
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.nn import updates


class SGD(Optimizer):
    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Iterable[Any] | None = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)
        self._check_multi_precision(multi_precision)

    def _updates_rows_alone(self, settings: Settings) -> bool:
        return not has_decay(settings)

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        updates.sgd_update(values, grad, rate=rate, l2=settings["weight_decay"])


class Momentum(Optimizer):
    state_names = ("velocity",)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Iterable[Any] | None = None,
        use_nesterov: bool = False,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,  # Flat storage always does what it asks for.
    ) -> None:
        settings = {"momentum": momentum, "use_nesterov": use_nesterov, "rescale_grad": rescale_grad}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, **settings)
        self._check_multi_precision(multi_precision)

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        if (scale := settings["rescale_grad"]) != 1:
            grad = grad * float(scale)
        l2 = settings["weight_decay"]
        momentum = settings["momentum"]
        nesterov = bool(settings["use_nesterov"])
        updates.momentum_update(values, grad, *state, rate=rate, l2=l2, momentum=momentum, nesterov=nesterov)


class Adam(Optimizer):
    """With `lazy_mode`, a sparse gradient updates only its own rows and their moments."""

    state_names: tuple[str, ...] = ("moment1", "moment2")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
    ) -> None:
        if amsgrad:
            self.state_names += ("moment2_max",)
        settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "lazy_mode": lazy_mode}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, **settings)
        self._check_multi_precision(multi_precision)

    def _updates_rows_alone(self, settings: Settings) -> bool:
        return bool(settings["lazy_mode"])

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        l2, decay = (0.0, settings["weight_decay"]) if self.decoupled_decay else (settings["weight_decay"], 0.0)
        constants = {name: settings[name] for name in ("beta1", "beta2", "epsilon")}
        update = updates.amsgrad_update if "moment2_max" in self.state_names else updates.adam_update
        update(values, grad, *state, rate=rate, l2=l2, decay=decay, step=step, **constants)


class AdamW(Adam):
    """`lr_ratio(parameter)` scales a parameter's rate; `apply_decay_param_fun(name)` says whether it decays."""

    decoupled_decay = True

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,  # Moments always have their parameter's dtype.
        lr_ratio: Callable[[VarBase], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
    ) -> None:
        self._lr_ratio, self._decays = lr_ratio, apply_decay_param_fun
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            weight_decay,
            grad_clip,
            lazy_mode,
            multi_precision,
            amsgrad=amsgrad,
        )

    def _settings_for(self, parameter: VarBase, group: Settings) -> Settings:
        settings = group
        if self._lr_ratio is not None:
            settings = {**settings, "learning_rate": settings["learning_rate"] * self._lr_ratio(parameter)}
        return settings if self._decays is None or self._decays(parameter.name) else {**settings, "weight_decay": 0.0}


class RMSProp(Optimizer):
    """Divides by the root of the gradient's running mean square or, if `centered`, of its running variance."""

    state_names = ("mean_square", "mean_grad", "velocity")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Iterable[Any] | None = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip | None = None,
    ) -> None:
        settings = {"rho": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, **settings)

    def _update(
        self, values: Array, grad: Array, state: Sequence[Array], rate: float, step: int, settings: Settings
    ) -> None:
        constants = {name: settings[name] for name in ("rho", "epsilon", "momentum")}
        l2 = settings["weight_decay"]
        centered = bool(settings["centered"])
        updates.rmsprop_update(values, grad, *state, rate=rate, l2=l2, centered=centered, **constants)
