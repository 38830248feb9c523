"""Starting values for parameters."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array, Shape

__all__ = [
    "Assign",
    "Constant",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
]

GAINS = {"relu": math.sqrt(2), "tanh": 5 / 3, "selu": 3 / 4, "sigmoid": 1, "linear": 1}
GAINS |= {f"conv{rank}d{kind}": 1 for rank in (1, 2, 3) for kind in ("", "_transpose")}

_skipping = ContextVar("skipping", default=False)


@contextmanager
def skipping_initializers() -> Iterator[None]:
    """New parameters stay zero, for a model whose weights are about to be loaded."""
    token = _skipping.set(True)
    try:
        yield
    finally:
        _skipping.reset(token)


class Initializer:
    def values(self, shape: Shape) -> Array:
        raise NotImplementedError

    def __call__(self, param: VarBase, block: None = None) -> None:
        if not _skipping.get():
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
        values = np.asarray(self.value)
        if values.size != math.prod(shape):
            raise ValueError(
                f"Assign has values of shape {list(values.shape)} for a parameter of shape {list(shape)}. "
                "Create the parameter with the shape of its values."
            )
        if values.ndim == len(shape) and values.squeeze().shape != tuple(size for size in shape if size != 1):
            warn_user(f"Assign reshapes values of {list(values.shape)} to {list(shape)}, and does not transpose them")
        return values.reshape(shape)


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
class TruncatedNormal(Initializer):
    """A normal distribution without the values outside [a, b]. The bounds are values, not deviations."""

    mean: float = 0.0
    std: float = 1.0
    a: float = -2.0
    b: float = 2.0

    def values(self, shape: Shape) -> Array:
        if not (self.a < self.b and self.std > 0):
            raise ValueError(f"{self} needs a below b and a positive std")
        if not self.a - 2 * self.std <= self.mean <= self.b + 2 * self.std:
            warn_user(f"{self} has its mean far outside a and b, which are values and not deviations")
        normal = NormalDist(self.mean, self.std)
        shares = Uniform(normal.cdf(self.a), normal.cdf(self.b)).values(shape).clip(1e-300, 1 - 2**-53)
        return np.vectorize(normal.inv_cdf, otypes=[float])(shares).clip(self.a, self.b)


def uniform_with(deviation: float, shape: Shape) -> Array:
    return Uniform(-math.sqrt(3) * deviation, math.sqrt(3) * deviation).values(shape)


@dataclass
class Xavier(Initializer):
    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0

    def deviation(self, shape: Shape) -> float:
        fan_in, fan_out = fans(shape)
        return self.gain * math.sqrt(2 / max((self.fan_in or fan_in) + (self.fan_out or fan_out), 1))


class XavierUniform(Xavier):
    def values(self, shape: Shape) -> Array:
        return uniform_with(self.deviation(shape), shape)


class XavierNormal(Xavier):
    def values(self, shape: Shape) -> Array:
        return Normal(std=self.deviation(shape)).values(shape)


@dataclass
class Orthogonal(Initializer):
    """As a matrix with a row for each index of the first axis, its rows or its columns are orthonormal."""

    gain: float = 1.0

    def values(self, shape: Shape) -> Array:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal needs 2 dimensions or more, not {list(shape)}")
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(Normal().values((max(rows, columns), min(rows, columns))))
        q = q * np.sign(np.diag(r))  # Without LAPACK's choice of signs, all such matrices are equally likely.
        return self.gain * (q if rows >= columns else q.T).reshape(shape)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """`param` is the slope of "leaky_relu"."""
    slope = 0.01 if param is None else param
    gains = GAINS | {"leaky_relu": math.sqrt(2 / (1 + slope**2))}
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {', '.join(gains)}, not {nonlinearity!r}")
    return gains[nonlinearity]


@dataclass
class Kaiming(Initializer):
    fan_in: float | None = None
    negative_slope: float = 0.0
    nonlinearity: str = "relu"
    mode: str = "fan_in"

    def deviation(self, shape: Shape) -> float:
        gain = calculate_gain(self.nonlinearity, self.negative_slope)
        if self.mode not in ("fan_in", "fan_out") or (self.mode == "fan_out" and self.fan_in is not None):
            raise ValueError(f"mode must be 'fan_in', or 'fan_out' with no fan_in given, not {self.mode!r}")
        if self.negative_slope and self.nonlinearity != "leaky_relu":
            warn_user(f"negative_slope has no effect unless nonlinearity is 'leaky_relu', not {self.nonlinearity!r}")
        return gain / math.sqrt(max(self.fan_in or fans(shape)[self.mode == "fan_out"], 1))


class KaimingUniform(Kaiming):
    def values(self, shape: Shape) -> Array:
        return uniform_with(self.deviation(shape), shape)


class KaimingNormal(Kaiming):
    def values(self, shape: Shape) -> Array:
        return Normal(std=self.deviation(shape)).values(shape)
