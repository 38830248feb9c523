"""Checkpoints on disk: a folder each, written aside, synced, and renamed into place once whole."""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from dist_engine.base.errors import InputError
from dist_engine.base.files import sync_folder, write_atomically
from dist_engine.base.messages import warn

FORMAT = 1
MANIFEST = "manifest.json"


def sealed(manifest: Mapping[str, object]) -> str:
    """The manifest's own checksum, which tells a flipped bit in its format number from a newer format."""
    fields = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


class CheckpointFiles:
    def __init__(self, folder: Path, keep: int) -> None:
        self.folder, self.keep = folder, keep

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:08d}"

    def steps(self) -> list[int]:
        found = (re.fullmatch(r"step-(\d{8,})", path.name) for path in self.folder.glob("step-*"))
        return sorted(int(match[1]) for match in found if match)

    def write(self, step: int, files: Mapping[str, bytes]) -> None:
        final = self.path(step)
        partial = final.with_name(f".{final.name}.partial")
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        manifest = {"format": FORMAT, "step": step, "files": checksums}
        try:
            partial.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                write_atomically(partial / name, content)
            write_atomically(
                partial / MANIFEST, json.dumps({**manifest, "sha256": sealed(manifest)}, indent=1).encode()
            )
            sync_folder(partial)
            if final.exists():
                # Set aside under a name that `recover` puts back, should this process die before the next line.
                final.rename(final.with_name(f".{final.name}.replaced"))
            partial.rename(final)
            sync_folder(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        self._remove_old(step)

    def _remove_old(self, newest: int) -> None:
        for step in [step for step in self.steps() if step <= newest][: -self.keep]:
            self.path(step).rename(self.folder / f".{self.path(step).name}.old")  # Never half there under its name.
        for leftover in (*self.folder.glob(".step-*.old"), *self.folder.glob(".step-*.replaced")):
            shutil.rmtree(leftover)

    def recover(self) -> list[str]:
        """Tidy up after a writer that was killed, and say what it had begun."""
        for replaced in self.folder.glob(".step-*.replaced"):
            if not (final := self.folder / replaced.stem[1:]).exists():
                replaced.rename(final)
        unfinished = list(self.folder.glob(".step-*.partial"))
        for partial in unfinished:
            shutil.rmtree(partial)
        return [f"checkpoint {self.folder / partial.stem[1:]} was never finished" for partial in unfinished]

    def read(self, step: int) -> dict[str, bytes]:
        """Raises OSError or ValueError if it is damaged."""
        manifest = json.loads((self.path(step) / MANIFEST).read_bytes())
        if not isinstance(manifest, dict) or manifest.get("sha256") != sealed(manifest):
            raise ValueError(f"{MANIFEST} does not match its checksum")
        if manifest["format"] > FORMAT:
            raise InputError(f"{self.path(step)} has format {manifest['format']}; upgrade dist-engine to resume it")
        files = {name: (self.path(step) / name).read_bytes() for name in manifest["files"]}
        for name, content in files.items():
            if hashlib.sha256(content).hexdigest() != manifest["files"][name]:
                raise ValueError(f"{name} does not match its checksum")
        return files

    def read_newest(self) -> tuple[int, dict[str, bytes]] | None:
        """The newest whole checkpoint. Damaged ones are renamed, not deleted."""
        problems = self.recover()
        found = None
        for step in reversed(self.steps()):
            try:
                found = step, self.read(step)
                break
            except (InputError, PermissionError):
                raise
            except (OSError, ValueError) as error:
                problems.append(f"checkpoint {self.path(step)} is damaged ({error})")
                aside = self.folder / f"damaged-{self.path(step).name}"
                shutil.rmtree(aside, ignore_errors=True)
                self.path(step).rename(aside)
        for problem in problems:
            warn(f"{problem}; using step {found[0] if found else 0} in its place")
        return found
