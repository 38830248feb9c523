"""The `optimizer` section, and the optimizers that it can name."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from pydantic import field_validator, model_validator

from dist_engine import optimizer
from dist_engine.train.config.values import Fraction, NotNegative, OpenSection, Positive, Section, setting

# The keys that most optimizers share, with the names that a constructor may have for each.
SHARED_KEYS = {
    "weight_decay": ("weight_decay", "lamb_weight_decay"),
    "momentum": ("momentum",),
    "nesterov": ("use_nesterov", "nesterov"),
    "betas": ("beta1", "betas"),
    "eps": ("epsilon", "eps"),
}


class OptimizerKind(NamedTuple):
    build: Callable[..., optimizer.Optimizer]
    defaults: Mapping[str, Any]  # For each shared key that applies to it. None leaves it to the constructor.


def with_momentum(
    learning_rate: float, parameters: Any, momentum: float, nesterov: bool, weight_decay: float, grad_clip: Any = None
) -> optimizer.Optimizer:
    if momentum:
        return optimizer.Momentum(learning_rate, momentum, parameters, nesterov, weight_decay, grad_clip)
    return optimizer.SGD(learning_rate, parameters, weight_decay, grad_clip)


ADAM = {"betas": (0.9, 0.999), "eps": 1e-8}
OPTIMIZERS = {
    "adamw": OptimizerKind(partial(optimizer.AdamW, lazy_mode=True), {"weight_decay": 0.01, **ADAM}),
    "adam": OptimizerKind(partial(optimizer.Adam, lazy_mode=True), {"weight_decay": 0.0, **ADAM}),
    "sgd": OptimizerKind(with_momentum, {"weight_decay": 0.0, "momentum": 0.0, "nesterov": False}),
    "momentum": OptimizerKind(with_momentum, {"weight_decay": 0.0, "momentum": 0.9, "nesterov": False}),
    "rmsprop": OptimizerKind(optimizer.RMSProp, dict.fromkeys(["weight_decay", "momentum", "eps"])),
    "adagrad": OptimizerKind(optimizer.Adagrad, dict.fromkeys(["weight_decay", "eps"])),
    "adadelta": OptimizerKind(optimizer.Adadelta, dict.fromkeys(["weight_decay", "eps"])),
    "adamax": OptimizerKind(optimizer.Adamax, dict.fromkeys(["weight_decay", "betas", "eps"])),
    "lamb": OptimizerKind(optimizer.Lamb, dict.fromkeys(["weight_decay", "betas", "eps"])),
    "lbfgs": OptimizerKind(optimizer.LBFGS, dict.fromkeys(["weight_decay"])),
}
# Arguments that the trainer passes, or that a config spells in its own way.
RESERVED_ARGUMENTS = {"learning_rate", "parameters", "grad_clip", "beta2", "lamb_weight_decay"}
RESERVED_ARGUMENTS |= {names[0] for key, names in SHARED_KEYS.items() if names[0] != key}


class GroupSection(Section):
    parameters: list[str] = setting(..., "Names or patterns of layers and parameters.")
    lr: Positive | None = setting(None, "Their learning rate, at the schedule's peak.")
    weight_decay: NotNegative | None = setting(None, "Their weight decay.")

    @model_validator(mode="after")
    def check_that_it_acts(self) -> Self:
        if self.lr is None and self.weight_decay is None:
            raise ValueError("give the group an lr or a weight_decay, without which it does nothing")
        return self


class OptimizerSection(OpenSection):
    type: str = setting(
        "adamw", "`adamw`, `sgd` or another of the engine's, or `file.py:Name`. Other keys go to its constructor."
    )
    lr: Positive = setting(1e-3, "The learning rate, at the schedule's peak.")
    weight_decay: NotNegative | None = setting(
        None, "By default 0.01 for `adamw` and `lamb`, where it is decoupled; else 0, and an L2 penalty."
    )
    clip_norm: Positive | None = setting(None, "Scale the gradient down to this global norm.")
    momentum: Fraction | None = setting(None, "By default 0.9 for `momentum`, and 0 for `sgd` and `rmsprop`.")
    nesterov: bool | None = setting(None, "Use Nesterov's momentum, with `momentum` or `sgd`.")
    betas: tuple[Fraction, Fraction] | None = setting(
        None, "For Adam and its kin: the decay of the two moments, by default 0.9 and 0.999."
    )
    eps: Positive | None = setting(None, "Added to the denominator. For `adam` and `adamw`, by default 1e-8.")
    groups: list[GroupSection] = setting(list, "Parameters with an `lr` or a `weight_decay` of their own.")

    @field_validator("type")
    @classmethod
    def take_class_name(cls, name: str) -> str:
        return name.lower() if name.lower() in OPTIMIZERS else name

    @model_validator(mode="after")
    def fill_in_for_type(self) -> Self:
        if self.type not in OPTIMIZERS:
            return self
        defaults = OPTIMIZERS[self.type].defaults
        for key in SHARED_KEYS:
            if getattr(self, key) is None:
                setattr(self, key, defaults.get(key))
            elif key not in defaults:
                raise ValueError(f"{key} does not apply to {self.type}")
        return self
