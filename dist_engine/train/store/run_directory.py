"""The run directory. Rank 0 alone calls these methods, except those that open the log and mark failure."""

import contextlib
import json
import logging
import math
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.files import write_atomically
from dist_engine.base.limits import LimitError, parse_json, read_json, within_memory
from dist_engine.base.messages import log, warn
from dist_engine.base.reading import ReadError, exists, if_present, names_in
from dist_engine.base.tree import tree_map
from dist_engine.base.urls import Location, Url
from dist_engine.imperative.serialization import encode
from dist_engine.train.config.schema import DistributedSection
from dist_engine.train.store.checkpoint_files import CheckpointFiles, CheckpointFolder
from dist_engine.train.store.lock import RunLock
from dist_engine.train.store.marker import MARKER, Marker
from dist_engine.train.store.scans import SCANS
from dist_engine.train.store.stored_checkpoints import StoredCheckpoints

FINAL, BEST = "model.safetensors", "best.safetensors"
TRACKING = "mlflow.json"
FILES = (
    "config.yaml",
    "summary.json",
    "metrics.jsonl",
    "workers.json",
    FINAL,
    BEST,
    "model.extras",
    "best.extras",
    "model.json",
    "tokenizer.json",
    "report.html",
    "profile.json",
    TRACKING,
    SCANS,
)
FOLDERS = ("checkpoints", "logs", "tensorboard")


def strict_json(value: Any) -> Any:
    """JSON has no NaN or infinity; they become null."""

    def finite(leaf: Any) -> Any:
        return None if isinstance(leaf, float) and not math.isfinite(leaf) else leaf

    return tree_map(finite, value, any_mapping=True)


def json_bytes(value: Any) -> bytes:
    return json.dumps(strict_json(value), indent=2).encode() + b"\n"


def extras_beside(weights: Location) -> Location:
    return weights.with_name(f"{weights.stem}.extras")


def model_files(path: Path, weights: Mapping[str, Any], extras: Mapping[str, Any]) -> dict[Path, bytes | None]:
    return {Path(extras_beside(path)): encode(extras) if extras else None, path: encode(weights)}


def write_files(files: Mapping[Path, bytes | None]) -> None:
    """None removes a file."""
    for path, content in files.items():
        if content is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, content)


class RunDirectory:
    """It reads a run anywhere. To write one in a store takes a `MirroredRun`."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self._lock: RunLock | None = None
        self.marker = Marker()  # As this job has claimed the run.
        self._log: logging.Handler | None = None
        self.metrics: list[str] = []  # The lines of metrics.jsonl.
        self._metrics_intact = False
        self._unwritten_best: dict[Path, bytes | None] = {}

    @property
    def folder(self) -> Path:
        """Where this process writes the run's files."""
        assert isinstance(self.path, Path)
        return self.path

    def flush(self) -> None:
        """Wait until what has been written to `folder` is at `path`."""

    def checkpoints(self, keep: int = 1) -> CheckpointFolder[Any]:
        if isinstance(self.path, Url):
            return StoredCheckpoints(self.path / "checkpoints", keep)
        return CheckpointFiles(self.path / "checkpoints", keep)

    def read_json(self, name: str) -> dict[str, Any]:
        """Empty if the file is missing or damaged."""
        path = self.path / name
        try:
            content = if_present(lambda: read_json(path), path)
        except InputError:
            raise
        except ValueError:
            return {}
        return content if isinstance(content, dict) else {}

    def write_json(self, name: str, value: Any) -> None:
        write_atomically(self.folder / name, json_bytes(value))

    def read_marker(self) -> Marker:
        return Marker.of(self.read_json(MARKER), self.path)

    def write_marker(self) -> None:
        self.write_json(MARKER, asdict(self.marker))

    def take(self) -> None:
        """Make the folder if need be, and lock it."""
        if not exists(self.path / MARKER):
            for name in (*FILES, *FOLDERS):
                if exists(self.path / name):
                    raise InputError(f"{self.path} is not a run directory, and has its own {name}. Set another output.")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = RunLock(self.folder)
        self._lock.take()
        for name in names_in(self.path):
            if any(fnmatchcase(name, f".{own}.*.partial") for own in (MARKER, *FILES)):  # Left by a killed writer.
                with contextlib.suppress(OSError):
                    (self.folder / name).unlink()

    def clear(self) -> None:
        """config.yaml goes last, as without it the other files are not checked against the next run."""
        self.checkpoints().discard_all()
        self._clear_folder()

    def _clear_folder(self) -> None:
        for name in FOLDERS:
            shutil.rmtree(self.folder / name, ignore_errors=True)  # NFS keeps a log that someone is following.
        for name in reversed(FILES):
            (self.folder / name).unlink(missing_ok=True)

    def begin(self, config: str, workers: list[dict[str, Any]], reported_step: int) -> None:
        """Metrics after `reported_step` are dropped, as those steps will be run again."""
        records = self.read_metrics()
        for name in ("summary.json", "report.html"):
            (self.folder / name).unlink(missing_ok=True)
        write_atomically(self.folder / "config.yaml", config.encode())
        self.write_json("workers.json", workers)
        self.metrics += [f"{json.dumps(record)}\n" for record in records if record["step"] <= reported_step]
        self._rewrite_metrics()

    def read_metrics(self) -> list[dict[str, Any]]:
        path = self.path / "metrics.jsonl"
        with within_memory(path):
            lines = (if_present(path.read_bytes, path) or b"").splitlines()
        records = []
        for number, line in enumerate(lines, 1):
            try:
                if (record := parse_json(line, f"{path}:{number}"))["step"] >= 0:
                    records.append(record)
            except LimitError:
                raise
            except (ValueError, KeyError, TypeError):  # A crash can leave half a line.
                continue
        return records

    def _rewrite_metrics(self) -> None:
        write_atomically(self.folder / "metrics.jsonl", "".join(self.metrics).encode())
        self._metrics_intact = True

    def add_metrics(self, record: Mapping[str, Any]) -> None:
        """A full disk does not end the run here. The file is written whole once there is room again."""
        amended = bool(self.metrics) and (last := json.loads(self.metrics[-1]))["step"] == record["step"]
        if amended:  # A step that was logged has turned out to be the last, and has been evaluated.
            record = {**record, **last}
            self.metrics.pop()
        self.metrics.append(f"{json.dumps(strict_json(record))}\n")
        try:
            if amended or not self._metrics_intact:
                return self._rewrite_metrics()
            with (self.folder / "metrics.jsonl").open("a") as file:
                file.write(self.metrics[-1])
        except OSError as error:
            if self._metrics_intact:
                warn(f"could not write {self.folder / 'metrics.jsonl'}: {error.strerror}")
            self._metrics_intact = False

    def keep_best(self, weights: Mapping[str, Any], extras: Mapping[str, Any]) -> None:
        """A full disk does not end the run here either."""
        self._unwritten_best = model_files(self.folder / BEST, weights, extras)
        try:
            self.catch_up()
        except OSError as error:
            warn(f"could not write the best weights: {error.strerror}")

    def catch_up(self) -> None:
        """Write what a full disk has held back. No checkpoint may run ahead of that, or a resume would lose it."""
        write_files(self._unwritten_best)
        self._unwritten_best = {}
        if not self._metrics_intact:
            self._rewrite_metrics()

    def keep_final(self, weights: Mapping[str, Any], extras: Mapping[str, Any]) -> None:
        self.catch_up()
        write_files(model_files(self.folder / FINAL, weights, extras))

    def end(self, summary: Mapping[str, Any]) -> None:
        self.write_json("workers.json", [])
        self.write_json("summary.json", summary)

    def mark_failed(self, summary: Mapping[str, Any]) -> None:
        """As best it can: the disk may be what has failed, and this host may not see the run."""
        with contextlib.suppress(OSError):
            if (self.folder / MARKER).exists():
                self.end({**summary, "status": "failed"})

    def mark_given_up(self, options: DistributedSection, restarts: int, cause: str) -> None:
        """For the supervisor, whose workers have died without a word."""
        try:
            steps = max(self.checkpoints().steps(), default=0)
        except ReadError:
            return
        job = {"workers": options.workers, "backend": options.backend, "restarts": restarts}
        self.mark_failed({"steps": steps, **job, "resumed_from": None, "valid": None, "error": cause})

    def open_log(self, rank: int) -> None:
        """A rank whose host does not see the run directory keeps no log, nor does one that finds the disk full."""
        with contextlib.suppress(OSError):
            if not (self.folder / MARKER).exists():
                return
            (self.folder / "logs").mkdir(exist_ok=True)
            self._log = logging.FileHandler(self.folder / "logs" / f"rank-{rank}.log")
            self._log.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
            self._log.handleError = lambda record: None  # type: ignore[method-assign]
            log.addHandler(self._log)
            log.setLevel(logging.INFO)

    def close(self) -> None:
        if self._log is not None:
            log.removeHandler(self._log)
            with contextlib.suppress(OSError):
                self._log.close()
        if self._lock is not None:
            self._lock.release()
