"""Where files may go, and writing them so that a crash leaves no half of one."""

import os
import re
import threading
from pathlib import Path

from dist_engine.base.errors import InputError

URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # A Path has made one slash of the two.


def local_path(path: str | os.PathLike[str]) -> Path:
    """A URL would otherwise become a folder named after its scheme."""
    if URL.match(os.fspath(path)):
        raise InputError(f"{os.fspath(path)} is a URL, and only paths on a mounted file system are supported")
    return Path(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, also after a crash."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
