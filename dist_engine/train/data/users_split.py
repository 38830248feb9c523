"""What is common to splits whose samples come from the user's code, which may be slow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.comm.communicator import Communicator
from dist_engine.train.data.blocks.order import BlockOrder
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.splits import Draw, Split, checksum_of
from dist_engine_ops.core.arrays import Array

COMPARED_SAMPLES, COMPARED_BYTES = 4096, 32 * 2**20  # The most that are read at each start, to notice changed data.
OWN_SAMPLES = 16  # That every rank reads, to notice if it has other data than the rest.
MIXED_BLOCKS = 16
ROUND_SAMPLES = 2**16


@dataclass
class UsersSplit(Split):
    known_checksum: int | None = None  # Of all that this was divided from.
    is_first_revision: bool = False  # It knew no blocks, and its runs have stored another fingerprint.
    slow = True

    @property
    def samples(self) -> Any:
        """What the user has given."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.x if self.rows is None else self.rows)

    @property
    def shuffles_itself(self) -> bool:  # type: ignore[override]
        return self._order is not None

    @cached_property
    def _order(self) -> BlockOrder | None:
        if self.is_first_revision or (declared := block_sizes(self.samples)) is None:
            return None
        sizes = np.diff(np.searchsorted(self.rows_of(np.arange(len(self))), np.cumsum([0, *declared])))
        return BlockOrder(sizes, -(-int(np.count_nonzero(sizes)) // MIXED_BLOCKS), 1, ROUND_SAMPLES)

    def rows_drawn(self, indices: Array, draw: Draw) -> Array:
        if self._order is None or not len(indices):
            return self.rows_of(indices)
        starts = self._order.starts
        rounds = self._order.rounds(draw.seed, draw.epoch, range(indices[0], indices[-1] + 1))
        return self.rows_of(np.concatenate([starts[each.blocks[runs]] + each.firsts[runs] for each, runs in rounds]))

    def _spaced(self, most: int) -> Array:
        most = most if self._order is None else min(most, MIXED_BLOCKS)  # Each may cost a whole block.
        count = min(most, max(COMPARED_BYTES // self.sample_bytes(), 2), len(self))
        return np.linspace(0, len(self) - 1, count).round().astype(np.int64)

    def _checksum_of_sample(self, index: int) -> int:
        return checksum_of(self.arrays(np.array([index])))

    def fingerprint(self) -> int:
        if self.is_first_revision or not self.slow:
            return super().fingerprint()
        sums = [len(self), *map(self._checksum_of_sample, self._spaced(OWN_SAMPLES))]
        return checksum_of([np.array(sums, np.uint64)]) % 2**32

    def checksum(self, group: Communicator) -> int:
        if not self.slow:
            return super().checksum(group)
        if self.known_checksum is None:
            chosen = group.on_first_rank(lambda: self._spaced(COMPARED_SAMPLES))
            sums = Scanner(group).each(self._checksum_of_sample, chosen.tolist(), "comparing the data")
        else:
            sums = [self.known_checksum]
        declared = group.agreeing(lambda: block_sizes(self.samples))
        return checksum_of([np.array([len(self), *sums, *(declared or ())], np.uint64)])


def block_sizes(samples: Any) -> list[int] | None:
    """Those that a Dataset declares."""
    if (declared := getattr(samples, "block_sizes", None)) is None:
        return None
    sizes = np.asarray(declared() if callable(declared) else declared)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or (sizes < 0).any() or sizes.sum() != len(samples):
        expected = f"a list of whole numbers that add up to its {len(samples):,} samples"
        raise InputError(f"{type(samples).__name__}.block_sizes must be {expected}")
    return list(sizes.tolist())
