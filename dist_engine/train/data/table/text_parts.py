"""A text file as copies in UTF-8 that are cut between rows, so that workers can read them side by side."""

import zlib
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.files import format_of
from dist_engine.train.data.table.files import JSON_LINES
from dist_engine.train.data.text_files import read_with

END = "\x03"  # Added as a last row. DuckDB says nothing when an open quotation mark swallows the rest of a file.
MOST_QUOTED_LINES = 10_000


class TextPart(NamedTuple):
    number: int
    lines_above: int
    is_last: bool
    checksum: int


def write_parts(file: Location, encoding: str, copy_of: Callable[[int], Path], size: int = -1) -> list[TextPart]:
    """Each has about `size` characters, and by default there is one. DuckDB takes few encodings and line ends."""
    is_json = format_of(file) in JSON_LINES

    def write(source: IO[str]) -> list[TextPart]:
        parts = []
        lines = 0
        text = whole_rows(source, size, is_json)
        for number in count():
            following = whole_rows(source, size, is_json)
            if len(following) < size / 2:  # Notes below the table must be in one part with some of its rows.
                text, following = text + following, ""
            content = (text if is_json else f"{text}\n{END}\n").encode()
            try:
                copy_of(number).write_bytes(content)
            except OSError as error:
                raise InputError(f"cannot copy {file} to TMPDIR: {error.strerror}") from None
            parts.append(TextPart(number, lines, not following, zlib.crc32(content)))
            progress.advance()
            if not following:
                break
            lines += text.count("\n")
            text = following
        return parts

    return read_with(write, file, encoding)


def whole_rows(source: IO[str], size: int, is_json: bool) -> str:
    """A quoted cell may span lines. If a lone quotation mark misleads this, the part's reader finds one unclosed."""
    lines = [source.read(size), source.readline()]
    marks = 0 if is_json else sum(line.count('"') for line in lines)
    while marks % 2 and lines[-1] and len(lines) < MOST_QUOTED_LINES:
        lines.append(source.readline())
        marks += lines[-1].count('"')
    return "".join(lines)
