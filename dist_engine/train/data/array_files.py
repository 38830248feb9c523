"""Inputs and targets from NumPy's files. Nothing is unpickled."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import TypeVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.limits import require_memory, within_memory
from dist_engine.base.reading import retried
from dist_engine.base.urls import Location, Url
from dist_engine.train.data.files import kind_of
from dist_engine_ops.core.arrays import Array

AnyLocation = TypeVar("AnyLocation", Path, Url)

LETTER_X = re.compile(r"(?<![A-Za-z])[xX](?![A-Za-z])")
PICKLED = re.compile(r"Object arrays cannot be loaded|Array can't be memory-mapped")  # NumPy's words.
# A header is parsed as Python. RuntimeError covers one that is too deep, and archives that are encrypted.
MALFORMED = (ValueError, EOFError, OverflowError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def read_arrays(path: Path, labelled: bool = True) -> tuple[Array, Array]:
    """From an .npz file, an .npy file of x, or a folder with x.npy and y.npy. Unless `labelled`, y is zeros.

    An .npy file is mapped and not read, so the workers on a host share its pages, and it may be larger than memory.
    """
    path = path / "x.npy" if path.is_dir() else path

    def read() -> list[Array]:
        if path.suffix.lower() == ".npy":
            return [mapped(path), *([mapped(file_of_array(path, "y"))] if labelled else [])]
        return unpacked(path, ["x", "y"] if labelled else ["x"])

    with using(path):
        arrays = retried(read, path, missing_is_final=True)
        return checked(arrays[0], arrays[1] if labelled else np.zeros(arrays[0].shape[:1]))


def read_column(path: Path, name: str) -> Array:
    """Another array of an .npz file, or the .npy file that has `name` in place of x. It holds one value a sample."""
    path = path / "x.npy" if path.is_dir() else path

    def read() -> Array:
        if path.suffix.lower() != ".npy":
            return unpacked(path, [name])[0]
        return mapped(file_of_array(path, name))

    with using(path):
        try:
            values = retried(read, path, missing_is_final=True)
        except ValueError as error:
            if not PICKLED.match(str(error)):
                raise
            raise ValueError(f"{name} holds Python objects, which are not unpickled. Save {name}.astype(str)") from None
        if not values.ndim or values.size != len(values) or values.dtype.kind not in "biufmMSU":
            found = f"has shape {list(values.shape)} and type {values.dtype}"
            raise ValueError(f"{name} must hold one number, date or text for each sample, and {found}")
        return np.char.decode(values.ravel(), "utf-8") if values.dtype.kind == "S" else values.ravel()


@contextmanager
def using(path: Location) -> Iterator[None]:
    try:
        with within_memory(path):
            yield
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(f"cannot use {path}: {error}") from None


def mapped(path: Path) -> Array:
    array: Array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call,unused-ignore]
    return array


def file_of_array(inputs: AnyLocation, name: str) -> AnyLocation:
    """The .npy file that has `name` in place of the x in this one's."""
    if name == "x":
        return inputs
    if not (letter := LETTER_X.search(inputs.name)):
        pair = "a pair of .npy files" if name == "y" else "the files"
        raise ValueError(f"name {pair} alike but for x and {name}, such as train_x.npy and train_{name}.npy")
    before, after = inputs.name[: letter.start()], inputs.name[letter.end() :]
    # X_train.npy usually goes with y_train.npy.
    is_capital = (name, letter[0]) == ("y", "X") and kind_of(inputs.with_name(f"{before}Y{after}"))
    return inputs.with_name(f"{before}{'Y' if is_capital else name}{after}")


def unpacked(path: Path, names: Sequence[str]) -> list[Array]:
    try:
        with zipfile.ZipFile(path) as packed:
            sizes = [entry.file_size for entry in packed.infolist() if entry.filename.removesuffix(".npy") in names]
    except zipfile.BadZipFile as error:
        if isinstance(error.__context__, OSError):  # zipfile takes a failed read for a bad file.
            raise error.__context__ from None
        raise ValueError("it is not a whole .npz file. Write one with numpy.savez(path, x=x, y=y)") from None
    require_memory(sum(sizes), f"{path}, once unpacked,")
    with np.load(path, allow_pickle=False) as archive:
        if not set(names) <= set(archive):
            raise ValueError(f"it must hold arrays named {' and '.join(names)}, and holds {list(archive)}")
        return [np.asarray(archive[name]) for name in names]


def other_arrays(path: Path) -> list[str]:
    """The names beside x and y, in a file that `read_arrays` has read."""
    if path.is_dir() or path.suffix.lower() == ".npy":
        return []
    return [name for name in retried(lambda: names_of_arrays(path), path) if name not in ("x", "y")]


def names_of_arrays(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def checked(x: Array, y: Array) -> tuple[Array, Array]:
    for name, array in (("x", x), ("y", y)):
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name} must hold numbers, not {array.dtype}")
        if not array.ndim or not array.size:
            raise ValueError(f"{name} holds no samples: its shape is {list(array.shape)}")
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} samples and y has {len(y)}")
    return x[:, None] if x.ndim == 1 else x, y
