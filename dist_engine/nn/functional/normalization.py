"""Normalisation."""

import numpy as np

from dist_engine.imperative.varbase import VarBase
from dist_engine_ops import batch_normalization
from dist_engine_ops.arrays import Array


def batch_norm(
    x: VarBase,
    running_mean: VarBase,
    running_var: VarBase,
    weight: VarBase | None = None,
    bias: VarBase | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
) -> VarBase:
    """In training, the running statistics keep `momentum` of themselves and take the rest from this batch."""
    weight = VarBase(np.ones_like(running_mean.array)) if weight is None else weight
    bias = VarBase(np.zeros_like(running_mean.array)) if bias is None else bias
    if not training:
        return batch_normalization.channel_affine(x, running_mean, weight / (running_var + epsilon).sqrt(), bias)
    output, mean, variance = batch_normalization.batch_norm.all_outputs(x, weight, bias, epsilon=float(epsilon))
    if x.size:
        track(running_mean, mean.array, momentum)
        track(running_var, variance.array, momentum)
    return output


def track(running: VarBase, observed: Array, momentum: float) -> None:
    running.array += (1 - momentum) * (observed - running.array)
    running.version.bump("batch_norm's running statistics")
