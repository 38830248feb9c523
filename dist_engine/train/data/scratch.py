"""A folder in TMPDIR in which the workers on a host share what one of them has downloaded, converted or decoded."""

import fcntl
import os
import shutil
import socket
import tempfile
import time
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from dist_engine.base.errors import InputError
from dist_engine.base.files import lock_file

POLL_SECONDS = 0.005


def prefix() -> str:
    """The host is in it, as TMPDIR may be on a file system whose locks do not reach other hosts."""
    return f"dist-engine-data-{os.getuid()}-{socket.gethostname()}-"


def remove_unused(root: Path) -> None:
    """Each process holds a shared lock on its folder. So this also finds those that a killed job has left."""
    for folder in root.glob(f"{prefix()}*"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
            finally:
                os.close(descriptor)


def leave(folder: Path, descriptor: int, is_locked: bool, pid: int) -> None:
    if os.getpid() == pid:
        os.close(descriptor)
        remove_unused(folder.parent) if is_locked else shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    """Processes that give the same token share the folder. It is made when needed, and goes with the last of them."""

    def __init__(self, token: str | None = None) -> None:
        self._folder = Path(tempfile.gettempdir(), prefix() + (token or uuid.uuid4().hex))
        self._has_entered = False

    def _enter(self) -> None:
        remove_unused(self._folder.parent)
        while not self._has_entered:
            self._folder.mkdir(0o700, exist_ok=True)
            with suppress(FileNotFoundError):  # Another job may remove it until it is locked.
                descriptor = os.open(self._folder, os.O_RDONLY)
                is_locked = False
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_SH)
                    is_locked = True
                weakref.finalize(self, leave, self._folder, descriptor, is_locked, os.getpid())
                self._has_entered = os.path.samestat(os.fstat(descriptor), self._folder.stat())

    def path(self, name: str) -> Path:
        return self._folder / name

    def make(self, name: str, write: Callable[[IO[bytes]], object], wait: bool = True) -> bool:
        """Write the file, unless it is there. Without `wait`, return False if another thread or process is at it."""
        try:
            if not self._has_entered:
                self._enter()
            while not self.path(name).exists():
                if not self._try_to_write(name, write):
                    if not wait:
                        return False
                    time.sleep(POLL_SECONDS)
        except OSError as error:
            advice = "Set TMPDIR to a local disk with room, or lower data.shuffle_mb."
            raise InputError(f"cannot write to {self._folder.parent}: {error.strerror}. {advice}") from None
        return True

    def _try_to_write(self, name: str, write: Callable[[IO[bytes]], object]) -> bool:
        partial = self.path(f"{name}.{uuid.uuid4().hex}")
        with self.path(f"{name}.lock").open("ab") as lock:
            try:
                lock_file(lock)
            except BlockingIOError:
                return False
            try:
                if not self.path(name).exists():
                    with partial.open("wb") as file:
                        write(file)
                    partial.replace(self.path(name))
            finally:
                partial.unlink(missing_ok=True)
                self.path(f"{name}.lock").unlink(missing_ok=True)
                with suppress(OSError):
                    fcntl.flock(lock, fcntl.LOCK_UN)  # A child that was forked meanwhile has a copy of it.
        return True

    def remove(self, name: str) -> None:
        with suppress(OSError):
            self.path(name).unlink()
