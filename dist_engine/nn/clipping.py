"""Gradient clipping, given to an optimizer as `grad_clip`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dist_engine.imperative.core.errors import warn_user
from dist_engine_ops.core.arrays import Array

SHRINK = 2.0**-80  # It brings the square of any float32 into range, and as a power of two it rounds nothing.


def rescale(gradients: Sequence[Array], factor: float) -> None:
    for gradient in gradients:
        gradient *= factor


@dataclass
class ClipGradByGlobalNorm:
    """Scale all gradients alike, so that their joint L2 norm is at most `clip_norm`."""

    clip_norm: float

    def __post_init__(self) -> None:
        if not self.clip_norm > 0:
            raise ValueError(f"clip_norm must be positive, not {self.clip_norm}")

    def __call__(self, gradients: Sequence[Array], global_norm: Callable[[], float]) -> None:
        if (norm := global_norm()) > self.clip_norm:
            if math.isinf(norm):  # Perhaps only the squares overflowed, and dividing by it would lose the step.
                rescale(gradients, SHRINK)
                norm = max(global_norm(), self.clip_norm * SHRINK)
            rescale(gradients, self.clip_norm / norm)


@dataclass
class ClipGradByValue:
    """Limit each element to [min, max]. `min` defaults to `-max`."""

    max: float
    min: float | None = None

    def __call__(self, gradients: Sequence[Array], global_norm: Callable[[], float]) -> None:
        if (low := -self.max if self.min is None else self.min) > self.max:
            warn_user(f"{self} makes every gradient {self.max}. Its first argument is the upper bound.")
        for gradient in gradients:
            np.clip(gradient, low, self.max, out=gradient)
