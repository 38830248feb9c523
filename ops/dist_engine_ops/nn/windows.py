"""The geometry of a window that slides over images, shared by convolution and pooling."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair

Padding: TypeAlias = tuple[Pair, Pair]  # (top, bottom), (left, right)


class Window(NamedTuple):
    size: Pair
    stride: Pair
    padding: Padding
    dilation: Pair = (1, 1)

    @lru_cache(maxsize=1024)  # noqa: B019 (a window is a few numbers)
    def output_size(self, image: Pair) -> Pair:
        if min(*self.size, *self.stride, *self.dilation) < 1 or min(*self.padding[0], *self.padding[1]) < 0:
            raise ValueError(f"size, stride and dilation must be positive, and padding not negative: {self}")
        height, width = (
            (length + sum(padding) - dilation * (size - 1) - 1) // stride + 1
            for length, size, stride, padding, dilation in zip(image, *self, strict=True)
        )
        if min(height, width) < 1:
            raise ValueError(f"a {self.size[0]}x{self.size[1]} window does not fit a {image[0]}x{image[1]} image")
        return height, width

    def least_input(self, output: Pair) -> Pair:
        """The smallest image that gives an `output` of that size."""
        height, width = (
            (count - 1) * stride + dilation * (size - 1) + 1 - sum(padding)
            for count, size, stride, padding, dilation in zip(output, *self, strict=True)
        )
        return height, width

    def rounded_up(self, image: Pair) -> "Window":
        """With the padding that admits a last, overhanging position, if that one begins inside the image."""

        def along(axis: int) -> Pair:
            (before, after) = self.padding[axis]
            stride = self.stride[axis]
            size = self.size[axis]
            origin = -(-(before + image[axis] + after - size) // stride) * stride - before
            return before, origin + size - image[axis] if origin < image[axis] else after

        return self._replace(padding=(along(0), along(1)))

    def taps(self, padded: Array) -> Iterator[tuple[Pair, Array]]:
        """For each position in the window, the view of the `padded` images that it sees as the window slides."""
        counts = self._replace(padding=((0, 0), (0, 0))).output_size(padded.shape[-2:])
        for row, column in np.ndindex(self.size):
            rows, columns = (
                slice(tap * dilation, tap * dilation + (count - 1) * stride + 1, stride)
                for tap, count, stride, dilation in zip((row, column), counts, self.stride, self.dilation, strict=True)
            )
            yield (row, column), padded[..., rows, columns]

    def pad(self, images: Array, value: float = 0) -> Array:
        return np.pad(images, ((0, 0), (0, 0), *self.padding), constant_values=value)

    def crop(self, padded: Array) -> Array:
        (top, bottom), (left, right) = self.padding
        return padded[..., top : padded.shape[-2] - bottom, left : padded.shape[-1] - right]
