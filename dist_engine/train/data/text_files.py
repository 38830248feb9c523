"""Reading users' text files."""

import io
import unicodedata
from collections.abc import Callable
from typing import IO, TypeVar

from dist_engine.base.errors import InputError
from dist_engine.base.limits import require_memory
from dist_engine.base.urls import Location
from dist_engine.train.data.files import decompressed, open_stream, reading_file, size_of

Result = TypeVar("Result")


def read_with(reader: Callable[[IO[str]], Result], path: Location, encoding: str) -> Result:
    """The reader gets no byte-order mark, and every kind of line end as a newline. It may be called again."""

    def attempt() -> Result:
        with decompressed(path) as stream:
            try:
                return reader(io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding))
            except UnicodeError:
                raise not_text(path, encoding) from None

    return reading_file(attempt, path)


def not_text(path: Location, encoding: str) -> InputError:
    advice = "Save it as UTF-8, or name its encoding, as in data.encoding=cp1252 or data.encoding=utf-16."
    return InputError(f"{path} is not {encoding.upper()} text. {advice}")


def require_room_for(path: Location) -> None:
    require_memory(size_of(path), str(path))


def read_text(path: Location, encoding: str) -> str:
    require_room_for(path)
    return read_with(lambda file: file.read(), path, encoding)


def read_lines(path: Location, encoding: str) -> list[str]:
    require_room_for(path)
    return read_with(lambda file: [line.removesuffix("\n") for line in file], path, encoding)


def read_bytes(path: Location) -> bytes:
    require_room_for(path)

    def read() -> bytes:
        with open_stream(path) as file:
            return file.read()

    return reading_file(read, path)


def folded(text: str) -> str:
    """The same for spellings that differ only in letter case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
