"""The lock that keeps a second job out of a live run."""

import errno
import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from dist_engine.base.errors import InputError
from dist_engine.base.files import lock_file
from dist_engine.base.messages import warn
from dist_engine.base.reading import retried

LOCK_SECONDS = 3.0  # The workers of a launcher that was just killed may take a moment to go.
NOT_WRITABLE = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT)

_open_files: set[IO[bytes]] = set()


def close_inherited_files() -> None:
    """A lock lasts until every copy of its file is closed, so a forked child would keep it after the run has died."""
    while _open_files:
        with suppress(OSError):
            _open_files.pop().close()


os.register_at_fork(after_in_child=close_inherited_files)


class RunLock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None

    def take(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        while not retried(self._try_to_take, self._folder / ".lock"):
            if time.monotonic() > deadline:
                raise InputError(f"another job is using {self._folder}; workers.json there lists it")
            time.sleep(0.1)

    def _try_to_take(self) -> bool:
        self.release()  # A stale handle stays so until the file is opened again.
        try:
            self._file = (self._folder / ".lock").open("ab", buffering=0)
        except OSError as error:
            if error.errno in NOT_WRITABLE:
                raise InputError(f"cannot write to {self._folder}: {error.strerror}") from None
            raise
        _open_files.add(self._file)
        try:
            if not lock_file(self._file):
                warn(f"{self._folder} is on a file system without locks; do not start a second job in it")
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        if self._file is None or self._file not in _open_files:
            return
        _open_files.remove(self._file)
        with suppress(OSError), self._file:
            fcntl.flock(self._file, fcntl.LOCK_UN)  # A child that a C library has forked still has its copy.
