"""Random tensors that are drawn while a batch is computed. Each worker draws its own part of the global batch's."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dist_engine.imperative import randomness
from dist_engine_ops.core.arrays import Array, Shape

BLOCK_ELEMENTS = 2048  # Making a generator costs about as much as drawing this many numbers.
NOISE = 2**32 - 1  # Ends a key, which sets it apart from those of `sample_generator`.

Draw = Callable[[np.random.Generator, Shape], Array]


class Noise(NamedTuple):
    """One random tensor of the global batch."""

    key: tuple[int, ...]
    axis: int | None = None  # That of the samples. None if they share the whole tensor.
    first: int = 0  # Where this worker's part begins on that axis.

    def values(self, shape: Shape, draw: Draw) -> Array:
        """Each block of rows has a generator of its own, so no worker draws much more than its part."""
        if self.axis is None or not math.prod(shape):
            return draw(np.random.default_rng(self.key), shape)
        rows, row_shape = shape[self.axis], shape[: self.axis] + shape[self.axis + 1 :]
        block_rows = max(BLOCK_ELEMENTS // math.prod(row_shape), 1)
        numbers = range(self.first // block_rows, -(-(self.first + rows) // block_rows))
        blocks = [draw(np.random.default_rng([*self.key, number + 1]), (block_rows, *row_shape)) for number in numbers]
        part = np.concatenate(blocks)[self.first % block_rows :][:rows]
        return np.ascontiguousarray(np.moveaxis(part, 0, self.axis))


def next_noise(shape: Shape, may_hold_samples: bool = True) -> Noise | None:
    """None if the next random tensor has nothing to do with a batch, and comes from the generator."""
    state = randomness.state()
    if not state.noise_by_sample:
        return None
    if randomness.is_loading():
        return Noise((next_seed(randomness.sample_generator()),))
    call = state.call
    if not state.open_batches and (call is None or call.rank is None):
        return None
    axis = 0 if shape else None
    if call is not None:
        call.noises += 1
        axis = call.batch_axis(call.noises, shape)
    axis = axis if may_hold_samples else None
    if not state.open_batches:  # The samples' positions are unknown, but they are not other ranks' samples.
        return None if call is None or axis is None else Noise((next_seed(state.generator), call.rank or 0))
    samples = state.open_batches[-1]
    samples.noises += 1
    key = (state.seed, samples.batch, samples.noises, NOISE)
    if axis is None:
        return Noise(key)
    if (first := randomness.first_row(shape[axis])) is not None:
        return Noise(key, axis, first)
    return Noise(key) if call is None else Noise((*key, samples.first))  # In a call, it is known to be ragged.


def next_seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**63))
