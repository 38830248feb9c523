"""Warnings about calls that have a result, though seldom the one that was meant."""

import math
import weakref
from typing import Any

import numpy as np

from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.graph import Version
from dist_engine.imperative.core.modes import is_grad_enabled
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import to_host

ROUNDING = 1e-4  # How far a computed probability may stray.
LONE_BATCHES = 3  # An epoch's last batch may leave a worker one sample, and recomputation runs it twice.

# For each running mean, how many batches in a row have had one value a channel.
_lone_batches: "weakref.WeakKeyDictionary[Version, int]" = weakref.WeakKeyDictionary()


def warn_of_stretched_labels(name: str, input: VarBase, label: Any, error: VarBase) -> None:
    """One number may be the label of everything."""
    shape = label.array.shape if isinstance(label, VarBase) else np.shape(label)
    if shape and not input.array.size == math.prod(shape) == error.array.size and error.array.size:
        warn_user(
            f"{name}: the input {input.shape} and the labels {list(shape)} broadcast to {error.shape}, which compares "
            "an output with several labels or a label with several outputs. Give both one shape."
        )


def warn_of_improbable(subject: str, x: VarBase) -> None:
    if x.array.size and (x.array.min() < -ROUNDING or x.array.max() > 1 + ROUNDING):
        warn_user(f"{subject} must be from 0 to 1, and some are not")


def shows_only_later_keys(mask: Array) -> bool:
    return bool(not mask[..., -1, :].any() and mask.any() and not np.tril(to_host(mask)).any())


def warn_of_foreign_mask(mask: VarBase, scores: Shape) -> None:
    """Masks that were written for another convention."""
    values = mask.array
    if not values.size:
        return
    batch, heads, queries, _ = scores
    if mask.dtype.kind == "f":
        if mask.stop_gradient and values.min() == 0 and values.max() == 1 and ((values == 0) | (values == 1)).all():
            warn_user("a float attention mask is added to the scores, so 0 and 1 hide nothing. Use astype('bool').")
    elif values.min() < 0:
        warn_user("an integer attention mask hides keys where it is 0. To add it to the scores, make it a float.")
    elif mask.ndim == 3 and len(values) == batch == heads > 1:
        warn_user(
            f"an attention mask of {mask.shape} holds a mask for each head, not for each sample. "
            "Write mask[:, None] for samples, or mask[None] for heads."
        )
    elif values.shape[-2:] == (queries, queries) and shows_only_later_keys(values):
        warn_user("this attention mask shows each query only later keys. True means visible here, so invert it.")


def warn_of_lone_values(x: VarBase, running_mean: VarBase) -> None:
    """For BatchNorm in training. A worker's share of a global batch may be so small now and then."""
    if x.array.size != x.array.shape[1]:
        _lone_batches.pop(running_mean.version, None)
        return
    count = _lone_batches[running_mean.version] = _lone_batches.get(running_mean.version, 0) + 1
    if count >= LONE_BATCHES or not randomness.state().open_batches:
        warn_user(
            "BatchNorm in training got one value a channel, so its output is its bias and no gradient passes it. "
            "Give each worker and micro-batch more samples, use SyncBatchNorm or LayerNorm, or call eval() to predict."
        )


def warn_of_negative_epsilon(epsilon: float) -> None:
    if epsilon < 0:
        warn_user(f"epsilon is added to a variance and must not be negative, and is {epsilon}")


def warn_of_trained_labels(name: str, label: VarBase) -> None:
    if not label.stop_gradient and is_grad_enabled():
        warn_user(f"{name} gives its labels a gradient, and PaddlePaddle's does not. To leave it out, detach() them.")
