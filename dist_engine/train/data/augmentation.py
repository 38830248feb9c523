"""Random flips and shifts of images."""

from typing import Annotated

import numpy as np
from pydantic import Field

from dist_engine.train.config.values import Natural, setting
from dist_engine.train.data.source import Source
from dist_engine.train.data.splits import Augmentation
from dist_engine_ops.core.arrays import Array

Flip = Annotated[bool, Field(description="Mirror half of the images in training.")]


class AugmentedSource(Source):
    flip: Flip = False
    shift: Natural = setting(0, "Move images by up to this many pixels in training.")

    def augmentation(self) -> Augmentation | None:
        return self.augment if self.flip or self.shift else None

    def augment(self, images: Array, chances: Array) -> Array:
        """The last two axes are height and width. What moves in from outside is zero."""
        height, width = images.shape[-2:]
        result = np.zeros_like(images)
        moves = (chances[:, 1:3] * (2 * self.shift + 1)).astype(int) - self.shift
        for source, target, chance, (down, right) in zip(images, result, chances[:, 0], moves.tolist(), strict=True):
            source = flipped(source, chance) if self.flip else source
            target[..., kept(down, height), kept(right, width)] = source[..., kept(-down, height), kept(-right, width)]
        return result


def flipped(image: Array, chance: float) -> Array:
    """Mirrored for half of all chances. The last axis is the width."""
    return image[..., ::-1] if chance < 0.5 else image


def kept(move: int, length: int) -> slice:
    return slice(max(move, 0), max(length + min(move, 0), 0))
