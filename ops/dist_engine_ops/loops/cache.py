"""Numba's cache of compiled loops, made safe for many processes that fill it at once.

Numba lists a function's compilations in one index and numbers their files. Two ranks that compile it for different
dtypes or processors can pick the same number, and the index then leads to the wrong machine code. Here each compilation
has an index of its own, so writers never meet, and no lock is left to hang on.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime import rtsys

# Numba notices a change to a function's own file only, and loops take helpers from other files.
SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))).hexdigest()


class Entries:
    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = folder, name

    def _entry(self, key: Any) -> Any:
        digest = hashlib.sha256(repr((key, SOURCES, numba.__version__)).encode()).hexdigest()
        return IndexDataCacheFile(self._folder, f"{self._name}.{digest[:24]}", SOURCES)

    def load(self, key: Any) -> Any:
        return self._entry(key).load(key)

    def save(self, key: Any, compiled: Any) -> None:
        self._entry(key).save(key, compiled)


class SharedCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = Entries(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which takes longer than starting the engine.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk must not end a run that has its code already.
            super().save_overload(signature, compiled)


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return SharedCache(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return NullCache()
