"""The files that a config names as its data: a file, a folder, a pattern or a list of those, local or in a store."""

import bz2
import fnmatch
import glob
import gzip
import hashlib
import io
import lzma
import os
import re
import stat
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Annotated, Any, TypeAlias, TypeVar

from pydantic import PlainValidator

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.messages import listed
from dist_engine.base.reading import files_under, if_present, retried
from dist_engine.base.urls import Location, Url, location, reaching
from dist_engine.train.config.values import number_as_text
from dist_engine.train.data.scratch import Scratch

Result = TypeVar("Result")
Files: TypeAlias = Location | list[Location]

PATTERN = re.compile(r"[*?[]")
LAKE_LOGS = ("_delta_log", ".hoodie")
ZARR = ".zarr"  # A folder that stands for one file.
PIECE_BYTES = 2**22
SAMPLED_BYTES = 2**16
MOST_SAMPLES = 256  # Over all files, beside the first and last bytes of each.
COMPRESSIONS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: io.BufferedReader(optional("pyarrow", "tables").CompressedInputStream(file, "zstd")),
}


def as_files(value: Any) -> Files:
    values = [number_as_text(each) for each in (value if isinstance(value, list | tuple) else [value])]
    if not values or not all(isinstance(each, str | os.PathLike) for each in values):
        raise ValueError("should be a path, a pattern or a URL, or a list of those")
    return list(map(location, values)) if len(values) > 1 else location(values[0])


DataFiles = Annotated[Files, PlainValidator(as_files, json_schema_input_type=str | list[str])]


def each_of(files: Files) -> list[Location]:
    return files if isinstance(files, list) else [files]


def described(files: Files) -> str:
    first, *others = each_of(files)
    return f"{first}" + f" and {len(others):,} more" * bool(others)


def files_notes(shards: list[Location]) -> list[str]:
    ends = [Path(shards[0]), Path(shards[-1])]
    first, last = (end.name if ends[0].name != ends[1].name else Path(*end.parts[-2:]) for end in ends)
    return [f"reading {len(shards):,} files, from {first} to {last}"] * (len(shards) > 1)


def reading_file(read: Callable[[], Result], file: Location) -> Result:
    """Calls `read`, and again if the file system or the store fails."""

    def attempt() -> Result:
        with reaching(file):
            return read()

    return retried(attempt, file, missing_is_final=True)


def is_compressed(file: Location) -> bool:
    return file.suffix.lower() in COMPRESSIONS


def format_of(file: Location) -> str:
    """Its suffix, or that under a compression's."""
    return Path(Path(file.name).stem if is_compressed(file) else file.name).suffix.lower()


def open_stream(file: Location, read_ahead: int = PIECE_BYTES) -> IO[bytes]:
    """For use within `reading_file`. A store is asked for at least `read_ahead` bytes at a time."""
    if isinstance(file, Path):
        return file.open("rb")
    return file.open("rb", block_size=read_ahead or 1, cache_type="readahead" if read_ahead else "none")


@contextmanager
def decompressed(file: Location) -> Iterator[IO[bytes]]:
    """For use within `reading_file`."""
    with open_stream(file) as stored:
        try:
            yield COMPRESSIONS[file.suffix.lower()](stored) if is_compressed(file) else stored
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None) is not None or not is_compressed(file):
                raise
            raise InputError(f"{file} is cut short or damaged: {error}") from None


def size_of(file: Location) -> int:
    return int(reading_file(lambda: file.stat()["size"] if isinstance(file, Url) else file.stat().st_size, file))


def plain_copy(file: Location, scratch: Scratch) -> Path:
    """Downloaded and decompressed once on each host, for a library that needs a plain file."""
    if isinstance(file, Path) and not is_compressed(file):
        return file

    def pieces() -> Iterator[bytes]:
        with decompressed(file) as stream:
            yield from iter(lambda: stream.read(PIECE_BYTES), b"")

    def copy(target: IO[bytes]) -> None:
        for piece in read_in_turn(pieces, file):
            target.write(piece)

    name = hashlib.sha256(os.fsencode(file)).hexdigest()[:16] + format_of(file)
    scratch.make(name, copy)
    return scratch.path(name)


def read_in_turn(stream: Callable[[], Iterator[Result]], file: Location) -> Iterator[Result]:
    """`reading_file` for each item. After a failure a new stream passes over those that have been given."""
    done = 0
    items: Iterator[Result] | None = None

    def next_item() -> Result | None:
        nonlocal items
        current = items or islice(stream(), done, None)
        items = None
        item = next(current, None)
        items = current
        return item

    while (item := reading_file(next_item, file)) is not None:
        done += 1
        yield item


def sampled_checksum(file: Location, among: int) -> str:
    """Of its size and of evenly spaced pieces from its start to its end. `among` files share a budget of pieces."""
    size = size_of(file)
    last = max(size - SAMPLED_BYTES, 0)
    steps = min(MOST_SAMPLES // among, last // SAMPLED_BYTES) + 1

    def read() -> str:
        digest = hashlib.sha256(size.to_bytes(8))
        with open_stream(file, SAMPLED_BYTES) as stream:
            for step in range(steps + 1):
                stream.seek(last * step // steps)
                digest.update(stream.read(SAMPLED_BYTES))
        return digest.hexdigest()

    return reading_file(read, file)


def is_hidden(name: str) -> bool:
    """Spark and its kin start the names of their own files with _, as in _SUCCESS and _temporary."""
    return name.startswith((".", "_")) and "=" not in name


def natural_order(file: Location) -> list[str | int]:
    """part-2 comes before part-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(file)))]


def root_of(place: Location) -> Location:
    """The folder under which its shards are found. A folder that exists is no pattern, whatever its name holds."""
    while is_pattern(place) and not (isinstance(place, Path) and place.exists()):
        place = place.parent
    return place


def kind_of(place: Location) -> str | None:
    """`file` or `directory`, or None if nothing has that very name."""

    def kind(status: Any) -> str:
        if isinstance(place, Path):
            is_folder = stat.S_ISDIR(status.st_mode)
        else:  # A web server gives a page of links for a folder.
            is_folder = status["type"] == "directory" or (status.get("mimetype") == "text/html" and not place.suffix)
        return "directory" if is_folder else "file"

    return if_present(lambda: kind(place.stat()), place)


def under(folder: Location) -> list[Location]:
    if isinstance(folder, Path):
        return list(files_under(folder, lambda path: is_hidden(path.name)))
    store, path = folder.in_store()
    names = [name.removeprefix(path).lstrip("/") for name in reading_file(lambda: store.find(path), folder)]
    return [folder / name for name in names if name and not any(map(is_hidden, name.split("/")))]


def matching(pattern: Location) -> list[Location]:
    root = root_of(pattern)
    if isinstance(pattern, Path):
        names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207 (it follows links)
    else:
        store, path = pattern.in_store()
        lead = root.in_store()[1]  # type: ignore[union-attr]
        names = [name.removeprefix(lead).lstrip("/") for name in reading_file(lambda: store.glob(path), pattern)]
    wants_hidden = any(map(is_hidden, str(pattern).removeprefix(str(root)).split("/")))
    return [root / name for name in names if wants_hidden or not any(map(is_hidden, name.split("/")))]


def shards_of(files: Files, formats: Collection[str], notes: list[str] | None = None) -> list[Location]:
    """In the list's order, and within a folder or pattern by name. Of a folder, only files of these formats count."""
    shards = []
    for place in each_of(files):
        kind = kind_of(place)
        if kind == "file" or (kind and format_of(place) == ZARR and ZARR in formats):
            shards.append(place)
        elif kind == "directory":
            shards += of_formats(place, under(place), formats, notes)
        elif is_pattern(place) and (found := matching(place)):
            is_exact = not fnmatch.fnmatchcase("any name", place.name)
            for each in sorted(found, key=natural_order):
                if format_of(each) in formats or (is_exact and kind_of(each) == "file"):
                    shards.append(each)
                elif kind_of(each) == "directory" and "**" not in str(place):
                    shards += of_formats(each, under(each), formats, notes)
            if not shards:
                raise InputError(f"{place} matches no data. These are read: {' '.join(formats)}")
        else:
            raise absent(place)
    return once_each(shards)


def once_each(shards: list[Location]) -> list[Location]:
    if again := [shard for shard, count in Counter(shards).items() if count > 1]:
        raise InputError(f"{again[0]} is named twice, so its samples would count twice")
    return shards


def is_pattern(place: Location) -> bool:
    return bool(PATTERN.search(str(place)))


def absent(place: Location) -> InputError:
    return InputError(f"nothing matches {place}" if is_pattern(place) else f"there is no file or folder {place}")


def of_formats(
    folder: Location, found: list[Location], formats: Collection[str], notes: list[str] | None
) -> list[Location]:
    if any(kind_of(folder / log) for log in LAKE_LOGS) or any(each.name.endswith(".metadata.json") for each in found):
        cause = f"{folder} is a Delta, Hudi or Iceberg table, whose files may hold rows that have been removed"
        raise InputError(f"{cause}. Export it as plain Parquet, or name its live files.")
    if not (shards := [each for each in found if format_of(each) in formats]):
        raise InputError(f"{folder} holds no data. These are read: {' '.join(formats)}")
    if notes is not None and (others := [each.name for each in found if format_of(each) not in formats]):
        notes.append(f"left out of {folder}, as their names are not those of data: {listed(others, 3)}")
    return sorted(shards, key=natural_order)
