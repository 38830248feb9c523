"""Names for the modules of users' files, which a child process can import again by the name alone.

multiprocessing sends a function as its module's name, and a child that it spawns has only the parent's `sys.path`.
"""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType


def module_name(path: Path) -> str:
    """A name of its own, so that a user's `ops.py` or `data.py` displaces no installed module."""
    return f"{path.stem} in {path.parent}".replace(".", "_")


class FileModuleFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if " in " not in name:
            return None
        files = (file for folder in sys.path for file in Path(folder).glob("*.py") if module_name(file) == name)
        return next((importlib.util.spec_from_file_location(name, file) for file in files), None)
