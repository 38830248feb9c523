"""Importing a user's file by its path."""

import contextlib
import importlib
import importlib.util
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from dist_engine.base.file_modules import module_name
from dist_engine.imperative.core.errors import ENGINE_FOLDERS


class UsersFile(NamedTuple):
    module: ModuleType
    checksums: dict[Path, int]  # Of it, and of the modules beside it that it has imported.
    neighbours: dict[str, ModuleType]

    def is_edited(self) -> bool:
        return any(checksum_of(path) != checksum for path, checksum in self.checksums.items())


_imported: dict[Path, UsersFile] = {}


def checksum_of(path: Path) -> int:
    return zlib.crc32(path.read_bytes()) if path.is_file() else -1


def import_file(path: Path) -> ModuleType:
    """Once, unless it changes.

    One process may train many times, as a notebook does. So a file is run again if it or its neighbours were edited,
    and another project's neighbours do not stand in for its own.
    """
    stale = {file for file, each in _imported.items() if each.is_edited()}
    if path in _imported and path not in stale:
        return _imported[path].module
    for file, earlier in list(_imported.items()):
        if file in stale or file.parent != path.parent:
            forget(earlier.neighbours)
        if file in stale:
            del _imported[file]
    before = set(sys.modules)
    module = run_file(path)
    known = {name: each for file in _imported.values() for name, each in file.neighbours.items()}
    found = {name: each for name, each in sys.modules.items() if name not in before or known.get(name) is each}
    neighbours = {name: each for name, each in found.items() if is_beside(path, name, each)}
    files = [path, *(Path(str(each.__file__)) for each in neighbours.values())]
    _imported[path] = UsersFile(module, {file: checksum_of(file) for file in files}, neighbours)
    return module


def is_beside(path: Path, name: str, module: ModuleType) -> bool:
    file = Path(getattr(module, "__file__", None) or "")
    top = path.parent / name.partition(".")[0]
    is_ours = str(file).startswith(ENGINE_FOLDERS)
    return file.suffix == ".py" and not is_ours and (file.with_suffix("") == top or file.is_relative_to(top))


def forget(modules: Mapping[str, ModuleType]) -> None:
    for name, module in modules.items():
        if sys.modules.get(name) is module:
            del sys.modules[name]
            with contextlib.suppress(OSError):  # Python trusts bytecode whose source has the same size and second.
                Path(importlib.util.cache_from_source(str(module.__file__))).unlink()


def run_file(path: Path) -> ModuleType:
    name = module_name(path)
    sys.path.insert(0, str(path.parent))  # As for a script, the files beside it can be imported.
    importlib.invalidate_caches()
    specification = importlib.util.spec_from_file_location(name, path)
    assert specification is not None
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
