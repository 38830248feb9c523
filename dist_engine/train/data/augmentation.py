"""Random flips and shifts of images."""

import numpy as np

from dist_engine.train.config.values import Natural
from dist_engine.train.data.splits import Augmentation, Source
from dist_engine_ops.core.arrays import Array


class AugmentedSource(Source):
    flip: bool = False
    shift: Natural = 0

    def augmentation(self) -> Augmentation | None:
        return self.augment if self.flip or self.shift else None

    def augment(self, images: Array, chances: Array) -> Array:
        """The last two axes are height and width. What moves in from outside is zero."""
        height, width = images.shape[-2:]
        result = np.zeros_like(images)
        moves = (chances[:, 1:3] * (2 * self.shift + 1)).astype(int) - self.shift
        for source, target, chance, (down, right) in zip(images, result, chances[:, 0], moves.tolist(), strict=True):
            source = source[..., ::-1] if self.flip and chance < 0.5 else source
            target[..., kept(down, height), kept(right, width)] = source[..., kept(-down, height), kept(-right, width)]
        return result


def kept(move: int, length: int) -> slice:
    return slice(max(move, 0), max(length + min(move, 0), 0))
