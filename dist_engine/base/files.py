"""Where files may go, and writing them so that a crash leaves no half of one."""

import errno
import fcntl
import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from dist_engine.base import progress
from dist_engine.base.errors import InputError

URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # A Path has made one slash of the two.
ENOTSUPP = 524  # The kernel's own number, which Cray's DVS and some NFS clients let through.
UNSUPPORTED = (errno.ENOSYS, errno.EOPNOTSUPP, ENOTSUPP, errno.EINVAL, errno.ENOLCK, errno.EPERM, errno.EBADF)


def local_path(path: str | os.PathLike[str]) -> Path:
    """A URL would otherwise become a folder named after its scheme."""
    if URL.match(os.fspath(path)):
        shown = re.sub(r"(?<=/)[^/]\S*@|\?.*", "", os.fspath(path))  # Without a password or signature.
        raise InputError(f"{shown} is a URL, and only paths on a mounted file system are supported")
    return Path(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, also after a crash."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            sync(file.fileno())
        partial.replace(path)
        progress.advance()
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def sync(descriptor: int) -> bool:
    """False if the file system cannot."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        return False
    return True


def sync_folder(folder: Path) -> bool:
    """False if the file system cannot. Some do not even open a folder."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            return sync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (*UNSUPPORTED, errno.EACCES, errno.EISDIR):
            raise
        return False


def lock_file(file: IO[bytes] | int) -> bool:
    """False if the file system has no locks. Raises BlockingIOError if another holds this one."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        return False
    return True


def missing_features(folder: Path) -> list[str]:
    """Which of "locks", "folder syncs" and "renames" the file system of an existing folder lacks.

    A run does without the first two, and needs the last. Raises OSError if the folder cannot be written to.
    """
    with TemporaryDirectory(prefix=".probe-", dir=folder, ignore_cleanup_errors=True) as scratch:
        inner = Path(scratch, "inner")
        inner.mkdir()
        (inner / "old").touch()
        with (inner / "new").open("ab") as file:
            works = {"locks": lock_file(file), "folder syncs": sync_folder(inner), "renames": False}
        with suppress(OSError):
            (inner / "new").replace(inner / "old")
            inner.rename(inner.with_name("renamed"))
            works["renames"] = True
    return [name for name, found in works.items() if not found]
