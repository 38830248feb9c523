"""Descriptions of the cases' inputs. Both sides make the same values from them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Input(NamedTuple):
    shape: Shape
    draw: Callable[[np.random.Generator, Shape], np.ndarray]
    role: str = "varied"  # A "constant" gets no gradient, and a "parameter" holds one before the call.
    is_image: bool = False  # It is timed in both layouts.
    is_filter: bool = False  # PyTorch's is laid out like the images, as `model.to(memory_format=...)` does.

    def within(self, low: float, high: float) -> "Input":
        return self._replace(draw=lambda random, shape: low + (high - low) * random.random(shape, np.float32))

    def integers(self, count: int) -> "Input":
        return self._replace(draw=lambda random, shape: random.integers(count, size=shape), role="constant")

    def mask(self, share: float = 0.5) -> "Input":
        return self._replace(draw=lambda random, shape: random.random(shape, np.float32) < share, role="constant")

    def complex(self) -> "Input":
        return self._replace(draw=lambda random, shape: self.draw(random, (*shape, 2)).view(np.complex64)[..., 0])

    def then(self, change: Callable[[np.ndarray], np.ndarray]) -> "Input":
        return self._replace(draw=lambda random, shape: change(self.draw(random, shape)))

    def constant(self) -> "Input":
        return self._replace(role="constant")

    def parameter(self) -> "Input":
        return self._replace(role="parameter")


class Built(NamedTuple):
    """An object that an expression makes once from the inputs before it, such as a layer or an optimizer."""

    ours: str
    theirs: str = ""


def normal(*shape: int) -> Input:
    return Input(shape, lambda random, shape: random.standard_normal(shape, np.float32))


def image(*shape: int) -> Input:
    return normal(*shape)._replace(is_image=True)


def filters(*shape: int) -> Input:
    return normal(*shape).then(lambda values: values / math.sqrt(values[0].size))._replace(is_filter=True)


def ids(count: int, *shape: int) -> Input:
    return normal(*shape).integers(count)


MATRIX = normal(512, 512)
TOKENS = normal(8, 128, 256)
POINTS = normal(65536, 3)
IMAGE = image(8, 64, 28, 28)
PHOTO = image(8, 3, 128, 128)
SIGNAL = image(16, 32, 512)
VOLUME = image(2, 16, 24, 24, 24)
