"""What the trainer asks of data."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from dist_engine.io.samplers import epoch_order
from dist_engine.models.published import PixelScaling
from dist_engine.train.data.encoding import Encoding
from dist_engine_ops.core.arrays import Array

FINGERPRINT_BYTES = 64 * 2**20  # Of larger inputs, evenly spaced samples of about this size are read.
RANDOM_NUMBERS = 4  # For each sample.


class Inputs(Protocol):
    """An array, or anything that gives a batch for an array of sample numbers."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Array, /) -> Any: ...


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
    y: Array
    rows: Array | None = None  # The samples that belong to this split, if not all do.
    notes: list[str] = field(default_factory=list)  # For the user, about a file that was read for a saved run.
    slow: ClassVar[bool] = False  # Whether even a small batch is worth making ahead of its step.

    def __len__(self) -> int:
        return len(self.y if self.rows is None else self.rows)

    def rows_of(self, indices: Array) -> Array:
        return indices if self.rows is None else self.rows[indices]

    def batch(self, indices: Array) -> tuple[Any, Array]:
        rows = self.rows_of(indices)
        return self.x[rows], self.y[rows]

    def first_sample(self) -> tuple[Any, Array]:
        """As a batch of one."""
        return self.batch(np.arange(1))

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

    def divided(self, fraction: float, shuffled: bool = True) -> tuple["Split", "Split | None"]:
        """A training and a validation split. They do not depend on the run's seed, so runs can be compared."""
        held_out = min(max(round(fraction * len(self)), fraction > 0), len(self) - 1)
        if not held_out:
            return self, None
        order = epoch_order(len(self), 0, 0) if shuffled else np.arange(len(self))[::-1]
        return replace(self, rows=np.sort(order[held_out:])), replace(self, rows=np.sort(order[:held_out]))

    def fingerprint(self) -> int:
        sample_bytes = sum(part.nbytes for part in arrays_of(self.first_sample()))
        chosen = np.arange(0, len(self), sample_bytes * len(self) // FINGERPRINT_BYTES + 1)
        checksum = len(self)
        for start in range(0, len(chosen), 1024):
            for part in arrays_of(self.batch(chosen[start : start + 1024])):
                checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
        return checksum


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

    def fingerprint(self) -> str:
        return "-".join(f"{split.fingerprint():08x}" for split in self.splits().values())
