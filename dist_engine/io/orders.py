"""Samplers of single indices. A random one's order follows from its seed and its epoch alone."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence, Sized
from types import GenericAlias
from typing import Any

import numpy as np

from dist_engine.imperative import randomness
from dist_engine_ops.core.arrays import Array


def epoch_state(seed: int, epoch: int) -> np.random.RandomState:
    # RandomState, whose stream NumPy never changes: a run may be resumed after an upgrade.
    return np.random.RandomState([seed % 2**32, seed >> 32, epoch])


def epoch_order(length: int, seed: int, epoch: int) -> Array:
    return epoch_state(seed, epoch).permutation(length)


def new_seed() -> int:
    """It follows from `de.seed` and the number of seeds made since, whatever this rank has drawn."""
    return int(randomness.generator().spawn(1)[0].integers(2**32))


def positive(name: str, count: int) -> int:
    if operator.index(count) < 1:
        raise ValueError(f"{name} must be positive, not {count}")
    return operator.index(count)


class Sampler:
    """A subclass defines `__iter__`, and `__len__` if its loader is to have a length."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler):
    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class SeededSampler(Sampler):
    """Each pass is a new epoch."""

    def __init__(self, data_source: Any, seed: int | None) -> None:
        super().__init__(data_source)
        self.seed = new_seed() if seed is None else seed
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        self.epoch += 1
        return iter(self._draw(epoch_state(self.seed, self.epoch - 1)))

    def _draw(self, state: np.random.RandomState) -> Iterable[int]:
        raise NotImplementedError


class RandomSampler(SeededSampler):
    """As in PaddlePaddle, `generator` is an iterator of indices, which then are the samples."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(data_source, seed)
        if not isinstance(generator, Iterator | None):
            raise TypeError("RandomSampler's generator is an iterator of indices. For other draws, give a seed.")
        self.replacement = replacement
        self.generator = generator
        self._num_samples = None if num_samples is None else positive("num_samples", num_samples)
        if not replacement and self.num_samples > len(data_source):
            raise ValueError(f"RandomSampler cannot draw {num_samples} of {len(data_source)} without replacement")

    @property
    def num_samples(self) -> int:
        return self._num_samples or len(self.data_source)

    def _draw(self, state: np.random.RandomState) -> Iterable[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, self.num_samples)
        return list(state.choice(len(self.data_source), self.num_samples, self.replacement).tolist())

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(SeededSampler):
    def __init__(self, indices: Sequence[int], *, seed: int | None = None) -> None:
        super().__init__(None, seed)
        self.indices = indices

    def _draw(self, state: np.random.RandomState) -> Iterable[int]:
        return [int(self.indices[place]) for place in state.permutation(len(self)).tolist()]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(SeededSampler):
    """Index i has a chance in proportion to `weights[i]`. They are read at each pass, so they may change."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True, *, seed: int | None = None) -> None:
        super().__init__(None, seed)
        self.weights = weights
        self.num_samples = positive("num_samples", num_samples)
        self.replacement = replacement
        self._chances()

    def _chances(self) -> Array:
        weights = np.asarray(self.weights, np.float64)
        if weights.ndim != 1 or not np.isfinite(weights).all() or (weights < 0).any():
            raise ValueError("WeightedRandomSampler takes one finite weight of 0 or more for each sample")
        if np.count_nonzero(weights) < (needed := 1 if self.replacement else self.num_samples):
            raise ValueError(f"WeightedRandomSampler needs at least {needed} of its weights to be above 0")
        return weights / weights.sum()

    def _draw(self, state: np.random.RandomState) -> Iterable[int]:
        chances = self._chances()
        return list(state.choice(len(chances), self.num_samples, self.replacement, chances).tolist())

    def __len__(self) -> int:
        return self.num_samples
