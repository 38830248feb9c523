"""Decoded blocks on the host's disk, as raw records. Whichever worker first needs a block decodes it for all."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.train.data.scratch import Scratch
from dist_engine_ops.core.arrays import Array

EXIT_SECONDS = 5.0

_decoding = threading.Lock()  # One block at a time, as Parquet's decoder takes megabytes for each column.
_exiting = threading.Event()
_threads: set[threading.Thread] = set()
os.register_at_fork(after_in_child=_threads.clear)


@atexit.register
def stop_threads() -> None:
    """A thread that is inside HDF5 or Arrow as Python ends would crash the process."""
    _exiting.set()
    for thread in list(_threads):
        thread.join(EXIT_SECONDS)


class BlockCache:
    """`decode` gives a block's records, in pieces."""

    def __init__(self, scratch: Scratch, name: str, decode: Callable[[int], Iterator[Array]]) -> None:
        self._scratch = scratch
        self._name = name
        self._decode = decode
        self._wanted: Sequence[int] = ()
        self._filler: threading.Thread | None = None
        self._lock = threading.Lock()

    def read_into(self, records: Array, block: int, first: int) -> None:
        path = self._scratch.path(self._file_name(block))
        while (count := self._read(path, records, first)) is None:
            self._fetch(block)
        if count != records.nbytes:
            raise InputError(f"{path} has been cut short")

    def _read(self, path: Path, records: Array, first: int) -> int | None:
        """The number of bytes, or None if the block is not decoded."""
        try:
            with path.open("rb", buffering=0) as file:
                return os.preadv(file.fileno(), [records.view(np.uint8).data], first * records.itemsize)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def want(self, blocks: Sequence[int]) -> None:
        """These are decoded in the background, in this order. Those that were wanted before are removed."""
        with self._lock:
            for block in set(self._wanted).difference(blocks):
                self._scratch.remove(self._file_name(block))
            self._wanted = blocks
            if blocks and self._filler is None:
                self._filler = threading.Thread(target=self._fill, name="dist-engine blocks", daemon=True)
                _threads.add(self._filler)
                self._filler.start()

    def clear(self) -> None:
        self.want([])
        if (filler := self._filler) is not None:
            filler.join(EXIT_SECONDS)

    def _file_name(self, block: int) -> str:
        return f"{self._name}-{block}"

    def _fetch(self, block: int) -> None:
        """While another worker decodes it, this one takes the blocks that are needed next."""
        for other in self._wanted:
            if self._make(block, wait=False):
                return
            with suppress(InputError):  # That is raised when its turn comes.
                self._make(other, wait=False)
        self._make(block, wait=True)

    def _fill(self) -> None:
        while True:
            wanted = self._wanted
            for block in wanted:
                if wanted is not self._wanted or _exiting.is_set():
                    break
                with suppress(Exception):  # The step that needs the block tries again, and raises it.
                    self._make(block, wait=False)
                if block not in self._wanted:
                    self._scratch.remove(self._file_name(block))
            with self._lock:
                if wanted is self._wanted or _exiting.is_set():
                    _threads.discard(threading.current_thread())
                    self._filler = None
                    return

    def _make(self, block: int, wait: bool) -> bool:
        return self._scratch.make(self._file_name(block), partial(self._write, block), wait)

    def _write(self, block: int, file: IO[bytes]) -> None:
        if threading.current_thread() is self._filler:
            with self._lock:
                if block not in self._wanted:  # It was removed after the filler chose it.
                    raise InterruptedError
        with _decoding:
            for records in self._decode(block):
                if _exiting.is_set() and threading.current_thread() is self._filler:
                    raise InterruptedError
                file.write(records.view(np.uint8).data)
                progress.advance()
