"""A run in a store. Each worker writes to a local copy that is uploaded, and checkpoints go straight to the store."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed, warn
from dist_engine.base.patience import TICK_SECONDS
from dist_engine.base.reading import names_in
from dist_engine.base.urls import Location, Url
from dist_engine.train.store import lease
from dist_engine.train.store.lease import WRITERS, Lease, SupersededError, Writer
from dist_engine.train.store.marker import MARKER
from dist_engine.train.store.mirror import Mirror
from dist_engine.train.store.run_directory import FILES, FOLDERS, RunDirectory, json_bytes
from dist_engine.train.store.stored_checkpoints import StoredCheckpoints

UPLOAD_SECONDS = 10.0


def directory_to_write(output: Location, writer: Writer) -> RunDirectory:
    return MirroredRun(output, writer) if isinstance(output, Url) else RunDirectory(output)


class Repeater:
    """Calls a function every so often, on a thread whose work is no sign that the worker advances."""

    def __init__(self, action: Callable[[], None], seconds: float) -> None:
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._repeat, args=(action, seconds), name="dist-engine store", daemon=True
        )
        self._thread.start()

    def _repeat(self, action: Callable[[], None], seconds: float) -> None:
        progress.is_awaited.set(False)
        with suppress(SupersededError):  # The lease remembers it.
            while not self._stopping.wait(seconds):
                with suppress(OSError):
                    action()

    def stop(self, wait: bool) -> None:
        self._stopping.set()
        while wait and self._thread.is_alive():
            progress.advance()  # Its requests have deadlines.
            self._thread.join(TICK_SECONDS)


class MirroredRun(RunDirectory):
    path: Url

    def __init__(self, path: Url, writer: Writer) -> None:
        super().__init__(path)
        self._lease = Lease(path, writer)
        self._mirror: Mirror | None = None
        self._renewer: Repeater | None = None
        self._uploader: Repeater | None = None
        self._has_warned = False

    @property
    def folder(self) -> Path:
        assert self._mirror is not None
        return self._mirror.folder

    def flush(self) -> None:
        if self._mirror is not None:
            self._mirror.upload()

    def checkpoints(self, keep: int = 1) -> StoredCheckpoints:
        return StoredCheckpoints(self.path / "checkpoints", keep, self._lease, self.flush)

    def take(self) -> None:
        names = sorted(set(names_in(self.path)) - {WRITERS})
        if names and MARKER not in names:  # A resume would download them all.
            raise InputError(f"{self.path} is not a run directory, and holds {listed(names, 3)}. Set another output.")
        self._lease.take()
        self._renewer = Repeater(self._lease.renew, lease.RENEW_SECONDS)
        self._copy(rank=0)

    def _copy(self, rank: int) -> None:
        """With what callbacks have written, as they may append to it."""

        def is_wanted(name: str) -> bool:
            if name.startswith("logs/rank-"):
                return name == f"logs/rank-{rank}.log"
            return name not in (WRITERS, "checkpoints") and (rank == 0 or name not in (*FILES, "tensorboard"))

        self._mirror = Mirror(self.path, self._lease)
        self._mirror.download(is_wanted)

    def clear(self) -> None:
        self.checkpoints().discard_all()
        for name in FOLDERS:
            self._lease.delete_folder(self.path / name)
        present = self._lease.entries(self.path)
        for name in filter(present.__contains__, reversed(FILES)):
            self._lease.delete(self.path / name)
        self._clear_folder()

    def open_log(self, rank: int) -> None:
        if self._mirror is None:
            self._copy(rank)
        self._uploader = Repeater(self._upload_or_warn, UPLOAD_SECONDS)
        super().open_log(rank)

    def _upload_or_warn(self) -> None:
        if self._lease.is_silent:  # A checkpoint would have to wait for this attempt as well as its own.
            return
        try:
            self.flush()
        except OSError as error:
            if not self._has_warned and self._renewer is not None:  # Rank 0 speaks for all.
                warn(f"could not write to {self.path}: {error.strerror}. The run goes on, and retries.")
            self._has_warned = True
        else:
            self._has_warned = False

    def add_metrics(self, record: Mapping[str, Any]) -> None:
        if self._lease.lost is not None:
            raise self._lease.lost
        super().add_metrics(record)

    def mark_failed(self, summary: Mapping[str, Any]) -> None:
        """Straight to the store, as the supervisor has no copy. The log goes too, as the job may be ended at once."""
        if self._lease.is_silent:
            return
        with suppress(OSError, SupersededError):
            self.flush()
            if MARKER in self._lease.entries(self.path):
                self._lease.write(self.path / "workers.json", json_bytes([]))
                self._lease.write(self.path / "summary.json", json_bytes({**summary, "status": "failed"}))

    def close(self) -> None:
        """A store that has stopped answering is not waited for again."""
        super().close()
        if self._uploader is not None:
            self._uploader.stop(wait=not self._lease.is_silent)
        if cause := self._failure_of_last_upload():
            warn(f"could not write to {self.path}: {cause}. The latest files are kept in {self.folder}.")
        if self._renewer is not None:
            self._renewer.stop(wait=not self._lease.is_silent)
        self._lease.release()
        if self._mirror is not None:
            self._mirror.close(keep=bool(cause))

    def _failure_of_last_upload(self) -> str | None:
        if self._lease.is_silent and self._mirror is not None:
            return "the store does not answer"
        try:
            with suppress(SupersededError):
                self.flush()
        except OSError as error:
            return error.strerror
        return None
