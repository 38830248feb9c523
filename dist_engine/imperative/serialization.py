"""State dicts on disk, as safetensors. Nothing is pickled."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from dist_engine.imperative.varbase import VarBase

# Entries that are not tensors, such as a schedule's state, go into the file's metadata as JSON under this key.
OTHER_ENTRIES = "dist_engine.entries"


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, also after a crash."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def encode(state: Mapping[str, Any]) -> bytes:
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise TypeError("save takes a dict with text keys, such as layer.state_dict()")
    arrays = {
        key: np.array(value, order="C") for key, value in state.items() if isinstance(value, VarBase | np.ndarray)
    }
    try:
        others = json.dumps({key: value for key, value in state.items() if key not in arrays})
    except TypeError as error:
        raise TypeError(f"save takes tensors at the top level and JSON values anywhere: {error}") from None
    return safetensors.numpy.save(arrays, None if others == "{}" else {OTHER_ENTRIES: others})


def save(obj: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write a state dict."""
    content = encode(obj)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(Path(path), content)


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read what `save` wrote, or any safetensors file of NumPy's dtypes."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            tensors = {key: VarBase(file.get_tensor(key)) for key in file.keys()}  # noqa: SIM118 (it is no dict)
            return {**tensors, **json.loads((file.metadata() or {}).get(OTHER_ENTRIES, "{}"))}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file ({error}); pickles are never loaded") from None
