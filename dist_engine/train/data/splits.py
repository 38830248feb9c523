"""What the trainer asks of data."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.io.samplers import epoch_order
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Section
from dist_engine.train.data.encoding import Encoding
from dist_engine_ops.arrays import Array

FINGERPRINT_BYTES = 64 * 2**20  # Of larger inputs, evenly spaced samples of about this size are read.


class Inputs(Protocol):
    """An array, or anything that gives a batch for an array of sample numbers."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Array, /) -> Any: ...


@dataclass
class Split:
    x: Inputs
    y: Array
    rows: Array | None = None  # The samples that belong to this split, if not all do.

    def __len__(self) -> int:
        return len(self.y if self.rows is None else self.rows)

    def batch(self, indices: Array) -> tuple[Any, Array]:
        rows = indices if self.rows is None else self.rows[indices]
        return self.x[rows], self.y[rows]

    def sample_shape(self) -> list[int]:
        return list(self.batch(np.arange(1))[0].shape[1:])

    def divided(self, fraction: float, shuffled: bool = True) -> tuple["Split", "Split | None"]:
        """A training and a validation split. They do not depend on the run's seed, so runs can be compared."""
        held_out = min(max(round(fraction * len(self)), fraction > 0), len(self) - 1)
        if not held_out:
            return self, None
        order = epoch_order(len(self), 0, 0) if shuffled else np.arange(len(self))[::-1]
        return Split(self.x, self.y, np.sort(order[held_out:])), Split(self.x, self.y, np.sort(order[:held_out]))

    def fingerprint(self) -> int:
        sample_bytes = sum(part.nbytes for part in arrays_of(self.batch(np.arange(1))))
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

    def splits(self) -> dict[str, Split]:
        return {"train": self.train} if self.valid is None else {"train": self.train, "valid": self.valid}

    def fingerprint(self) -> str:
        return "-".join(f"{split.fingerprint():08x}" for split in self.splits().values())


class Source(Section):
    """The keys of one kind of data, and how to load it. Every rank calls `load`."""

    def load(self, document: Document, group: Communicator) -> Data:
        raise NotImplementedError
