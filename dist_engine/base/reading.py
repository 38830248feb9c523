"""Reading from a file system that may fail for a while. An error never passes for a missing file.

`Path.exists`, `is_file` and `glob` swallow errors, so they must not decide that something is absent.
"""

import errno
import os
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.base.urls import REFUSALS, Location, Url

Result = TypeVar("Result")

RETRY_SECONDS = 10.0
LASTING = (errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL, errno.ENOMEM)
MAX_VISITS = 100  # To one folder. Links to folders of links multiply without any loop.


class ReadError(InputError):
    """The file system has failed, which says nothing about the file's content."""


def retried(read: Callable[[], Result], path: Location, missing_is_final: bool = False) -> Result:
    """Call `read` until it raises no OSError, for some seconds at most. `path` is what it reads."""
    deadline = time.monotonic() + RETRY_SECONDS
    pause = 0.05
    while True:
        progress.advance()
        try:
            return read()
        except OSError as error:
            cause = f"cannot read {error.filename or path}: {error.strerror or error}"
            is_refused = isinstance(path, Url) and error.errno in REFUSALS
            if is_refused or error.errno in LASTING or (missing_is_final and error.errno == errno.ENOENT):
                raise ReadError(cause) from None
            if time.monotonic() + pause > deadline:
                raise ReadError(f"{cause} (tried for {RETRY_SECONDS:g} s). Run it again once that is mended.") from None
        time.sleep(pause)
        pause = min(2 * pause, 1.0)


def if_present(read: Callable[[], Result], path: Location) -> Result | None:
    """`retried`, with None if there is nothing at `path`."""

    def attempt() -> Result | None:
        try:
            return read()
        except NotADirectoryError:
            return None
        except FileNotFoundError:
            if isinstance(path, Path) and os.path.lexists(path):  # Such as a link to a volume that is not mounted.
                raise
            return None

    return retried(attempt, path)


def exists(path: Location) -> bool:
    return if_present(path.stat, path) is not None


def names_in(folder: Location) -> list[str]:
    """Empty if there is no such folder."""
    if isinstance(folder, Url):
        return list(retried(folder.entries, folder))
    return if_present(partial(os.listdir, folder), folder) or []


def entries_of(folder: Path) -> list[tuple[Path, bool]]:
    """Each with whether it is a folder or a link to one."""

    def is_folder(entry: os.DirEntry[str]) -> bool:
        try:
            return entry.is_dir()
        except OSError as error:
            if error.errno not in LASTING:
                raise
            return False

    def scan() -> list[tuple[Path, bool]]:
        with os.scandir(folder) as entries:
            return [(folder / entry.name, is_folder(entry)) for entry in entries]

    return retried(scan, folder, missing_is_final=True)


def files_under(root: Path, skip: Callable[[Path], bool]) -> list[Path]:
    """At any depth, through links too, in order of their paths."""
    found = []
    visits = Counter[Path]()
    stack: list[tuple[Path, tuple[Path, ...]]] = [(root, ())]
    while stack:
        folder, way = stack.pop()
        real = folder.resolve()
        if any(passed.is_relative_to(real) for passed in way):
            raise InputError(f"the link {folder} makes a loop: it leads back to {real}. Remove it.")
        visits[real] += 1
        if visits[real] > MAX_VISITS:
            raise InputError(f"links under {root} lead to {real} more than {MAX_VISITS} times")
        for path, is_folder in entries_of(folder):
            if skip(path):
                continue
            if is_folder:
                stack.append((path, (*way, real)))
            else:
                found.append(path)
    return sorted(found)
