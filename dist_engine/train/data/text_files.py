"""Reading users' text files."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dist_engine.base.errors import InputError


@contextmanager
def opened(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Without a byte-order mark, and with every kind of line end as a newline."""
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        advice = "Save it as UTF-8, or name its encoding, as in data.encoding=cp1252 or data.encoding=utf-16."
        raise InputError(f"{path} is not {encoding.upper()} text. {advice}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path, encoding: str) -> str:
    with opened(path, encoding) as file:
        return file.read()


def read_lines(path: Path, encoding: str) -> list[str]:
    with opened(path, encoding) as file:
        return [line.removesuffix("\n") for line in file]


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def folded(text: str) -> str:
    """The same for spellings that differ only in letter case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
