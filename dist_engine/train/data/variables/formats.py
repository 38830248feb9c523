"""One open file of each format, and the variables in it."""

import base64
import importlib
import math
import struct
import zipfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from dist_engine.base.extras import optional
from dist_engine.base.messages import nearest
from dist_engine.base.urls import Location, Url
from dist_engine.train.data.array_files import file_of_array, mapped
from dist_engine.train.data.files import format_of, kind_of, open_stream, plain_copy, size_of
from dist_engine.train.data.scratch import Scratch
from dist_engine_ops.core.arrays import Array

SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".cdf", ".zarr", ".npz")
ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
IN_OTHER_FILES = "lies in other files, which HDF5 cannot follow in a store. Name those files instead."
HEADER_BYTES = 2**16  # That a store is asked for at a time, beyond the data that is wanted.


@dataclass
class StoredVariable:
    shape: tuple[int, ...]
    read: Callable[[slice], Any]  # Along the first axis, as it is stored.
    chunk_rows: int = 1
    attributes: Mapping[str, Any] = field(default_factory=dict)
    axes: tuple[str, ...] = ()  # Their names, where the format has any.
    remark: Callable[[], str] = str  # What the user should know of it. It may take long to find out.


class ArrayFile:
    """Its methods raise ValueError, or whatever the format's library does."""

    def __init__(self, file: Location, scratch: Scratch) -> None:
        self.file = file
        self.scratch = scratch
        self.resources = ExitStack()
        self.absent_chunks: list[str] = []  # That Zarr has looked for, and taken for its fill value.

    def names(self) -> list[str]:
        raise NotImplementedError

    def variable(self, name: str) -> StoredVariable:
        raise NotImplementedError

    def lacking(self, name: str) -> ValueError:
        advice = " data.x and data.y name the inputs and the targets." * (name in ("x", "y"))
        return ValueError(f"it has no variable {name!r}. {nearest(name, self.names()[:100])}{advice}")


class Hdf5File(ArrayFile):
    """NetCDF-4 too, which is HDF5. Unlike its own library, h5py may be used beside the user's threads."""

    def __init__(self, file: Location, scratch: Scratch) -> None:
        super().__init__(file, scratch)
        self._h5py = optional("h5py", "netcdf" if format_of(file).startswith(".nc") else "hdf5")
        with suppress(ModuleNotFoundError):
            importlib.import_module("hdf5plugin")  # It registers further compressions.
        source = self.resources.enter_context(open_stream(file, HEADER_BYTES)) if isinstance(file, Url) else file
        try:
            self._root = self.resources.enter_context(self._h5py.File(source, "r"))
        except OSError as error:
            if "signature not found" not in str(error):
                raise
            raise ValueError("it is no HDF5, NetCDF, .npz or .npy file") from None

    def names(self) -> list[str]:
        found: list[str] = []
        self._root.visit(found.append)
        return [name for name in found if isinstance(self._root.get(name), self._h5py.Dataset)]

    def variable(self, name: str) -> StoredVariable:
        if isinstance(self.file, Url) and isinstance(self._root.get(name, getlink=True), self._h5py.ExternalLink):
            raise ValueError(f"{name} {IN_OTHER_FILES}")
        stored = self._root.get(name)
        # NetCDF keeps an empty variable for each dimension, and dimensions are often named x and y.
        if not isinstance(stored, self._h5py.Dataset) or "not a netCDF variable" in str(stored.attrs.get("NAME")):
            raise self.lacking(name)
        if stored.is_virtual or stored.external:
            self._require_sources(name, stored)
        values = stored.asstr() if self._h5py.check_string_dtype(stored.dtype) else stored

        def remark() -> str:
            if stored.is_virtual or not stored.size:
                return ""
            if stored.chunks is None:
                return "" if stored.external or stored.id.get_storage_size() else "has never been written"
            return unwritten(stored.id.get_num_chunks(), stored.shape, stored.chunks, stored.fillvalue)

        attributes = dict(stored.attrs)
        if "_Netcdf4Coordinates" in attributes or "DIMENSION_LIST" in attributes:
            attributes = with_default_fill(attributes, stored.dtype)
        axes = tuple(axis[0].name.rpartition("/")[2] for axis in stored.dims if len(axis))
        axes = (name,) if stored.is_scale else axes
        rows = (stored.chunks or [1])[0]
        return StoredVariable(stored.shape or (), values.__getitem__, rows, attributes, axes, remark)

    def _require_sources(self, name: str, stored: Any) -> None:
        """HDF5 gives zeros for one that is gone."""
        if isinstance(self.file, Url):
            raise ValueError(f"{name} {IN_OTHER_FILES}")
        for source in stored.virtual_sources() if stored.is_virtual else ():
            places = (self.file.parent / source.file_name, Path(source.file_name))
            if "%b" not in source.file_name and not any(place.exists() for place in places):
                raise ValueError(f"{name} is made of {source.file_name}, and there is no such file")


def with_default_fill(attributes: dict[str, Any], dtype: np.dtype[Any]) -> dict[str, Any]:
    """NetCDF's mark for floats that were never written, unless the variable has its own."""
    return {"_FillValue": 9.969209968386869e36, **attributes} if dtype.kind == "f" else attributes


def unwritten(stored: int, shape: tuple[int, ...], chunks: tuple[int, ...], fill: object) -> str:
    total = math.prod(-(-size // chunk) for size, chunk in zip(shape, chunks, strict=True))
    return f"lacks {total - stored:,} of its {total:,} chunks, which read as {fill}" * (stored < total)


class ClassicNetcdfFile(ArrayFile):
    def __init__(self, file: Location, scratch: Scratch) -> None:
        super().__init__(file, scratch)
        path = plain_copy(file, scratch)
        self._root = self.resources.enter_context(optional("netCDF4", "netcdf").Dataset(path))
        self._root.set_auto_maskandscale(False)
        if size_of(path) < least_size(self._root):  # The library gives zeros for what lies past the end of a file.
            raise ValueError("it is cut short")

    def names(self) -> list[str]:
        return list(self._root.variables)

    def variable(self, name: str) -> StoredVariable:
        if (stored := self._root.variables.get(name)) is None:
            raise self.lacking(name)
        attributes = with_default_fill(vars(stored), stored.dtype)
        return StoredVariable(stored.shape, stored.__getitem__, 1, attributes, stored.dimensions)


def least_size(root: Any) -> int:
    """Of a classic NetCDF file: its header and values, but for their padding."""

    def of_attributes(owner: Any) -> int:
        sizes = (len(each) if isinstance(each, str) else np.asarray(each).nbytes for each in vars(owner).values())
        return 8 + sum(12 + len(name) for name in vars(owner)) + sum(sizes)

    variables = root.variables.values()
    header = 24 + of_attributes(root) + sum(8 + len(name) for name in root.dimensions)
    header += sum(20 + len(each.name) + 4 * each.ndim + of_attributes(each) for each in variables)
    return int(header + sum(each.size * each.dtype.itemsize for each in variables))


class ZarrFile(ArrayFile):
    def __init__(self, file: Location, scratch: Scratch) -> None:
        super().__init__(file, scratch)
        self._zarr = optional("zarr", "zarr")
        absent = self.absent_chunks

        class WatchedStore(self._zarr.storage.WrapperStore):  # type: ignore[misc,name-defined]
            async def get(self, key: str, *arguments: Any, **keywords: Any) -> Any:
                if (content := await super().get(key, *arguments, **keywords)) is None:
                    absent.append(key)
                return content

        found = self._zarr.open_group(getattr(file, "whole", file), mode="r", use_consolidated=False)
        # Consolidated metadata goes stale when an array is appended to.
        self._root = self._zarr.open_group(WatchedStore(found.store), mode="r", use_consolidated=False)

    def names(self) -> list[str]:
        return [name for name, each in self._root.members(max_depth=None) if isinstance(each, self._zarr.Array)]

    def variable(self, name: str) -> StoredVariable:
        if not isinstance(stored := self._root.get(name), self._zarr.Array):
            raise self.lacking(name)
        attributes = dict(stored.attrs)
        # xarray keeps the mark of a missing value in one way for each version of the format.
        if "_ARRAY_DIMENSIONS" in attributes and stored.fill_value is not None:
            attributes["_FillValue"] = stored.fill_value
        if isinstance(mark := attributes.get("_FillValue"), str):
            (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(mark))

        def remark() -> str:
            cause = unwritten(stored.nchunks_initialized, stored.shape, stored.chunks, stored.fill_value)
            return cause and f"{cause}. Zarr leaves out those that hold nothing else, so see that none was lost"

        axes = attributes.get("_ARRAY_DIMENSIONS") or getattr(stored.metadata, "dimension_names", None) or ()
        rows = (stored.chunks or [1])[0]
        return StoredVariable(stored.shape, stored.__getitem__, rows, attributes, tuple(filter(None, axes)), remark)


class NpzFile(ArrayFile):
    """An array can be unpacked only from its start, so each file is one block."""

    def __init__(self, file: Location, scratch: Scratch) -> None:
        super().__init__(file, scratch)
        self._archive = zipfile.ZipFile(self.resources.enter_context(open_stream(file, HEADER_BYTES)))

    def names(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self._archive.namelist()]

    def variable(self, name: str) -> StoredVariable:
        if name not in self.names():
            raise self.lacking(name)
        with self._archive.open(f"{name}.npy") as member:
            header = NpyHeader.of(member, name)

        def read(rows: slice) -> Array:
            with self._archive.open(f"{name}.npy") as member:
                return np.array(np.load(member)[rows], order="C") if header.is_by_column else header.rows(member, rows)

        return StoredVariable(header.shape, read, -1)


class NpyFiles(ArrayFile):
    """A folder with a file for each variable, or the file of x with those of the others beside it."""

    def variable(self, name: str) -> StoredVariable:
        is_folder = format_of(self.file) != ".npy"
        file = self.file / f"{name}.npy" if is_folder else file_of_array(self.file, name)  # type: ignore[type-var]
        if kind_of(file) is None:
            raise ValueError(f"there is no file {file}")
        stream = self.resources.enter_context(open_stream(file, HEADER_BYTES))
        header = NpyHeader.of(stream, name)

        def read(rows: slice) -> Array:
            if size_of(file) < header.start + math.prod(header.shape) * header.dtype.itemsize:
                raise ValueError(f"{file.name} is cut short")
            if header.is_by_column:
                return np.array(mapped(plain_copy(file, self.scratch))[rows], order="C")
            return header.rows(stream, rows)

        return StoredVariable(header.shape, read)


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: np.dtype[Any]
    start: int  # Of the values.

    @classmethod
    def of(cls, stream: IO[bytes], name: str) -> "NpyHeader":
        formats: Any = np.lib.format
        is_first_version = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
        shape, is_by_column, dtype = read(stream)
        if dtype.hasobject:
            raise ValueError(f"{name} holds Python objects, which are not unpickled")
        return cls(shape, is_by_column, dtype, stream.tell())

    def rows(self, stream: IO[bytes], rows: slice) -> Array:
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        stream.seek(self.start + rows.start * row_bytes)
        content = stream.read((rows.stop - rows.start) * row_bytes)
        return np.frombuffer(content, self.dtype).reshape(-1, *self.shape[1:])


def is_zarr(folder: Location) -> bool:
    return format_of(folder) == ".zarr" or any(kind_of(folder / mark) for mark in ZARR_MARKS)


def open_arrays(file: Location, scratch: Scratch) -> ArrayFile:
    """For use within `reading_file`."""
    if kind_of(file) == "directory":
        return (ZarrFile if is_zarr(file) else NpyFiles)(file, scratch)
    with open_stream(file, 8) as stream:
        start = stream.read(3)
    kinds: dict[bytes, type[ArrayFile]] = {b"CDF": ClassicNetcdfFile, b"PK\x03": NpzFile, b"\x93NU": NpyFiles}
    return kinds.get(start, Hdf5File)(file, scratch)


def is_plain_numpy(files: Location | list[Location]) -> bool:
    """One local .npz or .npy file, or a folder with x.npy."""
    if not isinstance(files, Path):
        return False
    if files.is_dir():
        return (files / "x.npy").exists()
    return files.exists() and (format_of(files) in (".npz", ".npy") or zipfile.is_zipfile(files))
