"""What a sample looks like in each file, and whether the files agree."""

import math
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.variables.formats import StoredVariable
from dist_engine.train.data.variables.reader import FILL_KEYS, VariableNames, VariableReader, as_text


class FileLayout(NamedTuple):
    """Of one file."""

    samples: int
    chunk_rows: int  # -1 if it can only be read whole.
    forms: list[tuple[list[int], str]]  # The shape and type of a sample of x, and of y.
    size: int | None  # Of the file, unless it is a folder.
    meanings: dict[str, str]  # Each variable's axes and units, which all files must agree on.
    notes: list[str]

    @property
    def row_bytes(self) -> int:
        return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in self.forms)


def layout_of(reader: VariableReader, number: int) -> FileLayout:
    file = reader.files[number]
    names = [*reader.names.x, *reader.names.y]
    found = {name: reader.using(number, name, lambda variable: variable) for name in names}
    require_matching_axes(file, reader.names, found)
    first = found[names[0]]
    if not first.shape[0]:
        return FileLayout(0, 1, [], None, {}, [f"{file} holds no samples"])
    samples = {side: reader.stacked(number, side, slice(0, 1)) for side in "xy"}
    notes = [
        f"{file}: {side} has missing values or NaN. data.{FILL_KEYS[side]} gives a number for them"
        for side, sample in samples.items()
        if np.isnan(sample).any()
    ]
    x, y = samples.values()
    forms = [(list(x.shape[1:]) or [1], x.dtype.str), (list(y.shape[1:]), y.dtype.str)]
    meanings = {name: meaning_of(reader, number, variable) for name, variable in found.items()}
    return FileLayout(first.shape[0], first.chunk_rows, forms, reader.sizes.get(number), meanings, notes)


def meaning_of(reader: VariableReader, number: int, variable: StoredVariable) -> str:
    axes = []
    for axis in variable.axes[1:]:
        try:
            first, second = reader.values(number, axis, slice(0, 2)).tolist()
            axes.append(axis + " (descending)" * (first > second))
        except InputError:  # It has no coordinates.
            axes.append(axis)
    units = variable.attributes.get("units")
    return " ".join([f"over {', '.join(axes)}"] * bool(axes) + [f"in {as_text(units)}"] * (units is not None))


def require_matching_axes(file: Location, names: VariableNames, found: dict[str, StoredVariable]) -> None:
    both = [*names.x, *names.y]
    for group, axes in ((both, 1), (names.x, None), (names.y, None)):
        if len({found[name].shape[:axes] for name in group}) > 1 or any(not found[name].shape for name in group):
            shapes = " and ".join(f"{name} has shape {list(found[name].shape)}" for name in group)
            rule = "Samples lie along the first axis" if axes else "Variables that are stacked need one shape"
            raise InputError(f"{file}: {shapes}. {rule}.")
    if both == ["x", "y"] and all(found[name].axes == (name,) for name in both):
        raise InputError(f"{file}: x and y are its coordinates. Name the variables in data.x and data.y.")
    for pair in combinations(found, 2):
        own, other = (found[name].axes if len(found[name].axes) == len(found[name].shape) else () for name in pair)
        are_stacked = set(pair) <= set(names.x) or set(pair) <= set(names.y)
        is_turned = own != other and are_stacked and set(own) == set(other)
        if is_turned or (own[:1] != other[:1] and (set(own[:1]) & set(other) or set(other[:1]) & set(own))):
            named = " and ".join(f"{name} has the axes {', '.join(found[name].axes)}" for name in pair)
            raise InputError(f"{file}: {named}. Save them in one order, with the samples first.")


def common_forms(files: list[Location], layouts: list[FileLayout]) -> list[tuple[list[int], Any]]:
    filled = [(file, layout.forms) for file, layout in zip(files, layouts, strict=True) if layout.samples]
    if not filled:
        raise InputError(f"{files[0]} holds no samples")
    first, usual = filled[0]
    stated: dict[str, tuple[str, Location]] = {}
    for file, layout in zip(files, layouts, strict=True):
        for name, meaning in layout.meanings.items():
            if meaning and (known := stated.setdefault(name, (meaning, file)))[0] != meaning:
                raise InputError(f"{name} is {meaning} in {file}, and {known[0]} in {known[1]}")
    for file, forms in filled:
        for name, (shape, dtype), (usual_shape, usual_dtype) in zip("xy", forms, usual, strict=True):
            if shape != usual_shape or (np.dtype(dtype).kind == "f") != (np.dtype(usual_dtype).kind == "f"):
                found = f"{shape} of {np.dtype(dtype)} in {file}"
                raise InputError(
                    f"a sample of {name} is {found}, and {usual_shape} of {np.dtype(usual_dtype)} in {first}"
                )
    types = (np.result_type(*{forms[side][1] for _, forms in filled}) for side in range(2))
    return [(shape, dtype) for (shape, _), dtype in zip(usual, types, strict=True)]
