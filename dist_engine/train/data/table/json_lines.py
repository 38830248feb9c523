"""JSON Lines, as cells of text. So a value means what it would in a CSV file, and a column may mix its types."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.table.typed import arrow, with_origins

DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def read_json_lines(copy: Path, file: Location, number: int, lines_above: int) -> Any:
    """`copy` holds a part of `file`, which has that `number` among the data's. A key that a line lacks is missing."""
    rows = []
    lines = []
    for line, text in enumerate(copy.read_text("utf-8").split("\n"), lines_above + 1):
        if text := text.lstrip("\ufeff").strip():
            rows.append(row_of(text, f"{file}:{line}"))
            lines.append(line)
    names = list(dict.fromkeys(name for row in rows for name in row))
    try:
        columns = [arrow().array([as_cell(row.get(name)) for row in rows], "string") for name in names]
        return with_origins(names, columns, number, np.array(lines, np.int64))
    except UnicodeError as error:
        raise InputError(f"{file} holds half of a surrogate pair, which is no character: {error}") from None


def row_of(text: str, place: str) -> dict[str, Any]:
    try:
        row = DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is too deep")
        raise InputError(f"{place} is not JSON: {cause}. JSON Lines has one whole object on each line.") from None
    if not isinstance(row, dict):
        raise InputError(f'{place} is not an object, such as {{"price": 3}}. JSON Lines has one on each line.')
    return row


def as_cell(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
