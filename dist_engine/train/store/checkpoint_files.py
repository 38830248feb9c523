"""Checkpoints on disk: a folder each, written aside, synced, and renamed into place once whole."""

import hashlib
import json
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Generic, TypeVar

from dist_engine.base.errors import InputError
from dist_engine.base.files import sync_folder, write_atomically
from dist_engine.base.limits import LimitError, read_json
from dist_engine.base.messages import warn
from dist_engine.base.reading import exists, names_in, retried
from dist_engine.base.urls import Location, Url

FORMAT = 1
MANIFEST = "manifest.json"
UNFINISHED = "was never finished"

Place = TypeVar("Place", Path, Url)


def sealed(manifest: Mapping[str, object]) -> str:
    """The manifest's own checksum, which tells a flipped bit in its format number from a newer format."""
    fields = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


class DamageError(ValueError):
    """A checkpoint was read, and is not what was written."""


def set_aside(folder: Path, suffix: str) -> None:
    """Under a name of its own, as an earlier one that could not be deleted may still be there."""
    folder.rename(folder.with_name(f".{step_name(folder)}.{uuid.uuid4().hex[:8]}.{suffix}"))


def step_name(folder: Location) -> str:
    return folder.name.lstrip(".").partition(".")[0]


def manifest_of(step: int, files: Mapping[str, bytes]) -> bytes:
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = {"format": FORMAT, "step": step, "files": checksums}
    return json.dumps({**manifest, "sha256": sealed(manifest)}, indent=1).encode()


class CheckpointFolder(ABC, Generic[Place]):
    """On a disk or in a store."""

    def __init__(self, folder: Place, keep: int) -> None:
        self.folder: Place = folder
        self.keep = keep
        self._warned: set[str] = set()

    @abstractmethod
    def steps(self) -> list[int]: ...

    @abstractmethod
    def write(self, step: int, files: Mapping[str, bytes]) -> None: ...

    @abstractmethod
    def discard_all(self) -> None:
        """Afterwards no resume finds any."""

    @abstractmethod
    def read_newest(self) -> tuple[int, dict[str, bytes]] | None: ...

    def path(self, step: int) -> Place:
        return self.folder / f"step-{step:08d}"

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def read(self, step: int) -> dict[str, bytes]:
        """Raises DamageError, or InputError if it cannot be read."""
        return retried(lambda: self._read(self.path(step)), self.path(step))

    def _read(self, folder: Place) -> dict[str, bytes]:
        """A file is missing only if the listing says so. Failing to open a listed one is a read error."""
        present = names_in(folder)
        if MANIFEST not in present:
            raise DamageError(f"{MANIFEST} is missing")
        try:
            manifest = read_json(folder / MANIFEST)
        except ValueError as error:
            raise DamageError(str(error) if isinstance(error, LimitError) else f"{MANIFEST} is not JSON") from None
        if not isinstance(manifest, dict) or manifest.get("sha256") != sealed(manifest):
            raise DamageError(f"{MANIFEST} does not match its checksum")
        if manifest["format"] > FORMAT:
            raise InputError(f"{folder} has format {manifest['format']}; upgrade dist-engine to resume it")
        files = {}
        for name, checksum in manifest["files"].items():
            if name not in present:
                raise DamageError(f"{name} is missing")
            files[name] = (folder / name).read_bytes()
            if hashlib.sha256(files[name]).hexdigest() != checksum:
                raise DamageError(f"{name} does not match its checksum")
        return files

    def _newest_whole(self) -> tuple[tuple[int, dict[str, bytes]] | None, dict[Place, str]]:
        """And what is wrong with each later one."""
        damaged: dict[Place, str] = {}
        for step in reversed(self.steps()):
            try:
                return (step, self.read(step)), damaged
            except DamageError as error:
                damaged[self.path(step)] = f"is damaged ({error})"
        return None, damaged

    def _warn_of_skipped(self, problems: Mapping[Place, str], step: int) -> None:
        for folder, problem in problems.items():
            warn(f"checkpoint {self.folder / step_name(folder)} {problem}; using step {step} in its place")


class CheckpointFiles(CheckpointFolder[Path]):
    def _matching(self, *patterns: str) -> list[Path]:
        names = sorted(names_in(self.folder))
        return [self.folder / name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]

    def steps(self) -> list[int]:
        found = (re.fullmatch(r"step-(\d{8,})", name) for name in names_in(self.folder))
        return sorted(int(match[1]) for match in found if match)

    def _sync(self, folder: Path) -> None:
        if not sync_folder(folder):
            self._warn_once(
                f"{self.folder} is on a file system that cannot sync folders; a power cut may cost a checkpoint"
            )

    def write(self, step: int, files: Mapping[str, bytes]) -> None:
        final = self.path(step)
        partial = final.with_name(f".{final.name}.partial")
        try:
            partial.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                write_atomically(partial / name, content)
            write_atomically(partial / MANIFEST, manifest_of(step, files))
            self._sync(partial)
            if exists(final):
                set_aside(final, "replaced")  # A resume puts it back, should this process die before the next line.
            partial.rename(final)
            self._sync(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        self._remove_old(step)

    def _remove_old(self, newest: int) -> None:
        """What cannot be deleted, as when another process has a file open over NFS, is tried again at the next save."""
        with suppress(InputError):
            old = [self.path(step) for step in self.steps() if step <= newest][: -self.keep]
            for folder in (*old, *self._matching(".step-*.replaced")):
                with suppress(OSError):
                    set_aside(folder, "old")  # Never half there under a name that a resume reads.
            for folder in self._matching(".step-*.old"):
                shutil.rmtree(folder, ignore_errors=True)
            if self._matching(".step-*.old", *(folder.name for folder in old)):
                self._warn_once(f"could not delete an old checkpoint in {self.folder}; each save will try again")

    def discard_all(self) -> None:
        """Afterwards no resume finds any, whether or not they can be deleted."""
        for folder in self._matching("step-*", ".step-*.replaced"):
            set_aside(folder, "old")
        shutil.rmtree(self.folder, ignore_errors=True)

    def read_newest(self) -> tuple[int, dict[str, bytes]] | None:
        """The newest whole checkpoint. Damaged ones are renamed, not deleted, and only once all reading has worked."""
        self._put_back_replaced()
        unfinished = self._matching(".step-*.partial")
        found, damaged = self._newest_whole()
        for folder in unfinished:
            shutil.rmtree(folder, ignore_errors=True)
        for folder in damaged:
            aside = self.folder / f"damaged-{folder.name}"
            shutil.rmtree(aside, ignore_errors=True)
            with suppress(OSError):  # Then the next resume skips it again.
                folder.rename(aside)
        problems = dict.fromkeys(unfinished, UNFINISHED) | damaged
        self._warn_of_skipped(problems, found[0] if found else 0)
        return found

    def _put_back_replaced(self) -> None:
        for folder in self._matching(".step-*.replaced"):
            final = self.folder / step_name(folder)
            if exists(folder / MANIFEST) and not exists(final / MANIFEST):
                try:
                    if exists(final):  # A copy of a store that was replacing it.
                        set_aside(final, "old")
                    folder.rename(final)
                except OSError as error:
                    raise InputError(f"cannot rename {folder} to {final.name}: {error.strerror}") from None
