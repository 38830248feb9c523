"""run.json, which marks a folder as a run and says what it was trained on and which launch made it."""

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.splits import Fingerprint

FORMAT = 1
MARKER = "run.json"  # Written first. A folder without it is not a run, and nothing in it is ever replaced.


@dataclass
class BatchJob:
    """A Slurm job. When it is requeued, its script runs again with the same id."""

    id: str
    requeues: int

    @classmethod
    def current(cls) -> "BatchJob | None":
        variable = os.environ.get
        if not (number := variable("SLURM_JOB_ID")):
            return None
        if task := variable("SLURM_ARRAY_TASK_ID"):
            number = f"{variable('SLURM_ARRAY_JOB_ID', number)}_{task}"
        count = variable("SLURM_RESTART_COUNT", "")
        return cls(f"{variable('SLURM_CLUSTER_NAME', '')}/{number}", int(count) if count.isdecimal() else 0)

    def is_requeue_of(self, earlier: "BatchJob | None") -> bool:
        return earlier is not None and earlier.id == self.id and earlier.requeues < self.requeues


class Intent(NamedTuple):
    """What a launch wants done with a run that it finds in its output."""

    overwrite: str | None = None  # Identifies the launch, so that a restart within it does not replace its own work.
    job: BatchJob | None = None
    accept_changed_data: bool = False


@dataclass
class DataChange:
    step: int  # The last that was trained on the earlier data.
    time: str
    splits: list[str]  # Those that changed.


@dataclass
class Marker:
    """Every later version must open every format, so add fields with defaults and never change one."""

    format: int = FORMAT
    data: str | None = None  # With `content`, the data's fingerprint. Runs of version 0.1.0 have only this part.
    content: dict[str, str] | None = None
    revision: int | None = None
    data_changes: list[DataChange] = field(default_factory=list)
    launch: str | None = None  # With `job` and `command`, of the latest launch with --overwrite.
    job: BatchJob | None = None
    command: str | None = None

    @classmethod
    def of(cls, stored: dict[str, Any], folder: Location) -> "Marker":
        if isinstance(version := stored.get("format"), int) and version > FORMAT:
            raise InputError(f"{folder} has format {version}; upgrade dist-engine to open it")
        try:
            return TypeAdapter(cls).validate_python(stored)
        except ValueError:
            raise InputError(f"{folder / MARKER} is damaged") from None

    def changed_splits(self, found: Fingerprint) -> list[str]:
        if self.content is not None:
            old, new = self.content, found.content
        else:
            old, new = (
                dict(zip(("train", "valid"), sample.split("-"), strict=False))
                for sample in (self.data or found.sample, found.sample)
            )
        return [name for name in old | new if old.get(name) != new.get(name)]
