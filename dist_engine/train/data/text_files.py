"""Reading users' text files."""

import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from dist_engine.base.errors import InputError
from dist_engine.base.limits import require_memory
from dist_engine.base.reading import retried

Result = TypeVar("Result")


def read_with(reader: Callable[[IO[str]], Result], path: Path, encoding: str) -> Result:
    """The reader gets no byte-order mark, and every kind of line end as a newline. It may be called again."""

    def attempt() -> Result:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            return reader(file)

    try:
        return retried(attempt, path, missing_is_final=True)
    except UnicodeError:
        advice = "Save it as UTF-8, or name its encoding, as in data.encoding=cp1252 or data.encoding=utf-16."
        raise InputError(f"{path} is not {encoding.upper()} text. {advice}") from None


def require_room_for(path: Path) -> None:
    require_memory(retried(path.stat, path, missing_is_final=True).st_size, str(path))


def read_text(path: Path, encoding: str) -> str:
    require_room_for(path)
    return read_with(lambda file: file.read(), path, encoding)


def read_lines(path: Path, encoding: str) -> list[str]:
    require_room_for(path)
    return read_with(lambda file: [line.removesuffix("\n") for line in file], path, encoding)


def read_bytes(path: Path) -> bytes:
    require_room_for(path)
    return retried(path.read_bytes, path, missing_is_final=True)


def folded(text: str) -> str:
    """The same for spellings that differ only in letter case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
