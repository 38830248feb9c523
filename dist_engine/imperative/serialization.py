"""State dicts on disk, as safetensors. Nothing is pickled."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from dist_engine.base.tree import TreePath, tree_map, tree_map_with_path
from dist_engine.base.urls import local_copy, location, write_file
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.tensor.complex_numbers import as_complex, as_real

# Nesting and values that are not tensors, such as a schedule's state, go into the file's metadata as JSON.
OUTLINE = "dist_engine.outline"
TENSOR = "dist_engine.tensor"
# Ends the name of a complex tensor, which is stored as floats with a last axis of 2. safetensors has no complex128.
COMPLEX = "@dist_engine.complex"


def as_arrays(state: Any) -> Any:
    return tree_map(lambda leaf: leaf.numpy() if isinstance(leaf, VarBase) else leaf, state, any_mapping=True)


def split_state(state: Any) -> tuple[dict[str, Array], Any]:
    """A copy of each tensor under its path of keys, and the outline: `state` with those paths in their place."""
    arrays: dict[str, Array] = {}

    def outlined(path: TreePath, value: Any) -> Any:
        if not isinstance(value, VarBase | np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        key = path_text(path)
        if key in arrays or key + COMPLEX in arrays:
            raise ValueError(f"save: two tensors have the path {key!r}; rename a key that holds a '/'")
        if value.dtype.kind == "c":
            arrays[key + COMPLEX] = as_real(np.array(value))
        else:
            arrays[key] = np.array(value, order="C")
        return {TENSOR: key}

    return arrays, tree_map_with_path(outlined, state, as_lists=True, any_mapping=True)


def joined_state(tensors: dict[str, VarBase], outline: Any) -> Any:
    """The state that `split_state` was given, with lists for tuples. The tensors that it uses leave `tensors`."""

    def is_path(entry: Any) -> bool:
        return isinstance(entry, dict) and TENSOR in entry

    def taken(key: str) -> VarBase:
        return tensors.pop(key) if key in tensors else VarBase(as_complex(tensors.pop(f"{key}{COMPLEX}").array))

    return tree_map(lambda entry: taken(entry[TENSOR]) if is_path(entry) else entry, outline, is_leaf=is_path)


def flat_outline(names: Iterable[str]) -> dict[str, Any]:
    return {key: {TENSOR: key} for key in (name.removesuffix(COMPLEX) for name in names)}


def path_text(path: TreePath) -> str:
    return "/".join(map(str, path))


def has_other_keys(value: Any) -> bool:
    return isinstance(value, Mapping) and not all(isinstance(key, str) and key != TENSOR for key in value)


def require_storable(path: TreePath, value: Any) -> None:
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        raise TypeError(f"save takes dicts with text keys only, and {path_text(path) or 'the object'} has others")
    if not isinstance(value, VarBase | np.ndarray | np.integer | np.floating | np.bool_ | str | int | float | None):
        raise TypeError(
            "save takes tensors, numbers, text, lists and dicts with text keys, such as layer.state_dict(); "
            f"{path_text(path) or 'the object'} is another {type(value).__name__}"
        )


def encode(state: Any) -> bytes:
    """A flat state dict gives a plain safetensors file."""
    tree_map_with_path(require_storable, state, is_leaf=has_other_keys, as_lists=True, any_mapping=True)
    arrays, outline = split_state(state)
    flat = outline == flat_outline(arrays)
    return safetensors.numpy.save(arrays, None if flat else {OUTLINE: json.dumps(outline)})


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a state dict, or any nesting of dicts and lists that holds tensors and JSON values."""
    content = encode(obj)
    write_file(location(path), content)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, or any safetensors file of NumPy's dtypes. Tuples come back as lists."""
    place = location(path)
    try:
        with local_copy(place) as local, safetensors.safe_open(local, "numpy") as file:
            tensors = {key: VarBase(file.get_tensor(key)) for key in file.keys()}  # noqa: SIM118 (it is no dict)
            outline = (file.metadata() or {}).get(OUTLINE)
        return joined_state(tensors, flat_outline(tensors) if outline is None else json.loads(outline))
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, RecursionError) as error:
        raise ValueError(f"{place} is not a whole safetensors file ({error}); pickles are never loaded") from None
