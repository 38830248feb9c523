"""Linear maps, dropout and padding."""

from typing import Any

from dist_engine.comm.job.world import joined_rank
from dist_engine.imperative import randomness
from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.conversion import Axes, as_tensor, axis_of, integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import is_channels_last
from dist_engine_ops.core.arrays import Pair
from dist_engine_ops.nn import dropout as dropout_ops
from dist_engine_ops.nn import padding
from dist_engine_ops.tensor import products
from dist_engine_ops.tensor.batch_shapes import filled_after

__all__ = ["dropout", "linear", "pad"]

NUMPY_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def linear(x: VarBase, weight: VarBase, bias: VarBase | None = None) -> VarBase:
    """`x @ weight + bias`, with `weight` as [inputs, outputs]."""
    return products.linear(as_tensor(x), weight, bias)


def dropout(
    x: VarBase, p: float = 0.5, axis: Axes = None, training: bool = True, *, mode: str = "upscale_in_train"
) -> VarBase:
    """A sample's mask depends on the seed, the step and its position in the global batch, not on the worker.

    With `axis`, the mask varies along those axes only.
    """
    if not 0 <= p <= 1:
        raise ValueError(f"dropout's p must be from 0 to 1, not {p}")
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        raise ValueError(f"dropout's mode must be 'upscale_in_train' or 'downscale_in_infer', not {mode!r}")
    x = as_tensor(x)
    if not training or p == 0:
        return x * (1 - p) if mode == "downscale_in_infer" else x
    settings = {"rate": float(p), "scale": 0.0 if p == 1 else 1 / (1 - float(p)) if mode == "upscale_in_train" else 1.0}
    if axis is None:
        return _masked(x, settings, may_hold_samples=not x.persistable)
    axes = {axis_of("dropout", each, x.ndim) for each in integers(axis)}
    ones = filled_after(x, shape=tuple(None if each in axes else 1 for each in range(x.ndim)), value=1.0)
    if 0 in axes:
        return x * _masked(ones, settings, may_hold_samples=not x.persistable)
    # A mask that all samples share takes no elements for each sample, so every worker numbers it from 0.
    return x * dropout_ops.dropout(ones, randomness.mask_key([0], joined_rank()), **settings)


def _masked(x: VarBase, settings: dict[str, float], may_hold_samples: bool) -> VarBase:
    """A mask's elements are numbered sample after sample, so that axis is brought to the front."""
    axis = randomness.mask_axis(x.array.shape, may_hold_samples)
    if not axis:
        return dropout_ops.dropout(x, randomness.mask_key(None if axis is None else x.shape, joined_rank()), **settings)
    swap = [{0: axis, axis: 0}.get(each, each) for each in range(x.ndim)]
    swapped: VarBase = x.transpose(swap)
    masked: VarBase = dropout_ops.dropout(
        swapped, randomness.mask_key(swapped.shape, joined_rank()), **settings
    ).transpose(swap)
    return masked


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
