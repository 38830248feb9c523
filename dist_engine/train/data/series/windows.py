"""Windows over the steps of a series, which are cut a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.train.data.splits import Inputs, Split, checksum_of
from dist_engine_ops.core.arrays import Array

BLOCK_VALUES = 2**20


@dataclass
class StepInputs:
    """For each step: its targets, the sines and cosines of its time, and the inputs of the other columns."""

    targets: Array  # [steps, targets], standardised.
    days: Array
    cycles: list[float]
    columns: Inputs  # By row of the table.
    rows: Array

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, steps: Array) -> Array:
        angles = 2 * np.pi * self.days[steps, None] / np.array(self.cycles)
        parts = [self.targets[steps], np.sin(angles), np.cos(angles), self.columns[self.rows[steps]]]
        return np.concatenate(parts, 1, dtype=np.float32)


@dataclass
class Windows:
    """For a step, the inputs of the `length` steps before it."""

    steps: StepInputs
    length: int

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, origins: Array) -> Array:
        before = origins[:, None] + np.arange(-self.length, 0)
        return self.steps[before.ravel()].reshape(len(origins), self.length, -1)


@dataclass
class WindowSplit(Split):
    """A sample is known by its origin, the first step that it forecasts. `y` has all targets of a step together."""

    x: Windows
    period: int = 1

    @classmethod
    def of(cls, x: Windows, horizon: int, origins: Array, period: int) -> "WindowSplit":
        targets = x.steps.targets
        width = targets.shape[1]
        y = np.lib.stride_tricks.sliding_window_view(targets.ravel(), horizon * width)[::width]  # It copies nothing.
        return cls(x, y, origins, period=period)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling would copy each target into all of its samples."""
        return self.of, (self.x, self.horizon, self.rows, self.period)

    @property
    def horizon(self) -> int:
        return int(self.y.shape[1] // self.x.steps.targets.shape[1])

    def errors_of_last_period(self) -> Iterator[Array]:
        """In blocks of samples: those of the forecast that repeats the last `period` steps of each window."""
        origins = self.rows_of(np.arange(len(self)))
        repeated = np.arange(self.horizon) % self.period - self.period
        for block in np.array_split(origins, min(len(origins) * self.y.shape[1] // BLOCK_VALUES + 1, len(origins))):
            yield self.y[block] - self.x.steps.targets[block[:, None] + repeated].reshape(len(block), -1)

    def _used_steps(self) -> Split:
        """To compare the data by. In its windows, each step would be read many times."""
        origins = self.rows_of(np.arange(len(self)))
        size = len(self.x) + 1
        begun, ended = (np.bincount(origins + shift, minlength=size) for shift in (-self.x.length, self.horizon))
        is_origin = np.bincount(origins, minlength=size)
        return Split(self.x.steps, is_origin, np.flatnonzero(np.cumsum(begun - ended)))

    def fingerprint(self) -> int:
        return self._used_steps().fingerprint()

    def checksum(self, group: Communicator) -> int:
        return checksum_of([np.array([self._used_steps().checksum(group), self.x.length, self.horizon], np.uint64)])


@dataclass
class ForecastSplit(Split):
    """The last window of each series."""

    targets: list[str] = field(default_factory=list)
    keys: dict[str, list[Any]] = field(default_factory=dict)  # The series and the time of each step to forecast.
