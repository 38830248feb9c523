"""Keeping compiled loops for later runs. Whatever goes wrong here costs a compilation, and never the run.

Numba's own cache checks nothing that it loads, and ranks that fill it at once can give two compilations one file. This
one takes its place through Numba's private names, each of which is used only where its absence is caught.
"""

import functools
import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from dist_engine_ops.loops import processor
from dist_engine_ops.loops.cache_files import DamagedEntryError, Folders, read_entry, write_entry
from dist_engine_ops.loops.notices import warn_of_numba, warn_once


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


# Loops take helpers from each other's files, so a change to any of them makes every entry stale.
SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
BUILD = digest(SOURCES, numba.__version__, llvmlite.__version__, np.__version__, sys.version_info[:2], sys.abiflags)

folders = functools.cache(Folders)


def entries_in(folder: Path) -> list[Path]:
    """Those that this installation could load, on one processor or another."""
    return sorted(folder.glob(f"*-{BUILD}-*.nbc"))


@contextmanager
def doing_without_cache() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn_of_numba("the kernel cache cannot be used, so every run compiles", error)


class LoopCache:
    """One loop's compilations: an entry for each signature and processor."""

    def __init__(self, dispatcher: Any) -> None:
        function = dispatcher.py_func
        self._loop = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"

    def _file_name(self, signature: Any) -> str:
        return f"{self._loop}-{BUILD}-{digest(signature, processor.TARGET)}.nbc"

    def _read(self, signature: Any) -> bytes | None:
        for folder in folders().searched:
            try:
                if content := read_entry(folder / self._file_name(signature)):
                    return content
            except DamagedEntryError as error:
                warn_once("damage", f"{error}, so its kernel is compiled again")
        return None

    def load(self, signature: Any, context: Any) -> Any:
        with doing_without_cache():
            if (content := self._read(signature)) is None:
                return None
            from numba.core.compiler import CompileResult
            from numba.core.runtime import rtsys

            # Numba would import its whole compiler here, which takes longer than starting the engine.
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save(self, signature: Any, compiled: Any) -> None:
        with doing_without_cache():
            from numba.core.serialize import dumps

            if (folder := folders().writable) is None or compiled.library.has_dynamic_globals:
                return
            try:
                write_entry(folder / self._file_name(signature), dumps(compiled._reduce()))
            except OSError as error:
                warn_once("saving", f"cannot keep compiled kernels in {folder} ({error.strerror})")


def attach_cache(dispatcher: Any) -> None:
    if processor.TARGET is None:  # Code for another processor could not be told from this one's.
        return
    with doing_without_cache():
        cache = LoopCache(dispatcher)
        idle = dispatcher._cache  # It keeps nothing, and goes on answering whatever else Numba asks of a cache.
        for name, method in (("load_overload", cache.load), ("save_overload", cache.save)):
            getattr(idle, name)  # Setting a name that Numba no longer calls would fail in silence.
            setattr(idle, name, method)
