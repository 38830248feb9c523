"""The run directory. Rank 0 alone calls these methods, except those that open the log and mark failure."""

import contextlib
import errno
import fcntl
import json
import logging
import math
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from dist_engine.base.errors import InputError
from dist_engine.base.files import write_atomically
from dist_engine.base.messages import log, warn
from dist_engine.base.tree import tree_map
from dist_engine.imperative.serialization import encode
from dist_engine.train.config.comparison import differences
from dist_engine.train.config.document import Document, parse
from dist_engine.train.config.loading import as_yaml
from dist_engine.train.config.schema import Config, DistributedSection
from dist_engine.train.data.encoding import FIRST_REVISION, LATEST_REVISION
from dist_engine.train.store.checkpoint_files import CheckpointFiles
from dist_engine.train.store.description import DESCRIPTION

FORMAT = 1
MARKER = "run.json"  # Written first. A folder without it is not a run, and nothing in it is ever replaced.
FINAL, BEST = "model.safetensors", "best.safetensors"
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
)
FOLDERS = ("checkpoints", "logs", "tensorboard")
LOCK_SECONDS = 3.0  # The workers of a launcher that was just killed may take a moment to go.
CHOICES = "Pass --overwrite to replace it, or set another output."


def strict_json(value: Any) -> Any:
    """JSON has no NaN or infinity; they become null."""

    def finite(leaf: Any) -> Any:
        return None if isinstance(leaf, float) and not math.isfinite(leaf) else leaf

    return tree_map(finite, value, any_mapping=True)


def extras_beside(weights: Path) -> Path:
    return weights.with_name(f"{weights.stem}.extras")


def model_files(path: Path, weights: Mapping[str, Any], extras: Mapping[str, Any]) -> dict[Path, bytes | None]:
    return {extras_beside(path): encode(extras) if extras else None, path: encode(weights)}


def write_files(files: Mapping[Path, bytes | None]) -> None:
    """None removes a file."""
    for path, content in files.items():
        if content is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, content)


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock: IO[bytes] | None = None
        self._log: logging.Handler | None = None
        self.metrics: list[str] = []  # The lines of metrics.jsonl.
        self._metrics_intact = False
        self._unwritten_best: dict[Path, bytes | None] = {}

    def checkpoints(self, keep: int = 1) -> CheckpointFiles:
        return CheckpointFiles(self.path / "checkpoints", keep)

    def read_json(self, name: str) -> dict[str, Any]:
        """Empty if the file is missing or damaged."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
            return dict(json.loads((self.path / name).read_bytes()))
        return {}

    def write_json(self, name: str, value: Any) -> None:
        write_atomically(self.path / name, json.dumps(strict_json(value), indent=2).encode() + b"\n")

    def revision(self) -> int:
        """That of the encoding rules of the run that is here; the latest if there is none."""
        with contextlib.suppress(OSError):  # `claim` names the cause.
            if (self.path / MARKER).exists() and (self.path / "config.yaml").exists():
                recorded = self.read_json(MARKER).get("revision")  # The first release's marker has none.
                return int(recorded or self.read_json(DESCRIPTION).get("format", FIRST_REVISION))
        return LATEST_REVISION

    def claim(self, config: Config, document: Document, fingerprint: str, revision: int, overwrite: str | None) -> None:
        """Take the directory for this job: a new run, or one with the same result to continue.

        `overwrite` identifies the launch, so that a restart within it does not replace its own work.
        """
        try:
            self._claim(config, fingerprint, revision, overwrite)
        except OSError as error:
            raise document.error(("output",), f"cannot write to {self.path}: {error.strerror}") from None

    def _claim(self, config: Config, fingerprint: str, revision: int, overwrite: str | None) -> None:
        is_run = (self.path / MARKER).exists()
        if not is_run and (taken := [name for name in (*FILES, *FOLDERS) if (self.path / name).exists()]):
            raise InputError(f"{self.path} is not a run directory, and has its own {taken[0]}. Set another output.")
        self.path.mkdir(parents=True, exist_ok=True)
        self._take_lock()
        marker = self.read_json(MARKER)
        if is_run and overwrite is not None and marker.get("launch") != overwrite:
            self._clear()
        elif (self.path / "config.yaml").exists():
            self._require_same_run(config, marker, fingerprint, revision)
        for name in (MARKER, *FILES):  # What a killed writer had begun.
            for partial in self.path.glob(f".{name}.*.partial"):
                partial.unlink()
        self.write_json(MARKER, {"format": FORMAT, "data": fingerprint, "revision": revision, "launch": overwrite})

    def _take_lock(self) -> None:
        self._lock = (self.path / ".lock").open("ab")
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                return fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise InputError(f"another job is using {self.path}; workers.json there lists it") from None
                time.sleep(0.1)
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                return warn(f"{self.path} is on a file system without locks; do not start a second job in it")

    def _clear(self) -> None:
        for name in FOLDERS:
            if (self.path / name).exists():
                shutil.rmtree(self.path / name)
        for name in reversed(FILES):
            (self.path / name).unlink(missing_ok=True)

    def _require_same_run(self, config: Config, marker: Mapping[str, Any], fingerprint: str, revision: int) -> None:
        if marker.get("format", FORMAT) > FORMAT:
            raise InputError(f"{self.path} has format {marker['format']}; upgrade dist-engine to open it")
        if self.revision() > LATEST_REVISION:
            raise InputError(f"{self.path} has encoding rules of a later version; upgrade dist-engine to open it")
        try:
            stored = Config.model_validate(parse((self.path / "config.yaml").read_bytes(), "config.yaml")[0])
        except ValueError:
            raise InputError(f"{self.path} holds a run whose config.yaml cannot be read. {CHOICES}") from None
        changes = differences(stored, config)
        if not changes and (marker.get("data", fingerprint) != fingerprint or self.revision() != revision):
            changes = ["the data has changed"]
        if changes:
            raise InputError(f"{self.path} holds a run that this config would change: {'; '.join(changes)}. {CHOICES}")

    def begin(self, config: Config, workers: list[dict[str, Any]], reported_step: int) -> None:
        """Metrics after `reported_step` are dropped, as those steps will be run again."""
        for name in ("summary.json", "report.html"):
            (self.path / name).unlink(missing_ok=True)
        write_atomically(self.path / "config.yaml", as_yaml(config).encode())
        self.write_json("workers.json", workers)
        self.metrics += [f"{json.dumps(record)}\n" for record in self.read_metrics() if record["step"] <= reported_step]
        self._rewrite_metrics()

    def read_metrics(self) -> list[dict[str, Any]]:
        path = self.path / "metrics.jsonl"
        records = []
        for line in path.read_text(errors="replace").splitlines() if path.exists() else ():
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A crash can leave half a line.
                if (record := json.loads(line))["step"] >= 0:
                    records.append(record)
        return records

    def _rewrite_metrics(self) -> None:
        write_atomically(self.path / "metrics.jsonl", "".join(self.metrics).encode())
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
            with (self.path / "metrics.jsonl").open("a") as file:
                file.write(self.metrics[-1])
        except OSError as error:
            if self._metrics_intact:
                warn(f"could not write {self.path / 'metrics.jsonl'}: {error.strerror}")
            self._metrics_intact = False

    def keep_best(self, weights: Mapping[str, Any], extras: Mapping[str, Any]) -> None:
        """A full disk does not end the run here either."""
        self._unwritten_best = model_files(self.path / BEST, weights, extras)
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
        write_files(model_files(self.path / FINAL, weights, extras))

    def end(self, summary: Mapping[str, Any]) -> None:
        self.write_json("workers.json", [])
        self.write_json("summary.json", summary)

    def mark_failed(self, summary: Mapping[str, Any]) -> None:
        """As best it can: the disk may be what has failed, and this host may not see the run."""
        if (self.path / MARKER).exists():
            with contextlib.suppress(OSError):
                self.end({**summary, "status": "failed"})

    def mark_given_up(self, options: DistributedSection, restarts: int, cause: str) -> None:
        """For the supervisor, whose workers have died without a word."""
        steps = max(self.checkpoints().steps(), default=0)
        job = {"workers": options.workers, "backend": options.backend, "restarts": restarts}
        self.mark_failed({"steps": steps, **job, "resumed_from": None, "valid": None, "error": cause})

    def open_log(self, rank: int) -> None:
        """A rank whose host does not see the run directory keeps no log, nor does one that finds the disk full."""
        if not (self.path / MARKER).exists():
            return
        with contextlib.suppress(OSError):
            (self.path / "logs").mkdir(exist_ok=True)
            self._log = logging.FileHandler(self.path / "logs" / f"rank-{rank}.log")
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
            self._lock.close()
