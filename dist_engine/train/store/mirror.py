"""A temporary local folder whose changes are uploaded to a folder in a store."""

import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from dist_engine.base import progress
from dist_engine.base.files import lock_file
from dist_engine.base.patience import TICK_SECONDS
from dist_engine.base.reading import if_present, retried
from dist_engine.base.urls import Url
from dist_engine.train.store.lease import Lease
from dist_engine.train.store.marker import MARKER

PREFIX = "dist-engine-run-"
TEMPORARY = "temporary"  # A file that marks a folder as one to remove once its lock is free.

Version = tuple[int, int, int]


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """The lock also keeps systemd from clearing old files out of a temporary folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield lock_file(descriptor)
    finally:
        os.close(descriptor)


def remove_abandoned_copies() -> None:
    """Those of workers that were killed."""
    for marker in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{TEMPORARY}"):
        with suppress(OSError), locked(marker.parent) as is_locked:
            if is_locked:
                shutil.rmtree(marker.parent)


def version_of(status: os.stat_result) -> Version:
    return status.st_ino, status.st_size, status.st_mtime_ns


class Mirror:
    def __init__(self, url: Url, lease: Lease) -> None:
        remove_abandoned_copies()
        self._url, self._lease = url, lease
        self._root = Path(tempfile.mkdtemp(prefix=PREFIX))
        self._held = ExitStack()
        self._held.enter_context(locked(self._root))
        (self._root / TEMPORARY).touch()
        self.folder = self._root / "run"
        self.folder.mkdir()
        self._stored: dict[str, Version] = {}  # The local version that the store has, by relative path.
        self._uploading = threading.Lock()

    def download(self, is_wanted: Callable[[str], bool], lead: str = "") -> None:
        folder = self._url / lead if lead else self._url
        for name, is_folder in retried(folder.entries, folder).items():
            if not is_wanted(relative := lead + name):
                continue
            path = self.folder / relative
            if is_folder:
                path.mkdir(exist_ok=True)
                self.download(is_wanted, f"{relative}/")
            elif (content := if_present((folder / name).read_bytes, folder / name)) is not None:
                path.write_bytes(content)
                self._stored[relative] = version_of(path.stat())

    def _versions(self) -> dict[str, Version]:
        versions = {}
        for folder, _, names in os.walk(self.folder):
            for path in (Path(folder, name) for name in names if not fnmatchcase(name, ".*.partial")):
                with suppress(FileNotFoundError):
                    versions[str(path.relative_to(self.folder))] = version_of(path.stat())
        return versions

    def upload(self) -> None:
        """Whatever had changed when it was called. The marker goes first, and the summary last."""
        while not self._uploading.acquire(timeout=TICK_SECONDS):
            progress.advance_if_awaited()  # The other thread's requests have deadlines.
        try:
            versions = self._versions()
            if MARKER in self._stored and MARKER not in versions:  # Else the store would lose the run as well.
                raise OSError(errno.ENOENT, f"its local copy {self.folder} has been deleted")
            for name in self._stored.keys() - versions.keys():
                self._lease.delete(self._url / name)
                del self._stored[name]
            for name in sorted(versions, key=lambda name: (name != MARKER, name == "summary.json", name)):
                if versions[name] != self._stored.get(name):
                    self._upload(name, versions[name])
        finally:
            self._uploading.release()

    def _upload(self, name: str, version: Version) -> None:
        try:
            content = (self.folder / name).read_bytes()
        except FileNotFoundError:  # It has just been deleted.
            return
        self._lease.write(self._url / name, content)
        self._stored[name] = version

    def close(self, keep: bool = False) -> None:
        with suppress(OSError), self._held:
            (self._root / TEMPORARY).unlink() if keep else shutil.rmtree(self._root)
