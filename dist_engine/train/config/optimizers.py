"""The optimizers that a config can name."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from dist_engine.optimizer import SGD, Adam, AdamW, Momentum, Optimizer


class OptimizerKind(NamedTuple):
    build: Callable[..., Optimizer]  # Takes the rate, then `parameters`, `grad_clip` and its keys by name.
    defaults: Mapping[str, Any]  # For each key of the `optimizer` section that applies to it.


def adaptive(method: type[Adam], rate: float, betas: tuple[float, float], eps: float, **common: Any) -> Optimizer:
    return method(rate, *betas, eps, lazy_mode=True, **common)


def with_momentum(rate: float, momentum: float, nesterov: bool, **common: Any) -> Optimizer:
    return Momentum(rate, momentum, use_nesterov=nesterov, **common) if momentum else SGD(rate, **common)


OPTIMIZERS = {
    "adamw": OptimizerKind(partial(adaptive, AdamW), {"weight_decay": 0.01, "betas": (0.9, 0.999), "eps": 1e-8}),
    "adam": OptimizerKind(partial(adaptive, Adam), {"weight_decay": 0.0, "betas": (0.9, 0.999), "eps": 1e-8}),
    "sgd": OptimizerKind(with_momentum, {"weight_decay": 0.0, "momentum": 0.0, "nesterov": False}),
    "momentum": OptimizerKind(with_momentum, {"weight_decay": 0.0, "momentum": 0.9, "nesterov": False}),
}
