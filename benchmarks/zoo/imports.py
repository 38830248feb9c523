"""Importing the published code on either framework."""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

STUBBED = ("paddle.utils", "paddle.utils.download")  # They would download. Nothing else is replaced.


def folder_of(package: str) -> Path:
    spec = importlib.machinery.PathFinder.find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise SystemExit(f"{package} is not installed for {sys.executable}")
    return Path(spec.submodule_search_locations[0])


def bare_package(name: str, folder: Path) -> None:
    """Its modules can be imported, and its `__init__`, which loads a whole application, does not run."""
    sys.modules[name] = ModuleType(name)
    sys.modules[name].__path__ = [str(folder)]


def map_paddle_to_engine() -> None:
    paddle_folder = folder_of("paddle")
    importlib.import_module("dist_engine")
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "dist_engine":
            sys.modules["paddle" + name.removeprefix("dist_engine")] = module
    sys.modules.update({name: MagicMock() for name in STUBBED})
    # PaddlePaddle's own models are plain Python, and are read from its package.
    sys.modules["paddle.vision"].__path__ = [str(paddle_folder / "vision")]
    sys.modules["paddle.vision"].__name__ = "paddle.vision"


def prepare(framework: str) -> Any:
    """Returns what `import paddle` gives from now on."""
    if framework == "dist_engine":
        map_paddle_to_engine()
    paddle = importlib.import_module("paddle")
    for package in ("paddleclas", "paddleseg"):
        bare_package(package, folder_of(package))
    for models in ("paddle.vision.models", "paddleclas.ppcls.arch", "paddleseg.models"):
        importlib.import_module(models)
    importlib.import_module("paddleclas.ppcls.utils.logger").init_logger()
    return paddle
