"""The order of an epoch. It follows from the seed and the sizes of the blocks, and stored runs depend on it.

The blocks are dealt into windows, and a window's samples all come before the next window's. A window's blocks are cut
into runs of neighbouring samples, which are shuffled and taken in rounds. A round's samples are shuffled again.
So a window is all that must be on the host's disk, and a round all that must be in memory.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dist_engine_ops.core.arrays import Array


class Round(NamedTuple):
    epoch: int
    window: int
    blocks: Array  # Of each run.
    firsts: Array  # Each run's first sample within its block.
    lengths: Array
    order: Array  # For each sample in turn: its run's number times `run_length`, plus its place in the run.


class WindowRuns(NamedTuple):
    blocks: Array
    firsts: Array
    lengths: Array
    bounds: Array  # The first run of each round.
    round_starts: list[int]  # Its first sample.


def random_state(*key: int) -> np.random.RandomState:
    """RandomState, whose stream NumPy never changes: a run may be resumed after an upgrade."""
    return np.random.RandomState([part for number in key for part in divmod(number, 2**32)])


def starts_of(sizes: Array) -> Array:
    """With the total at the end."""
    return np.concatenate([[0], np.cumsum(sizes)])


def spans(starts: list[int], positions: range) -> Iterator[tuple[int, range]]:
    """The parts that hold these positions, each with the positions as it counts them."""
    at = positions.start
    while at < positions.stop:
        part = bisect_right(starts, at) - 1
        start, stop = starts[part], min(starts[part + 1], positions.stop)
        yield part, range(at - start, stop - start)
        at = stop


class BlockOrder:
    def __init__(self, sizes: Array, windows: int, run_length: int, round_runs: int, keys: Array | None = None) -> None:
        """`keys` are the blocks' mean targets, where those differ."""
        self._keys = keys
        self.sizes = sizes
        self.starts = starts_of(sizes)
        self._filled = np.flatnonzero(sizes)
        self.window_count = min(windows, len(self._filled))
        self.run_length = run_length
        self.round_runs = round_runs
        self._dealt = lru_cache(2)(self._deal)
        self._runs = lru_cache(1)(self._cut)
        self._round = lru_cache(1)(self._shuffle)

    def window(self, seed: int, epoch: int, number: int) -> Array:
        """Its blocks. One past an epoch's last window is the next epoch's first."""
        later, number = divmod(number, self.window_count)
        return self._dealt(seed, epoch + later)[0][number]

    def rounds(self, seed: int, epoch: int, positions: range) -> Iterator[tuple[Round, Array]]:
        """The rounds that hold these positions of the epoch, each with the part of its order that they are."""
        for window, in_window in spans(self._dealt(seed, epoch)[1], positions):
            for number, in_round in spans(self._runs(seed, epoch, window).round_starts, in_window):
                found = self._round(seed, epoch, window, number)
                yield found, found.order[in_round.start : in_round.stop]

    def _deal(self, seed: int, epoch: int) -> tuple[list[Array], list[int]]:
        """Each window gets one of every `window_count` neighbours, so it has its share of data that is sorted."""
        state = random_state(seed, epoch)
        blocks = self._filled
        if self._keys is None:  # At random, as a fixed stride might meet the same part of every file.
            shape = -(-len(blocks) // self.window_count), self.window_count
            dealt = state.random_sample(shape).argsort(1, kind="stable").ravel()[: len(blocks)]
        else:  # In turn, so that no window lacks a class that has a block for each.
            blocks = blocks[np.lexsort((state.random_sample(len(blocks)), self._keys[blocks]))]
            dealt = np.resize(state.permutation(self.window_count), len(blocks))
        windows = np.split(blocks[dealt.argsort(kind="stable")], np.cumsum(np.bincount(dealt))[:-1])
        return windows, starts_of(np.array([self.sizes[blocks].sum() for blocks in windows])).tolist()

    def _cut(self, seed: int, epoch: int, window: int) -> WindowRuns:
        own = self.window(seed, epoch, window)
        counts = -(-self.sizes[own] // self.run_length)
        blocks = np.repeat(own, counts)
        firsts = (np.arange(len(blocks)) - np.repeat(starts_of(counts)[:-1], counts)) * self.run_length
        shuffled = random_state(seed, epoch, window).permutation(len(blocks))
        blocks, firsts = blocks[shuffled], firsts[shuffled]
        lengths = np.minimum(self.sizes[blocks] - firsts, self.run_length)
        # Rounds of one size, as a short last one would hold few runs and so mix badly.
        rounds = -(-len(blocks) // self.round_runs)
        bounds = np.arange(rounds + 1) * len(blocks) // rounds
        return WindowRuns(blocks, firsts, lengths, bounds, starts_of(lengths)[bounds].tolist())

    def _shuffle(self, seed: int, epoch: int, window: int, number: int) -> Round:
        runs = self._runs(seed, epoch, window)
        own = slice(runs.bounds[number], runs.bounds[number + 1])
        places = np.flatnonzero(np.arange(self.run_length) < runs.lengths[own, None])
        order = random_state(seed, epoch, window, number).permutation(places)
        return Round(epoch, window, runs.blocks[own], runs.firsts[own], runs.lengths[own], order)
