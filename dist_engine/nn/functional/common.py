"""Linear maps, dropout and padding."""

from typing import Any

from dist_engine.comm.job.world import joined_rank
from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.conversion import Axes, as_float, as_tensor, axis_of, integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.activations import SELU_ALPHA, SELU_SCALE
from dist_engine.nn.functional.formats import is_channels_last
from dist_engine_ops.core.arrays import Array, Pair, Shape
from dist_engine_ops.nn import dropout as dropout_ops
from dist_engine_ops.nn import padding
from dist_engine_ops.tensor import products
from dist_engine_ops.tensor.batch_shapes import filled_after

__all__ = ["alpha_dropout", "bilinear", "dropout", "dropout2d", "dropout3d", "linear", "pad", "zeropad2d"]

NUMPY_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def linear(x: VarBase, weight: VarBase, bias: VarBase | None = None) -> VarBase:
    """`x @ weight + bias`, with `weight` as [inputs, outputs]."""
    return products.linear(as_tensor(x), weight, bias)


def bilinear(x1: VarBase, x2: VarBase, weight: VarBase, bias: VarBase | None = None) -> VarBase:
    """`x1 @ weight[k] @ x2 + bias[0, k]` for each sample and each output `k`."""
    x1, x2, weight = as_tensor(x1), as_tensor(x2), as_tensor(weight)
    if weight.ndim != 3 or [x1.shape, x2.shape] != [[*x1.shape[:1], length] for length in weight.shape[1:]]:
        raise ValueError(f"bilinear at {user_line()}: {x1.shape} and {x2.shape} do not fit the weight {weight.shape}")
    pairs = (x1[:, :, None] * x2[:, None]).flatten(1)
    return linear(pairs, weight.flatten(1).T, None if bias is None else as_tensor(bias).flatten())


def require_rate(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout's p must be from 0 to 1, not {p}")


def dropout(
    x: VarBase, p: float = 0.5, axis: Axes = None, training: bool = True, *, mode: str = "upscale_in_train"
) -> VarBase:
    """A sample's mask depends on the seed, the step and its position in the global batch, not on the worker.

    With `axis`, the mask varies along those axes only.
    """
    require_rate(p)
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        raise ValueError(f"dropout's mode must be 'upscale_in_train' or 'downscale_in_infer', not {mode!r}")
    x = as_tensor(x)
    if not training or p == 0:
        return x * (1 - p) if mode == "downscale_in_infer" else x
    settings = {"rate": float(p), "scale": dropout_ops.upscale(float(p)) if mode == "upscale_in_train" else 1.0}
    if axis is None:
        return _masked(x, settings, may_hold_samples=not x.persistable)
    axes = {axis_of("dropout", each, x.ndim) for each in integers(axis)}
    ones = filled_after(x, shape=tuple(None if each in axes else 1 for each in range(x.ndim)), value=1.0)
    if 0 in axes:
        return x * _masked(ones, settings, may_hold_samples=not x.persistable)
    # A mask that all samples share takes no elements for each sample, so every worker numbers it from 0.
    return x * dropout_ops.dropout(ones, randomness.mask_key([0], joined_rank()), **settings)


def next_mask(shape: Shape, may_hold_samples: bool = True) -> tuple[Array, int]:
    """The key of the next dropout mask, and the axis along which its samples lie."""
    if (axis := randomness.mask_axis(shape, may_hold_samples)) is None:
        return randomness.mask_key(None, joined_rank()), 0
    numbered = [shape[each] for each in dropout_ops.samples_first(len(shape), axis)] if axis else shape
    return randomness.mask_key(numbered, joined_rank()), axis


def _masked(x: VarBase, settings: dict[str, float], may_hold_samples: bool) -> VarBase:
    key, axis = next_mask(x.array.shape, may_hold_samples)
    return as_tensor(dropout_ops.dropout_by_sample(x, key, axis, **settings))


def _channel_dropout(rank: int, x: VarBase, p: float, training: bool, data_format: str) -> VarBase:
    x = as_tensor(x)
    channels = -1 if is_channels_last(data_format) else 1
    if not x.ndim == len(data_format) == rank + 2:
        raise ValueError(
            f"dropout{rank}d at {user_line()}: the input {x.shape} and data_format {data_format!r} must have "
            f"{rank + 2} dimensions"
        )
    return dropout(x, p, [0, channels], training)


def dropout2d(x: VarBase, p: float = 0.5, training: bool = True, data_format: str = "NCHW") -> VarBase:
    """Drop whole channels of each sample."""
    return _channel_dropout(2, x, p, training, data_format)


def dropout3d(x: VarBase, p: float = 0.5, training: bool = True, data_format: str = "NCDHW") -> VarBase:
    return _channel_dropout(3, x, p, training, data_format)


def alpha_dropout(x: VarBase, p: float = 0.5, training: bool = True) -> VarBase:
    """Dropped elements take SELU's lowest value. The result is then scaled and shifted to mean 0 and variance 1."""
    x = as_float(x)
    if not training or not 0 < p < 1:
        return dropout(x, p, training=training)
    ones = filled_after(x, shape=(None,) * x.ndim, value=1.0)
    kept = _masked(ones, {"rate": float(p), "scale": 1.0}, may_hold_samples=not x.persistable)
    lowest = -SELU_ALPHA * SELU_SCALE
    return x.masked_fill(kept == 0, lowest).subtract(p * lowest).divide(((1 - p) * (1 + p * lowest**2)) ** 0.5)


def pad(
    x: VarBase,
    pad: Any,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
) -> VarBase:
    """`pad` holds a before and an after for every axis, or for the spatial axes from the last one backwards."""
    if mode not in NUMPY_PAD_MODES:
        raise ValueError(f"pad's mode must be one of {', '.join(NUMPY_PAD_MODES)}, not {mode!r}")
    if value and mode != "constant":
        warn_user(f"pad's value has no effect in mode {mode!r}")
    x = as_tensor(x)
    sides = integers(pad)
    pairs: list[Pair] = list(zip(sides[::2], sides[1::2], strict=False))
    channels_last = data_format is not None and is_channels_last(data_format)
    kept_last = int(channels_last and len(pairs) == x.ndim - 2)
    if channels_last and 0 < len(pairs) < x.ndim - 2:
        warn_user(f"pad's data_format needs two numbers for every spatial axis; {list(sides)} begins at the channels")
    if len(sides) % 2 or len(pairs) > x.ndim:
        raise ValueError(f"pad at {user_line()}: {list(sides)} is not two numbers each for some axes of {x.shape}")
    if len(pairs) < x.ndim or not pad_from_left_axis:
        pairs = [(0, 0)] * (x.ndim - len(pairs) - kept_last) + pairs[::-1] + [(0, 0)] * kept_last
    widths = tuple((max(before, 0), max(after, 0)) for before, after in pairs)
    padded = padding.pad(x, widths=widths, mode=NUMPY_PAD_MODES[mode], value=float(value)) if x.ndim else x
    if min(sides, default=0) >= 0:
        return padded
    if any(before + length + after < 0 for (before, after), length in zip(pairs, x.shape, strict=True)):
        raise ValueError(f"pad at {user_line()}: {list(sides)} removes more than {x.shape} holds")
    return padded[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]


def zeropad2d(x: VarBase, padding: Any, data_format: str = "NCHW") -> VarBase:
    return pad(x, padding, data_format=data_format)
