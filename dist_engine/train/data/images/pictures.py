"""Image files as a split, which is decoded a batch at a time."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError, RunError
from dist_engine.base.reading import retried
from dist_engine.comm.communicator import Communicator
from dist_engine.train.data.augmentation import flipped
from dist_engine.train.data.images.files import BadImageError, file_checksum, read_image
from dist_engine.train.data.images.pixels import Tones, decode
from dist_engine.train.data.splits import CHECKSUM_BYTES, Draw, Split, checksum_of
from dist_engine_ops.core.arrays import Array

LEAST_CHECKED_BYTES = 2**14  # Of each file.
WAY_ON = (
    "Put the file back as it was, and the same command resumes the run. Or replace it, delete it or set "
    "data.skip_bad_images=true, and pass --accept-changed-data."
)


@dataclass
class Pictures:
    """Files that become floats a batch at a time. All fields but the first are stored with the run."""

    files: list[Path]
    resize: list[int]
    crop: list[int]
    flip: bool
    mean: list[float]  # For each channel, of pixels from 0 to 1.
    deviation: list[float]
    tones: dict[str, Any] | None = None  # The fields of a Tones. The first revision has none.

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, indices: Array) -> Array:
        return self.varied(indices, np.full((len(indices), 3), 0.5))

    def varied(self, indices: Array, chances: Array) -> Array:
        """A sample's first chance decides its flip, and the next two its crop. At 0.5 it is central and not flipped."""
        (height, width) = self.crop
        channels = len(self.mean)
        corners = (chances[:, 1:3] * (np.subtract(self.resize, self.crop) + 1)).astype(int)
        batch = np.empty((len(indices), channels, height, width), np.float32)
        for target, index, chance, (top, left) in zip(batch, indices, chances[:, 0], corners, strict=True):
            pixels = self.decoded(self.files[index])[:, top : top + height, left : left + width]
            target[...] = flipped(pixels, chance) if self.flip else pixels
        batch -= 255 * np.array(self.mean, np.float32)[:, None, None]
        batch /= 255 * np.array(self.deviation, np.float32)[:, None, None]
        return batch

    def decoded(self, file: Path) -> Array:
        tones = None if self.tones is None else Tones(**self.tones)
        return decode(file, (self.resize[0], self.resize[1]), len(self.mean), tones)


@dataclass
class PictureSplit(Split):
    x: Pictures
    is_of_a_run: bool = False  # Then it has been checked, and a file that fails ends a run that has begun.
    slow = True

    def takes_workers(self) -> bool:
        return True

    def batch(self, indices: Array) -> tuple[Any, Array]:
        with self._advising():
            return super().batch(indices)

    def drawn(self, indices: Array, draw: Draw) -> tuple[Any, Array]:
        rows = self.rows_of(indices)
        with self._advising():
            return self.x.varied(rows, draw.chances()), self.y[rows]

    @contextmanager
    def _advising(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self.is_of_a_run:
                raise
            raise RunError(f"{error}. {WAY_ON}" if isinstance(error, BadImageError) else str(error)) from None

    def all_rows(self) -> Array:
        return self.rows_of(np.arange(len(self)))

    def names(self) -> list[str]:
        return [str(self.x.files[row]) for row in self.all_rows()]

    def fingerprint(self) -> int:
        """Of names and sizes."""
        files = ((self.x.files[row], int(self.y[row])) for row in self.all_rows())
        sized = [(file.name, retried(file.stat, file).st_size, label) for file, label in files]
        return zlib.crc32(ascii(sized).encode())

    def checksum(self, group: Communicator) -> int:
        """Of the files' bytes, as decoded pixels may change with the version of Pillow."""
        rows = self.all_rows()
        most = max(CHECKSUM_BYTES // len(rows), LEAST_CHECKED_BYTES)
        files = [self.x.files[row] for row in rows[group.rank :: group.size]]
        own = group.agreeing(lambda: [read_image(partial(file_checksum, file, most), file) for file in files])
        checksums = np.zeros(len(rows), np.uint64)
        for rank, share in enumerate(group.all_gather_object(own)):
            checksums[rank :: group.size] = share
        return checksum_of([checksums, self.y[rows]])
