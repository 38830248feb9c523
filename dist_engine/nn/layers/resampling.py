"""Layers that resize, pad and rearrange images."""

from typing import Any

from dist_engine.imperative.functions.conversion import integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layers.stateless import Stateless

__all__ = [
    "ChannelShuffle",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "PixelShuffle",
    "PixelUnshuffle",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]


class Upsample(Stateless):
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__(
            functional.interpolate,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            align_mode=align_mode,
            data_format=data_format,
            recompute_scale_factor=recompute_scale_factor,
        )


class UpsamplingNearest2D(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None, data_format: str = "NCHW") -> None:
        super().__init__(size, scale_factor, "nearest", data_format=data_format)


class UpsamplingBilinear2D(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None, data_format: str = "NCHW") -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True, data_format=data_format)


class PixelShuffle(Stateless):
    def __init__(self, upscale_factor: int, data_format: str = "NCHW") -> None:
        super().__init__(functional.pixel_shuffle, upscale_factor=upscale_factor, data_format=data_format)


class PixelUnshuffle(Stateless):
    def __init__(self, downscale_factor: int, data_format: str = "NCHW") -> None:
        super().__init__(functional.pixel_unshuffle, downscale_factor=downscale_factor, data_format=data_format)


class ChannelShuffle(Stateless):
    def __init__(self, groups: int, data_format: str = "NCHW") -> None:
        super().__init__(functional.channel_shuffle, groups=groups, data_format=data_format)


def _padded(x: VarBase, padding: Any, mode: str, value: float, data_format: str) -> VarBase:
    """`padding` may also be one number for every side."""
    sides = integers(padding)
    if len(sides) == 1:
        sides *= 2 * (len(data_format) - 2)
    return functional.pad(x, sides, mode, value, data_format)


class Pad1D(Stateless):
    def __init__(self, padding: Any, mode: str = "constant", value: float = 0.0, data_format: str = "NCL") -> None:
        super().__init__(_padded, padding=padding, mode=mode, value=value, data_format=data_format)


class Pad2D(Stateless):
    def __init__(self, padding: Any, mode: str = "constant", value: float = 0.0, data_format: str = "NCHW") -> None:
        super().__init__(_padded, padding=padding, mode=mode, value=value, data_format=data_format)


class Pad3D(Stateless):
    def __init__(self, padding: Any, mode: str = "constant", value: float = 0.0, data_format: str = "NCDHW") -> None:
        super().__init__(_padded, padding=padding, mode=mode, value=value, data_format=data_format)


class ZeroPad1D(Pad1D):
    def __init__(self, padding: Any, data_format: str = "NCL") -> None:
        super().__init__(padding, data_format=data_format)


class ZeroPad2D(Pad2D):
    def __init__(self, padding: Any, data_format: str = "NCHW") -> None:
        super().__init__(padding, data_format=data_format)


class ZeroPad3D(Pad3D):
    def __init__(self, padding: Any, data_format: str = "NCDHW") -> None:
        super().__init__(padding, data_format=data_format)
