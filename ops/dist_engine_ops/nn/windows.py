"""The geometry of a window that slides over images, shared by convolution and pooling.

An image has any number of spatial axes: a sequence has one, and a volume three. Operators whose names say "2d" take
them all, and keep those names because saved programs hold them.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dist_engine_ops.core.arrays import Array, Pair, Shape

Padding: TypeAlias = tuple[Pair, ...]  # Before and after, for each spatial axis.


def trailing(*items: Any) -> Any:
    """The index that applies these to the last axes."""
    return ..., *items


def interior(padding: Padding, padded_size: Shape) -> tuple[slice, ...]:
    """The part of a padded image that is not padding."""
    return tuple(slice(before, length - after) for (before, after), length in zip(padding, padded_size, strict=True))


class Window(NamedTuple):
    size: Shape
    stride: Shape
    padding: Padding
    dilation: Shape = (1, 1)

    @property
    def rank(self) -> int:
        return len(self.size)

    @lru_cache(maxsize=1024)  # noqa: B019 (a window is a few numbers)
    def output_size(self, image: Shape) -> Shape:
        if not 1 <= len(image) <= 3 or any(len(field) != len(image) for field in self):
            raise ValueError(f"the image {list(image)} and {self} must both have 1, 2 or 3 spatial axes")
        if min(*self.size, *self.stride, *self.dilation) < 1 or min(map(min, self.padding)) < 0:
            raise ValueError(f"size, stride and dilation must be positive, and padding not negative: {self}")
        counts = tuple(
            (length + sum(padding) - dilation * (size - 1) - 1) // stride + 1
            for length, size, stride, padding, dilation in zip(image, *self, strict=True)
        )
        if min(counts) < 1:
            window_text, image_text = ("x".join(map(str, lengths)) for lengths in (self.size, image))
            raise ValueError(f"a window of {window_text} does not fit an image of {image_text}")
        return counts

    def least_input(self, output: Shape) -> Shape:
        """The smallest image that gives an `output` of that size."""
        return tuple(
            (count - 1) * stride + dilation * (size - 1) + 1 - sum(padding)
            for count, size, stride, padding, dilation in zip(output, *self, strict=True)
        )

    def rounded_up(self, image: Shape) -> "Window":
        """With the padding that admits a last, overhanging position, if that one begins inside the image."""

        def along(axis: int) -> Pair:
            (before, after) = self.padding[axis]
            stride = self.stride[axis]
            size = self.size[axis]
            origin = -(-(before + image[axis] + after - size) // stride) * stride - before
            return before, origin + size - image[axis] if origin < image[axis] else after

        return self._replace(padding=tuple(map(along, range(self.rank))))

    def has_narrow_padding(self) -> bool:
        """Whether every position of an undilated window holds part of the image."""
        return all(max(sides) < size for sides, size in zip(self.padding, self.size, strict=True))

    def unpadded(self) -> "Window":
        return self._replace(padding=((0, 0),) * self.rank)

    def taps(self, padded: Array) -> Iterator[tuple[Shape, Array]]:
        """For each position in the window, the view of the `padded` images that it sees as the window slides."""
        counts = self.unpadded().output_size(padded.shape[2:])
        for tap in np.ndindex(self.size):
            seen = (
                slice(position * dilation, position * dilation + (count - 1) * stride + 1, stride)
                for position, count, stride, dilation in zip(tap, counts, self.stride, self.dilation, strict=True)
            )
            yield tap, padded[trailing(*seen)]

    def pad(self, images: Array, value: float = 0) -> Array:
        return np.pad(images, ((0, 0), (0, 0), *self.padding), constant_values=value)

    def crop(self, padded: Array) -> Array:
        return padded[trailing(*interior(self.padding, padded.shape[2:]))]
