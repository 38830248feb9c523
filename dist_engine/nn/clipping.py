"""Gradient clipping, by an object that an optimizer gets as `grad_clip`, or by a call between backward and step."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dist_engine.base.ranges import overlap
from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.conversion import to_tensor
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import to_host
from dist_engine_ops.core.selected_rows import SelectedRows

SHRINK = 2.0**-80  # It brings the square of any float32 into range, and as a power of two it rounds nothing.
NORM_EPSILON = 1e-6  # PaddlePaddle and PyTorch add it to the norm that they divide by.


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


class ClipGradByNorm(ClipGradByGlobalNorm):
    """Scale each parameter's gradient by itself, so that its L2 norm is at most `clip_norm`."""

    per_parameter = True  # So an optimizer calls it with one gradient at a time.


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


def gradients_to_change(parameters: Iterable[VarBase] | VarBase, caller: str) -> dict[VarBase, Array]:
    """The stored arrays. A sparse gradient then has each row once."""
    gradients = {}
    for parameter in [parameters] if isinstance(parameters, VarBase) else parameters:
        accumulator = parameter.gradient_accumulator()
        if isinstance(accumulator.gradient, SelectedRows):
            accumulator.assign(accumulator.gradient.merged())
        if (gradient := accumulator.gradient) is not None:
            gradients[parameter] = gradient.values if isinstance(gradient, SelectedRows) else gradient
            accumulator.version.bump(caller)
    if not gradients:
        warn_user(f"{caller} does nothing, as no parameter has a gradient. Call it between backward() and step().")
    return gradients


def partial_norm(values: Array, order: float) -> float:
    """Before any root. NumPy's own sum, unlike BLAS's, rounds alike on every processor."""
    sizes = np.abs(to_host(values))
    if order == math.inf:
        return float(sizes.max(initial=0))
    return float((np.square(sizes, dtype=np.float64) if order == 2 else sizes).sum(dtype=np.float64))


def joint_norm(gradients: dict[VarBase, Array], order: float) -> float:
    """Under a sharded optimizer a worker holds the average of its own range only, and this is a collective."""
    parts, own_parts = [], []
    shard = None
    for parameter, gradient in gradients.items():
        if (slot := parameter.slot) is None or slot.bucket.shard is None:
            parts.append(partial_norm(gradient, order))
        else:
            shard = slot.bucket.shard
            owned = overlap(slot.start, slot.stop, slot.bucket.owned)
            own_parts.append(partial_norm(slot.bucket.gradients[owned], order))
    if shard is not None:
        parts += [part for theirs in shard.gather(own_parts) for part in theirs]
    if order == math.inf:
        return float(np.max(parts, initial=0))
    return math.sqrt(math.fsum(parts)) if order == 2 else math.fsum(parts)


def clip_grad_norm_(
    parameters: Iterable[VarBase] | VarBase, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> VarBase:
    """Scale the gradients alike, so that their joint norm is at most `max_norm`. Returns the norm that they had."""
    if float(norm_type) not in (1, 2, math.inf):
        raise ValueError(f"clip_grad_norm_: norm_type must be 1, 2 or inf, not {norm_type}")
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm must not be negative, and is {max_norm}")
    gradients = gradients_to_change(parameters, "clip_grad_norm_")
    with np.errstate(all="ignore"):
        norm = joint_norm(gradients, float(norm_type))
        if error_if_nonfinite and not math.isfinite(norm):
            raise RuntimeError(f"clip_grad_norm_ at {user_line()}: the gradients' norm is {norm}, which is non-finite")
        if not (factor := float(max_norm) / (norm + NORM_EPSILON)) >= 1:
            rescale(list(gradients.values()), factor)
        return to_tensor(norm, next((each.real.dtype for each in gradients.values()), None))


def clip_grad_value_(parameters: Iterable[VarBase] | VarBase, clip_value: float) -> None:
    """Limit each element of the gradients to [-clip_value, clip_value]."""
    if not (limit := float(clip_value)) >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must not be negative, and is {clip_value}")
    for gradient in gradients_to_change(parameters, "clip_grad_value_").values():
        np.clip(gradient, -limit, limit, out=gradient)
