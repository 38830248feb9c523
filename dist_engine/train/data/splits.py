"""What the trainer asks of data."""

import hashlib
import math
import mmap
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.comm.communicator import Communicator
from dist_engine.io.samplers import epoch_order
from dist_engine.models.published import PixelScaling
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.target_summary import TargetSummary
from dist_engine_ops.core.arrays import Array

FINGERPRINT_BYTES = 64 * 2**20  # Of larger inputs, evenly spaced samples of about this size are read.
CHECKSUM_BYTES = 4 * 2**30  # The same for the checksum, which the workers share the reading for.
BLOCK_BYTES = 2**22
TARGET_VALUES = 2**18  # That are summed up at a time.
RANDOM_NUMBERS = 4  # For each sample.


class Inputs(Protocol):
    """An array, or anything that gives a batch for an array of sample numbers."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Array, /) -> Any: ...


class Fingerprint(NamedTuple):
    sample: str  # Cheap enough for every rank to take by itself. Runs of version 0.1.0 have stored only this.
    content: dict[str, str]  # A checksum for each split.


class Draw(NamedTuple):
    """When samples are drawn for training, and where they stand in the global batch. The rank plays no part."""

    seed: int
    epoch: int
    step: int
    positions: range

    def chances(self) -> Array:
        """A row of uniform random numbers for each sample."""
        generator = np.random.default_rng([self.seed, self.step])
        return generator.random((self.positions.stop, RANDOM_NUMBERS))[self.positions.start :]


@dataclass
class Split:
    x: Inputs
    y: Array  # It has no rows where the targets are not held. `summary` tells of them in either case.
    rows: Array | None = None  # The samples that belong to this split, if not all do.
    notes: list[str] = field(default_factory=list)  # For the user, about a file that was read for a saved run.
    slow: ClassVar[bool] = False  # Whether even a small batch is worth making ahead of its step.
    shuffles_itself: ClassVar[bool] = False  # Then `drawn` takes positions in the epoch, and not samples' numbers.

    def __len__(self) -> int:
        return len(self.y if self.rows is None else self.rows)

    def users_code(self) -> list[Any]:
        """The Dataset and `collate`, if reading runs any. They need not be thread-safe."""
        return []

    def takes_workers(self) -> bool:
        """Whether `train.num_workers` applies."""
        return bool(self.users_code())

    def rows_of(self, indices: Array) -> Array:
        return indices if self.rows is None else self.rows[indices]

    def rows_drawn(self, indices: Array, draw: Draw) -> Array:
        return self.rows_of(indices)

    def target_parts(self) -> Iterator[tuple[Array, Array]]:
        """The targets that are held, a few at a time, with their rows."""
        size = max(TARGET_VALUES // max(math.prod(self.y.shape[1:]), 1), 1)
        for start in range(0, len(self), size):
            progress.advance()
            rows = self.rows_of(np.arange(start, min(start + size, len(self))))
            yield np.asarray(self.y[rows]), rows

    @cached_property
    def summary(self) -> TargetSummary:
        return reduce(TargetSummary.__add__, (TargetSummary.of(*part) for part in self.target_parts()))

    def close(self) -> None:
        """Give back what reading has taken. It may be read again."""

    def batch(self, indices: Array) -> tuple[Any, Array]:
        rows = self.rows_of(indices)
        return self.x[rows], self.y[rows]

    def first_sample(self) -> tuple[Any, Array]:
        """As a batch of one."""
        return self.batch(np.arange(1))

    def first_targets(self, count: int) -> Array:
        """Some come again if the split has fewer."""
        indices = np.arange(count) % len(self)
        return self.y[self.rows_of(indices)] if len(self.y) else self.batch(indices)[1]

    def drawn(self, indices: Array, draw: Draw) -> tuple[Any, Array]:
        """A batch for training, which may vary at random."""
        return self.batch(indices)

    def answers(self, output: Array, y: Array) -> Array:
        """The part of the model's output for a batch that `predict` keeps."""
        return output

    def names(self) -> list[str] | None:
        """The file of each sample, where each has its own."""
        return None

    def sample_shape(self) -> list[int]:
        return list(self.first_sample()[0].shape[1:])

    def divided(self, fraction: float, shuffled: bool = True) -> tuple[Self, Self | None]:
        """A training and a validation split: at random but whatever the run's seed, or else the last samples."""
        if not (count := held_out_count(len(self), fraction)):
            return self, None
        return self.parted(choose_at_random(len(self), count) if shuffled else np.arange(len(self))[::-1] < count)

    def parted(self, held: Array) -> tuple[Self, Self]:
        """`held` says for each sample whether it is for validation."""
        train, valid = (self.rows_of(np.flatnonzero(part)) for part in (~held, held))
        return replace(self, rows=train), replace(self, rows=valid)

    def arrays(self, indices: Array) -> list[Array]:
        """All that these samples hold."""
        return arrays_of(self.batch(indices))

    def sample_bytes(self) -> int:
        return sum(part.nbytes for part in self.arrays(np.arange(1))) or 1

    def fingerprint(self) -> int:
        chosen = np.arange(0, len(self), self.sample_bytes() * len(self) // FINGERPRINT_BYTES + 1)
        checksum = len(self)
        for start in range(0, len(chosen), 1024):
            for part in self.arrays(chosen[start : start + 1024]):
                checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
        return checksum

    def checksum(self, group: Communicator) -> int:
        """Every rank calls it and reads some of the blocks. It is the same on any number of workers."""
        size = self.sample_bytes()
        rows = max(BLOCK_BYTES // size, 1)
        starts = range(0, len(self), rows * (size * len(self) // CHECKSUM_BYTES + 1))

        def of_block(start: int) -> int:
            checksum = checksum_of(self.arrays(np.arange(start, min(start + rows, len(self)))))
            release_pages(self.x)
            progress.advance()
            return checksum

        own = group.agreeing(lambda: {start: of_block(start) for start in starts[group.rank :: group.size]})
        found = {start: checksum for share in group.all_gather_object(own) for start, checksum in share.items()}
        return checksum_of([np.array([len(self), *(found[start] for start in starts)], np.uint64)])


def held_out_count(samples: int, fraction: float) -> int:
    """At least one unless the fraction is 0, and never all."""
    return min(max(round(fraction * samples), fraction > 0), samples - 1)


def choose_at_random(samples: int, count: int) -> Array:
    held = np.zeros(samples, bool)
    held[epoch_order(samples, 0, 0)[:count]] = True
    return held


def release_pages(array: Any) -> None:
    """What has been read of a mapped file counts as the process's memory, for which Ray and Slurm may kill it."""
    owner = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly:  # A private copy's changes would be lost.
        owner.madvise(mmap.MADV_DONTNEED)


def checksum_of(arrays: Iterable[Array]) -> int:
    """64 bits of SHA-256. In a CRC of CRCs, the same change to two blocks can cancel out."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return int.from_bytes(digest.digest()[:8])


def arrays_of(batch: tuple[Any, Array]) -> list[Array]:
    x, y = batch
    return [x, y] if isinstance(x, np.ndarray) else [np.asarray(x.values), np.asarray(x.offsets), y]


# Takes a worker's inputs, and one row of uniform random numbers for each sample.
Augmentation = Callable[[Array, Array], Array]


@dataclass
class Data:
    train: Split
    valid: Split | None
    sizes: dict[str, Any] = field(default_factory=dict)  # For the model's constructor, where the arrays do not tell.
    augment: Augmentation | None = None
    encoding: Encoding = field(default_factory=Encoding)
    notes: list[str] = field(default_factory=list)  # What was decided about the data, to print at the start.
    pixel_scaling: PixelScaling | None = None

    def splits(self) -> dict[str, Split]:
        return {"train": self.train} if self.valid is None else {"train": self.train, "valid": self.valid}

    @property
    def highest_target(self) -> float:
        return max(split.summary.highest[1] for split in self.splits().values())

    def close(self) -> None:
        for split in self.splits().values():
            split.close()

    def fingerprint(self) -> str:
        return "-".join(f"{split.fingerprint():08x}" for split in self.splits().values())

    def identify(self, group: Communicator) -> Fingerprint:
        """Every rank calls it. Raises InputError unless all have loaded the same data."""
        sample, *others = group.all_gather_object(group.agreeing(self.fingerprint))
        if odd := [rank for rank, other in enumerate(others, 1) if other != sample]:
            raise InputError(f"{group.monitor.name(odd[0])} has loaded other data than rank 0")
        fitted = zlib.crc32(self.encoding.fitted_text().encode())
        content = {name: f"{split.checksum(group):016x}{fitted:08x}" for name, split in self.splits().items()}
        return Fingerprint(sample, group.on_first_rank(lambda: content))  # The ranks must decide alike by it.
