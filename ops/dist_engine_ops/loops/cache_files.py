"""The files of the kernel cache: where they lie, and how a damaged one is told from a sound one.

An entry is one file, renamed into place, so any number of ranks may fill a folder at once and no lock is left to hang
on. It begins with a checksum, as machine code with one wrong bit would crash or compute wrongly.
"""

import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CHECKSUM_BYTES = hashlib.sha256().digest_size


class DamagedEntryError(Exception):
    pass


def candidate_folders() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "dist_engine")
    yield Path(__file__).with_name("__pycache__")
    with suppress(RuntimeError):  # A user in a container may have no home.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "numba", "dist_engine")


def why_unwritable(folder: Path) -> str | None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(4096))  # A full disk still takes an empty file.
    except OSError as error:
        return error.strerror
    return None


class Folders:
    """Entries go to the first folder that takes them. Those before it are still read, as in a read-only image."""

    def __init__(self) -> None:
        self.unwritable: dict[Path, str] = {}  # With the cause.
        self.writable: Path | None = None
        for folder in candidate_folders():
            if (cause := why_unwritable(folder)) is None:
                self.writable = folder.absolute()
                break
            self.unwritable[folder] = cause
        self.searched = [*filter(None, [self.writable]), *self.unwritable]


def checksum(path: Path, content: bytes) -> bytes:
    """It covers the name, so that one entry cannot stand in for another."""
    return hashlib.sha256(path.name.encode() + content).digest()


def read_entry(path: Path) -> bytes | None:
    """None if there is no such entry."""
    try:
        stored = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise DamagedEntryError(f"{path} cannot be read ({error.strerror})") from None
    content = stored[CHECKSUM_BYTES:]
    if stored[:CHECKSUM_BYTES] != checksum(path, content):
        raise DamagedEntryError(f"{path} is damaged")
    return content


def is_sound(path: Path) -> bool:
    try:
        read_entry(path)
    except DamagedEntryError:
        return False
    return True


def write_entry(path: Path, content: bytes) -> None:
    temporary = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(checksum(path, content) + content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
