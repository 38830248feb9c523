"""The settings of a group or of one parameter: their ranges, and what weight decay and regularizers become."""

from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.regularizer import L2Decay, Regularizer
from dist_engine_ops.core.arrays import Array

Settings = dict[str, Any]
WeightDecay = float | Regularizer | None

NOT_NEGATIVE = (
    "learning_rate",
    "weight_decay",
    "lamb_weight_decay",
    "epsilon",
    "momentum",
    "beta1",
    "beta2",
    "rho",
    "initial_accumulator_value",
)


def decay_settings(decay: WeightDecay, decoupled: bool) -> Settings:
    """`weight_decay` is the number that an update rule applies itself. Any other `penalty` is added before the rule."""
    if not isinstance(decay, Regularizer):
        if not (decay is None or hasattr(decay, "__float__")):
            raise TypeError(f"weight_decay must be a number, a regularizer.L1Decay or an L2Decay, not {decay!r}")
        return {"weight_decay": float(decay or 0), "penalty": None}
    if decoupled:
        raise TypeError(f"this weight_decay shrinks the weights directly, so it must be a number, not {decay!r}")
    if isinstance(decay, L2Decay) or not decay.coeff:
        return {"weight_decay": decay.coeff, "penalty": None}
    return {"weight_decay": 0.0, "penalty": decay}


def own_settings(parameter: VarBase, group: Settings, decoupled: bool) -> Settings:
    """The group's, with the parameter's own applied. Its regularizer replaces any decay but a decoupled one."""
    factor = parameter.learning_rate
    check_ranges({"learning_rate": factor})
    own = {} if factor == 1 else {"learning_rate": group["learning_rate"] * factor}
    own |= {} if parameter.need_clip else {"grad_clip": None}
    if (regularizer := parameter.regularizer) is not None:
        if not isinstance(regularizer, Regularizer):
            raise TypeError(
                f"the regularizer of {parameter.name} must be a regularizer.L1Decay or an L2Decay, not {regularizer!r}"
            )
        if not decoupled:
            own |= decay_settings(regularizer, decoupled)
        elif regularizer.coeff:
            own["penalty"] = regularizer
    return group | own if own else group


def penalized(grad: Array, values: Array, settings: Settings) -> Array:
    penalty = settings["penalty"]
    return grad if penalty is None else grad + penalty.gradient(values)


def has_decay(settings: Settings) -> bool:
    return bool(settings["weight_decay"] or settings["penalty"])


def check_ranges(settings: Settings) -> None:
    if not ((clip := settings.get("grad_clip")) is None or callable(clip)):
        raise TypeError(f"grad_clip must be a clipping object such as nn.ClipGradByGlobalNorm(1.0), not {clip!r}")
    for name in NOT_NEGATIVE:
        if not (settings.get(name) or 0) >= 0:
            raise ValueError(f"{name} must not be negative, and is {settings[name]}")
    for name in ("beta1", "beta2"):
        if settings.get(name, 0) >= 1:
            raise ValueError(f"betas must be below 1, and {name} is {settings[name]}")
    if settings.get("rho", 0) > 1:
        raise ValueError(f"rho must be at most 1, and is {settings['rho']}")
