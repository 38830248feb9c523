"""Moving values between an image's channels and its pixels."""

import math
import operator
from typing import TypeAlias

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format, to_format
from dist_engine_ops.core.arrays import is_channels_last

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]

Axes: TypeAlias = tuple[str, ...]  # The channels, height and width, each as a letter for each of its factors.
FOLDED, SPREAD = ("cij", "h", "w"), ("c", "hi", "wj")


def _divided(name: str, length: int, factor: int, power: int = 1) -> int:
    if operator.index(factor) < 1 or length % factor**power:
        raise ValueError(f"{name} at {user_line()}: a length of {length} does not divide into {factor**power} parts")
    return int(length // factor**power)


def _rearranged(x: VarBase, old: Axes, new: Axes, **lengths: int) -> VarBase:
    """It is one copy, in the layout that `x` has."""
    layout = "NHWC" if is_channels_last(x.array) else "NCHW"
    old, new = ((*axes[1:], axes[0]) if layout == "NHWC" else axes for axes in (old, new))
    letters = "".join(old)
    split = to_format(x, layout).reshape([x.shape[0], *(lengths[letter] for letter in letters)])
    moved = split.transpose([0, *(1 + letters.index(letter) for letter in "".join(new))])
    shape = [math.prod(lengths[letter] for letter in axis) for axis in new]
    return from_format(moved.reshape([x.shape[0], *shape]), layout)


def pixel_shuffle(x: VarBase, upscale_factor: int, data_format: str = "NCHW") -> VarBase:
    """Each run of `upscale_factor ** 2` channels becomes a square of pixels."""
    x = from_format(x, data_format, 4)
    _, channels, height, width = x.shape
    side = upscale_factor
    channels = _divided("pixel_shuffle", channels, side, 2)
    return to_format(_rearranged(x, FOLDED, SPREAD, c=channels, h=height, w=width, i=side, j=side), data_format)


def pixel_unshuffle(x: VarBase, downscale_factor: int, data_format: str = "NCHW") -> VarBase:
    x = from_format(x, data_format, 4)
    side = downscale_factor
    height, width = (_divided("pixel_unshuffle", length, side) for length in x.shape[2:])
    return to_format(_rearranged(x, SPREAD, FOLDED, c=x.shape[1], h=height, w=width, i=side, j=side), data_format)


def channel_shuffle(x: VarBase, groups: int, data_format: str = "NCHW") -> VarBase:
    """Interleave the channels of `groups` equal groups."""
    x = from_format(x, data_format, 4)
    _, channels, height, width = x.shape
    lengths = {"g": groups, "c": _divided("channel_shuffle", channels, groups), "h": height, "w": width}
    return to_format(_rearranged(x, ("gc", "h", "w"), ("cg", "h", "w"), **lengths), data_format)
