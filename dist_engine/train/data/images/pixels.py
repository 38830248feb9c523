"""An image file as the pixels that a model gets. docs/export.md specifies this, and stored runs depend on it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dist_engine.base.extras import optional
from dist_engine.train.data.images.files import Depth, deep_pixels, depth_of, opened, read_image, upright
from dist_engine_ops.core.arrays import Array

WHITE = 255
LUMA = np.array([[0.299], [0.587], [0.114]])  # As Pillow converts colour to grey.
FULL_RANGES = {"integer": [0.0, 65535.0], "float": [0.0, 1.0]}


@dataclass
class Tones:
    """The same for all images of a run: a scale of each image's own would lose its brightness."""

    ranges: dict[str, list[float]] = field(default_factory=dict)  # Black and white, for each depth that training had.
    clip: bool = False  # Whether values beyond them become black and white.
    background: int = WHITE  # The grey that shows where an image is transparent.

    def range_of(self, depth: Depth) -> list[float]:
        return self.ranges.get(depth, FULL_RANGES[depth])

    def fix_range(self, black_and_white: tuple[float, float]) -> None:
        self.ranges = {depth: list(black_and_white) for depth in get_args(Depth)}
        self.clip = True


def decode(path: Path, size: tuple[int, int], channels: int, tones: Tones | None = None) -> Array:
    """[channels, height, width] from 0 to 255: upright, scaled to cover `size`, and trimmed to it about the centre."""
    return read_image(lambda: decoded(path, size, channels, tones), path)


def decoded(path: Path, size: tuple[int, int], channels: int, tones: Tones | None) -> Array:
    with opened(path) as image:
        if tones is not None and (depth := depth_of(image)):
            return resized_deep(toned(*deep_pixels(path, image), depth, tones), size, channels)
        image.draft(None, (2 * max(size),) * 2)  # A large JPEG decodes much faster at a fraction of its size.
        shown = upper_8_bits(upright(image)) if tones is None else upright(image)
        shown = opaque(shown, WHITE if tones is None else tones.background)
        pixels = resized(shown.convert("L" if channels == 1 else "RGB"), size)
    return pixels.reshape(*size, channels).transpose(2, 0, 1)


def resized(image: Any, size: tuple[int, int]) -> Array:
    bicubic = optional("PIL.Image", "images").Resampling.BICUBIC
    return np.asarray(optional("PIL.ImageOps", "images").fit(image, size[::-1], bicubic))


def opaque(image: Any, background: int) -> Any:
    if not image.has_transparency_data:
        return image
    pillow = optional("PIL.Image", "images")
    return pillow.alpha_composite(pillow.new("RGBA", image.size, (background,) * 3), image.convert("RGBA"))


def toned(values: Array, opacity: Array | None, depth: Depth, tones: Tones) -> Array:
    (black, white) = tones.range_of(depth)
    pixels: Array = (np.where(np.isfinite(values), values.astype(np.float64), black) - black) * WHITE / (white - black)
    if tones.clip:
        pixels = pixels.clip(0, WHITE)
    return pixels if opacity is None else pixels * opacity + tones.background * (1 - opacity)


def resized_deep(pixels: Array, size: tuple[int, int], channels: int) -> Array:
    """As floats, so that no level is lost."""
    if pixels.shape[2] > channels:
        pixels = pixels @ LUMA
    planes = pixels.astype(np.float32).transpose(2, 0, 1)
    smaller = [resized(optional("PIL.Image", "images").fromarray(plane), size) for plane in planes]
    return np.broadcast_to(np.stack(smaller), (channels, *size))


def upper_8_bits(image: Any) -> Any:
    """The first revision's rule for deep images."""
    if image.mode == "F":
        raise ValueError("its pixels are floats, which this run was not trained on")
    if not image.mode.startswith("I"):
        return image
    return optional("PIL.Image", "images").fromarray((np.asarray(image) >> 8).clip(0, WHITE).astype(np.uint8))
