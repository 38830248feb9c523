"""State dicts on disk, as safetensors. Nothing is pickled."""

import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.arrays import Array

# Nesting and values that are not tensors, such as a schedule's state, go into the file's metadata as JSON.
OUTLINE = "dist_engine.outline"
TENSOR = "dist_engine.tensor"


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, also after a crash."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def encode(state: Any) -> bytes:
    """Each tensor is stored under its path of keys, so a flat state dict is a plain safetensors file."""
    arrays: dict[str, Array] = {}

    def outline(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, VarBase | np.ndarray):
            key = "/".join(path)
            if key in arrays:
                raise ValueError(f"save: two tensors have the path {key!r}; rename a key that holds a '/'")
            arrays[key] = np.array(value, order="C")
            return {TENSOR: key}
        if isinstance(value, Mapping) and all(isinstance(key, str) and key != TENSOR for key in value):
            return {key: outline(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [outline(item, (*path, str(index))) for index, item in enumerate(value)]
        if value is None or isinstance(value, str | int | float | np.number | np.bool_):
            return value.item() if isinstance(value, np.generic) else value
        raise TypeError(
            "save takes tensors, numbers, text, lists and dicts with text keys, such as layer.state_dict(); "
            f"{'/'.join(path) or 'the object'} is another {type(value).__name__}"
        )

    entries = outline(state, ())
    flat = entries == {key: {TENSOR: key} for key in arrays}
    return safetensors.numpy.save(arrays, None if flat else {OUTLINE: json.dumps(entries)})


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a state dict, or any nesting of dicts and lists that holds tensors and JSON values."""
    content = encode(obj)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(Path(path), content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, or any safetensors file of NumPy's dtypes. Tuples come back as lists."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            tensors = {key: VarBase(file.get_tensor(key)) for key in file.keys()}  # noqa: SIM118 (it is no dict)
            if (outline := (file.metadata() or {}).get(OUTLINE)) is None:
                return tensors
            return json.loads(outline, object_hook=lambda entry: tensors[entry[TENSOR]] if TENSOR in entry else entry)
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise ValueError(f"{path} is not a whole safetensors file ({error}); pickles are never loaded") from None
