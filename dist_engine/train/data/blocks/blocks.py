"""What a format gives, so that it can be read by blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from dist_engine.train.config.values import Number
from dist_engine.train.data.holdout import SplitColumn
from dist_engine_ops.core.arrays import Array

MB = 2**20
IN_MEMORY_MB = 128
WINDOW_BLOCKS = 256  # The number that a small window is cut into, where the format leaves a choice.

ShuffleMb = Annotated[
    Annotated[float, Number, Field(gt=0)] | None,
    Field(description="The megabytes of large data that are shuffled together. By default from 256 to 2048."),
]


def is_large(size: int, shuffle_mb: float | None) -> bool:
    return size > min(shuffle_mb or IN_MEMORY_MB, IN_MEMORY_MB) * MB


def least_block_bytes(shuffle_mb: float | None) -> int:
    return int(min((shuffle_mb or WINDOW_BLOCKS) / WINDOW_BLOCKS, 1) * MB)


@dataclass
class Piece:
    """Neighbouring rows of a block."""

    first: int  # The first one's number in all the data.
    y: Array
    inputs: dict[str, Array]
    is_sample: Array | None = None  # For each row, unless all are.
    column: SplitColumn | None = None  # What `data.split_by` names.
    notes: list[str] = field(default_factory=list)
    spacing: int = 1  # Between the numbers of its rows.

    def numbers(self, rows: Array) -> Array:
        return self.first + self.spacing * rows


class Blocks:
    """Any thread may call `read`."""

    identity: str  # A checksum that is cheap to take, and changes with the data.

    def __len__(self) -> int:
        raise NotImplementedError

    def read(self, block: int, with_inputs: bool) -> Iterator[Piece]:
        """Raises an InputError that names the file."""
        raise NotImplementedError

    def file_of(self, block: int) -> object:
        """For messages."""
        raise NotImplementedError

    def close(self) -> None:
        """Close what is open. It may be read again."""

    def model_input(self, records: Array) -> Any:
        """From a structured array that has a piece's inputs as its fields."""
        return np.ascontiguousarray(records["x"])


def merged(sizes: Sequence[int], least: int) -> list[range]:
    """Neighbours, in groups that each have at least that size. The last may have less."""
    groups = []
    start = total = 0
    for at, size in enumerate(sizes, 1):
        total += size
        if total >= least or at == len(sizes):
            groups.append(range(start, at))
            start, total = at, 0
    return groups
