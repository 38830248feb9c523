"""TensorBoard's event file: a copy of metrics.jsonl, written anew at each start so that no step is in it twice."""

import contextlib
import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.messages import warn
from dist_engine.train.report.records import scalars_of
from dist_engine.train.task.settings import Settings

FLUSH_SECONDS = 5.0  # Each flush waits for the disk.
PREFIX = "events.out.tfevents."


def check_tensorboard(settings: Settings) -> None:
    if settings.config.report.tensorboard:
        try:
            optional("tensorboardX", "tensorboard")
        except InputError as error:
            raise settings.document.error(("report", "tensorboard"), str(error)) from None


class EventFile:
    """It uses the library's plain writer, as SummaryWriter's thread hangs its caller once the disk is full."""

    def __init__(self, folder: Path, earlier: Iterable[str]) -> None:
        self._events = optional("tensorboardX.proto.event_pb2", "tensorboard")
        self._folder = folder
        self._flushed_at = time.monotonic()
        self._latest = dict[str, int]()
        self._file: Any = None
        try:
            folder.mkdir(exist_ok=True)
            for path in folder.glob(f"{PREFIX}*.dist-engine"):
                path.unlink()
            writer = optional("tensorboardX.record_writer", "tensorboard").RecordWriter
            self._file = writer(str(folder / f"{PREFIX}{time.time_ns()}.dist-engine"))
        except OSError as error:
            self._give_up(error)
        self._write(file_version="brain.Event:2")
        self._write(step=0, session_log={"status": "START"})  # A TensorBoard that is watching forgets the old file.
        for line in earlier:
            self.add(json.loads(line))

    def add(self, record: Mapping[str, Any]) -> None:
        step = record["step"]
        new = {tag: value for tag, value in scalars_of(record).items() if self._latest.get(tag) != step}
        self._latest |= dict.fromkeys(new, step)
        self._write(step=step, summary={"value": [{"tag": tag, "simple_value": value} for tag, value in new.items()]})

    def _write(self, **fields: Any) -> None:
        if self._file is None:
            return
        try:
            self._file.write(self._events.Event(wall_time=time.time(), **fields).SerializeToString())
            if time.monotonic() - self._flushed_at > FLUSH_SECONDS:
                self._file.flush()
                self._flushed_at = time.monotonic()
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        warn(f"could not write to {self._folder}: {error.strerror}; no more events go there")
        file = self._file
        self._file = None
        if file is not None:
            with contextlib.suppress(OSError):
                file.close()

    def close(self) -> None:
        try:
            if self._file is not None:
                self._file.close()
        except OSError as error:
            self._give_up(error)
        self._file = None
