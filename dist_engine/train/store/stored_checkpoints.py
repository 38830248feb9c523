"""Checkpoints in a store, which has no rename. One is whole when its manifest is there."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from dist_engine.base.errors import InputError
from dist_engine.base.reading import names_in, retried
from dist_engine.base.urls import Url
from dist_engine.train.store.checkpoint_files import MANIFEST, UNFINISHED, CheckpointFolder, manifest_of
from dist_engine.train.store.lease import Lease

NAME = re.compile(r"step-(\d{8,})|\.step-(\d{8,})\.[\w.]+")
WHOLE = re.compile(r"step-\d+|\.step-.*\.replaced")  # Names under which a resume may find one.


class StoredCheckpoints(CheckpointFolder[Url]):
    """Reading changes nothing, and needs no lease. `before_writing` uploads what no checkpoint may run ahead of."""

    def __init__(
        self, folder: Url, keep: int, lease: Lease | None = None, before_writing: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(folder, keep)
        self._given_lease, self._before_writing = lease, before_writing

    @property
    def _lease(self) -> Lease:
        assert self._given_lease is not None
        return self._given_lease

    def _folders(self) -> dict[Url, int]:
        """With their steps. A step's own folder comes after its spare."""
        found = (NAME.fullmatch(name) for name in sorted(names_in(self.folder)))
        return {self.folder / match[0]: int(match[1] or match[2]) for match in found if match}

    def _whole(self, folders: Mapping[Url, int]) -> dict[int, Url]:
        return {
            step: each for each, step in folders.items() if WHOLE.fullmatch(each.name) and MANIFEST in names_in(each)
        }

    def steps(self) -> list[int]:
        return sorted(self._whole(self._folders()))

    def read(self, step: int) -> dict[str, bytes]:
        folder = self._whole(self._folders()).get(step, self.path(step))
        return retried(partial(self._read, folder), folder)

    def read_newest(self) -> tuple[int, dict[str, bytes]] | None:
        found, damaged = self._newest_whole()
        used = found[0] if found else 0
        later = [self.path(step) for step in self._folders().values() if step > used]
        self._warn_of_skipped(dict.fromkeys(later, UNFINISHED) | damaged, used)
        return found

    def write(self, step: int, files: Mapping[str, bytes]) -> None:
        self._before_writing()
        final = self.path(step)
        if MANIFEST in self._lease.entries(final):  # It may be the only whole one, so a spare covers the gap.
            self._upload(final.with_name(f".{final.name}.replaced"), step, files)
        self._upload(final, step, files)
        try:
            self._remove_old(step)
        except (OSError, InputError):
            self._warn_once(f"could not delete an old checkpoint in {self.folder}; each save will try again")

    def _upload(self, folder: Url, step: int, files: Mapping[str, bytes]) -> None:
        self._lease.delete_folder(folder, first=MANIFEST)
        for name, content in files.items():
            self._lease.write(folder / name, content)
        self._lease.write(folder / MANIFEST, manifest_of(step, files))

    def _remove_old(self, newest: int) -> None:
        """And what was never finished."""
        whole = self._whole(folders := self._folders())
        old = sorted(step for step in whole if step <= newest)[: -self.keep]
        for folder, step in folders.items():
            if step in old or whole.get(step) != folder:
                self._lease.delete_folder(folder, first=MANIFEST)

    def discard_all(self) -> None:
        for folder in self._folders():
            self._lease.delete_folder(folder, first=MANIFEST)
        self._lease.delete_folder(self.folder)
