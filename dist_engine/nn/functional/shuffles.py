"""Moving values between an image's channels and its pixels."""

import operator

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import from_format, to_format

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]


def _divided(name: str, length: int, factor: int, power: int = 1) -> int:
    if operator.index(factor) < 1 or length % factor**power:
        raise ValueError(f"{name} at {user_line()}: a length of {length} does not divide into {factor**power} parts")
    return int(length // factor**power)


def pixel_shuffle(x: VarBase, upscale_factor: int, data_format: str = "NCHW") -> VarBase:
    """Each run of `upscale_factor ** 2` channels becomes a square of pixels."""
    x = from_format(x, data_format, 4)
    batch, channels, height, width = x.shape
    side = upscale_factor
    channels = _divided("pixel_shuffle", channels, side, 2)
    squares = x.reshape([batch, channels, side, side, height, width]).transpose([0, 1, 4, 2, 5, 3])
    return to_format(squares.reshape([batch, channels, height * side, width * side]), data_format)


def pixel_unshuffle(x: VarBase, downscale_factor: int, data_format: str = "NCHW") -> VarBase:
    x = from_format(x, data_format, 4)
    batch, channels = x.shape[:2]
    side = downscale_factor
    height, width = (_divided("pixel_unshuffle", length, side) for length in x.shape[2:])
    squares = x.reshape([batch, channels, height, side, width, side]).transpose([0, 1, 3, 5, 2, 4])
    return to_format(squares.flatten(1, 3), data_format)


def channel_shuffle(x: VarBase, groups: int, data_format: str = "NCHW") -> VarBase:
    """Interleave the channels of `groups` equal groups."""
    x = from_format(x, data_format, 4)
    batch, channels, height, width = x.shape
    grouped = x.reshape([batch, groups, _divided("channel_shuffle", channels, groups), height, width])
    return to_format(grouped.transpose([0, 2, 1, 3, 4]).flatten(1, 2), data_format)
