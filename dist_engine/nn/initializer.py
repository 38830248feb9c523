"""Starting values for parameters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dist_engine.imperative import randomness
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.arrays import Array, Shape

__all__ = ["Assign", "Constant", "Initializer", "Normal", "Uniform", "XavierUniform"]


class Initializer:
    def values(self, shape: Shape) -> Array:
        raise NotImplementedError

    def __call__(self, param: VarBase) -> None:
        param.set_value(self.values(param.array.shape))


def fans(shape: Shape) -> tuple[int, int]:
    """Inputs and outputs per unit, for Linear's [inputs, outputs] and convolution's [outputs, inputs, *window]."""
    if len(shape) <= 2:
        return (shape[0], shape[-1]) if shape else (1, 1)
    return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])


@dataclass
class Constant(Initializer):
    value: float = 0.0

    def values(self, shape: Shape) -> Array:
        return np.full(shape, self.value)


@dataclass
class Assign(Initializer):
    value: Any

    def values(self, shape: Shape) -> Array:
        return np.asarray(self.value).reshape(shape)


@dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0

    def values(self, shape: Shape) -> Array:
        return randomness.generator().uniform(self.low, self.high, shape)


@dataclass
class Normal(Initializer):
    mean: float = 0.0
    std: float = 1.0

    def values(self, shape: Shape) -> Array:
        return randomness.generator().normal(self.mean, self.std, shape)


@dataclass
class XavierUniform(Initializer):
    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0

    def values(self, shape: Shape) -> Array:
        fan_in, fan_out = fans(shape)
        limit = self.gain * math.sqrt(6 / max((self.fan_in or fan_in) + (self.fan_out or fan_out), 1))
        return Uniform(-limit, limit).values(shape)
