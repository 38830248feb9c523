"""Normalisation."""

from collections.abc import Callable, Sequence

import numpy as np

from dist_engine.imperative.core import inplace
from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.conversion import as_tensor, integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format, to_format
from dist_engine.nn.functional.mistakes import warn_of_lone_values, warn_of_negative_epsilon
from dist_engine.nn.functional.windows import Size
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.nn import batch_normalization, group_normalization, layer_normalization, padding

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm"]


def batch_norm(
    x: VarBase,
    running_mean: VarBase,
    running_var: VarBase,
    weight: VarBase | None = None,
    bias: VarBase | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
) -> VarBase:
    """In training, the running statistics keep `momentum` of themselves and take the rest from this batch.

    `use_global_stats` overrides `training`: True always normalises by the running statistics, and False never.
    """
    warn_of_negative_epsilon(epsilon)
    x = from_format(x, data_format)
    weight = VarBase(np.ones_like(running_mean.array)) if weight is None else weight
    bias = VarBase(np.zeros_like(running_mean.array)) if bias is None else bias
    if not training if use_global_stats is None else use_global_stats:
        scale = weight / (running_var + epsilon).sqrt()
        return to_format(batch_normalization.channel_affine(x, running_mean, scale, bias), data_format)
    normalize = batch_normalization.batch_norm.all_outputs
    output = by_batch_statistics(normalize, x, running_mean, running_var, weight, bias, momentum, epsilon)
    return to_format(output, data_format)


def by_batch_statistics(
    normalize: Callable[..., Sequence[VarBase]],
    x: VarBase,
    running_mean: VarBase,
    running_var: VarBase,
    weight: VarBase | None,
    bias: VarBase | None,
    momentum: float,
    epsilon: float,
) -> VarBase:
    output, mean, variance, *_ = normalize(x, weight, bias, epsilon=float(epsilon))
    warn_of_lone_values(x, running_mean)
    if x.size:
        track(running_mean, mean.array, momentum)
        track(running_var, variance.array, momentum)
    return output


def track(running: VarBase, observed: Array, momentum: float) -> None:
    if not 0 <= momentum <= 1:
        warn_user(f"BatchNorm's momentum is the share of its statistics that is kept, from 0 to 1, not {momentum}")
    updated = running.array + (1 - momentum) * (observed - running.array)
    inplace.write(running, "batch_norm's running statistics", ..., updated)


def over_last_axes(
    x: VarBase, normalized_shape: Size, weight: VarBase | None, bias: VarBase | None, epsilon: float, centred: bool
) -> VarBase:
    warn_of_negative_epsilon(epsilon)
    x = as_tensor(x)
    shape = integers(normalized_shape)
    if x.array.shape[-len(shape) :] != shape:
        raise ValueError(f"at {user_line()}: the input {x.shape} does not end in normalized_shape {list(shape)}")
    # PaddlePaddle keeps these flat whatever the shape.
    weight, bias = (v.reshape(shape) if v is not None and v.ndim < len(shape) else v for v in (weight, bias))
    return layer_normalization.layer_norm(x, weight, bias, rank=len(shape), epsilon=float(epsilon), centred=centred)


def layer_norm(
    x: VarBase,
    normalized_shape: Size,
    weight: VarBase | None = None,
    bias: VarBase | None = None,
    epsilon: float = 1e-5,
) -> VarBase:
    return over_last_axes(x, normalized_shape, weight, bias, epsilon, centred=True)


def rms_norm(input: VarBase, normalized_shape: Size, weight: VarBase | None = None, eps: float = 1e-5) -> VarBase:
    return over_last_axes(input, normalized_shape, weight, None, eps, centred=False)


def group_norm(
    x: VarBase,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: VarBase | None = None,
    bias: VarBase | None = None,
    data_format: str = "NCHW",
) -> VarBase:
    warn_of_negative_epsilon(epsilon)
    x = from_format(x, data_format)
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise ValueError(f"group_norm at {user_line()}: the channels of {x.shape} form no {num_groups} equal groups")
    weight = VarBase(np.ones(x.shape[1], x.dtype, like=x.array)) if weight is None else weight
    bias = VarBase(np.zeros(x.shape[1], x.dtype, like=x.array)) if bias is None else bias
    output = group_normalization.group_norm(x, weight, bias, groups=int(num_groups), epsilon=float(epsilon))
    return to_format(output, data_format)


def instance_norm(
    x: VarBase,
    running_mean: VarBase | None = None,
    running_var: VarBase | None = None,
    weight: VarBase | None = None,
    bias: VarBase | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
) -> VarBase:
    """Each channel of each sample by its own statistics. PaddlePaddle takes running ones, and ignores them."""
    if running_mean is not None or running_var is not None or not use_input_stats:
        raise ValueError("instance_norm does not support running_mean, running_var or use_input_stats=False")
    x = from_format(x, data_format)
    if x.ndim < 2:
        raise ValueError(f"instance_norm at {user_line()}: the input must be [batch, channels, ...], not {x.shape}")
    return to_format(group_norm(x, x.shape[1], eps, weight, bias), data_format)


def local_response_norm(
    x: VarBase, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0, data_format: str = "NCHW"
) -> VarBase:
    """`x / (k + alpha * m) ** beta`, where m is the mean square of the `size` channels around each one."""
    x = from_format(x, data_format)
    if x.ndim < 3 or size < 1:
        raise ValueError(f"local_response_norm at {user_line()}: needs 3 or more dimensions and a positive size")
    widths = ((0, 0), (size // 2, (size - 1) // 2), *[(0, 0)] * (x.ndim - 2))
    squares = padding.pad(x * x, widths=widths, mode="constant", value=0.0)
    total = sum(squares[:, first : first + x.shape[1]] for first in range(size))
    return to_format(x / (total * (alpha / size) + k) ** beta, data_format)
