"""Penalties on weights, which an optimizer adds to their gradients after clipping."""

from dataclasses import dataclass

import numpy as np

from dist_engine_ops.core.arrays import Array

__all__ = ["L1Decay", "L2Decay"]


@dataclass(frozen=True)
class Regularizer:
    """It is frozen, as an optimizer would not notice a change."""

    coeff: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "coeff", float(self.coeff))
        if not self.coeff >= 0:
            raise ValueError(f"{type(self).__name__}'s coeff must not be negative, and is {self.coeff}")

    def terms(self, values: Array) -> Array:
        """What each element adds to the loss."""
        raise NotImplementedError

    def gradient(self, values: Array) -> Array:
        raise NotImplementedError


class L1Decay(Regularizer):
    """The penalty `coeff * sum(abs(w))`."""

    def terms(self, values: Array) -> Array:
        return self.coeff * np.abs(values)

    def gradient(self, values: Array) -> Array:
        return self.coeff * np.sign(values)


class L2Decay(Regularizer):
    """The penalty `coeff / 2 * sum(w * w)`, which is also what a number means as `weight_decay`."""

    def terms(self, values: Array) -> Array:
        return self.coeff / 2 * values * values

    def gradient(self, values: Array) -> Array:
        return self.coeff * values
