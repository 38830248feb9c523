"""The files of one table. They must have the same columns, and text is first converted to Parquet."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.urls import Location
from dist_engine.train.data.files import (
    Files,
    each_of,
    files_notes,
    format_of,
    is_compressed,
    root_of,
    sampled_checksum,
    shards_of,
)
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.table.delimited import open_delimited
from dist_engine.train.data.table.files import FORMATS, JSON_LINES, PARQUET, TextOptions, column_key, no_column
from dist_engine.train.data.table.json_lines import read_json_lines
from dist_engine.train.data.table.parquet import Footer, ParquetReader, footer_of
from dist_engine.train.data.table.text_parts import TextPart, write_parts
from dist_engine.train.data.table.typed import FILE, LINE, TypedTable, arrow, joined, with_origins

PART_CHARACTERS = 8 * 2**20
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".npy", ".npz", ".zip", ".tar", ".json", ".h5", ".hdf5", ".nc", ".arrow")
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    """A Parquet file: a shard, or some of a shard's text."""

    shard: int
    stored: Location
    footer: Footer


def family_of(file: Location) -> str:
    suffix = format_of(file)
    if suffix in OTHER_FORMATS or (suffix in PARQUET and is_compressed(file)):
        advice = ". If it has an object on each line, name it .jsonl" * (suffix == ".json")
        raise InputError(f"{file}: save the table as CSV, TSV, JSON Lines or Parquet{advice}")
    return "Parquet" if suffix in PARQUET else "JSON Lines" if suffix in JSON_LINES else "CSV"


def table_files(files: Files, notes: list[str] | None = None) -> list[Location]:
    first, *others = found = shards_of(files, FORMATS, notes)
    if odd := [file for file in others if family_of(file) != family_of(first)]:
        cause = f"{first} is {family_of(first)} and {odd[0]} is {family_of(odd[0])}"
        raise InputError(f"{cause}. Name the files of one format, as in *{format_of(first)}")
    return found


def partition_of(file: Location, files: Files) -> dict[str, str | None]:
    """The columns that folders such as year=2024 stand for, below the folder or pattern that the config names."""
    roots = [root for root in map(str, map(root_of, each_of(files))) if str(file).startswith(f"{root}/")]
    folders = str(file).removeprefix(max(roots, key=len)).split("/")[:-1] if roots else []
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(name): None if value == NO_PARTITION else unquote(value) for name, value in pairs}


class Shards:
    """Every rank makes it together. Any thread may then read it."""

    def __init__(self, files: Files, options: TextOptions, scanner: Scanner) -> None:
        self.notes = list[str]()
        self.files = scanner.group.agreeing(lambda: table_files(files, self.notes))
        scanner.count_of(self.files)
        self.family = family_of(self.files[0])
        self.separator: str | None = None
        self._options = options
        self._scanner = scanner
        self._reader = ParquetReader()
        self._partitions = [partition_of(file, files) for file in self.files]
        self.parts, checksums = self._parquet_parts() if self.family == "Parquet" else self._converted_parts()
        self.identity = hashlib.sha256(ascii([checksums, self._partitions]).encode()).hexdigest()
        self.names = self._common_names()
        if not self.rows:
            raise InputError(f"{self.files[0]} has {'a header and ' * bool(self.names)}no rows")
        self.notes += files_notes(self.files)

    @property
    def rows(self) -> int:
        return sum(sum(part.footer.rows) for part in self.parts)

    @property
    def size(self) -> int:
        return sum(sum(part.footer.sizes) for part in self.parts)

    def _parquet_parts(self) -> tuple[list[Part], list[Any]]:
        def examine(file: Location) -> tuple[Footer, str]:
            return footer_of(file), sampled_checksum(file, len(self.files))

        footers, checksums = zip(*self._scanner.each(examine, self.files, "opening the files"), strict=True)
        return list(map(Part, range(len(footers)), self.files, footers)), list(checksums)

    def _converted_parts(self) -> tuple[list[Part], list[Any]]:
        """A host's workers share first the files to cut, and then the parts to convert."""
        scanner, scratch = self._scanner, self._scanner.scratch
        name = scanner.new_name()
        numbers = range(len(self.files))

        def cut(shard: int, index: IO[bytes]) -> None:
            def copy_of(number: int) -> Any:
                return scratch.path(f"{name}-{shard}-{number}.txt")

            parts = write_parts(self.files[shard], self._options.encoding, copy_of, PART_CHARACTERS)
            index.write(json.dumps(parts).encode())

        def convert(shard: int, part: TextPart, file: IO[bytes]) -> None:
            copy = scratch.path(f"{name}-{shard}-{part.number}.txt")
            table, about = self._read_text(shard, part, copy, scratch.path(f"{name}-{shard}-0.txt"))
            arrow("parquet").write_table(table.replace_schema_metadata({"about": json.dumps(about)}), file)
            if part.number:  # The first has the header, which the others need.
                copy.unlink()

        def listed_parts() -> list[tuple[str, int, TextPart]]:
            indices = (json.loads(scratch.path(f"{name}-{shard}").read_bytes()) for shard in numbers)
            found = ((shard, TextPart(*part)) for shard, index in enumerate(indices) for part in index)
            return [(f"{name}-{shard}-{part.number}.parquet", shard, part) for shard, part in found]

        def converted_parts() -> list[Part]:
            parts = []
            for stored, shard, part in jobs:
                scratch.remove(f"{name}-{shard}-{part.number}.txt")
                about = json.loads(arrow("parquet").read_schema(scratch.path(stored)).metadata[b"about"])
                self.separator = self.separator or about["separator"]
                self.notes += about["notes"][: max(8 - len(self.notes), 0)]
                parts.append(Part(shard, scratch.path(stored), footer_of(scratch.path(stored))))
            return parts

        scanner.on_each_host({f"{name}-{shard}": partial(cut, shard) for shard in numbers}, "reading the text")
        jobs = scanner.group.agreeing(listed_parts)
        scanner.on_each_host({job[0]: partial(convert, *job[1:]) for job in jobs}, "converting the text")
        return scanner.group.agreeing(converted_parts), [part.checksum for _, _, part in jobs]

    def _read_text(self, shard: int, part: TextPart, copy: Any, first_copy: Any) -> tuple[Any, dict[str, Any]]:
        file = self.files[shard]
        if self.family == "JSON Lines":
            return read_json_lines(copy, file, shard, part.lines_above), {"separator": None, "notes": []}
        with open_delimited(file, self._options, part, copy, first_copy) as text:
            if len(text.rows):
                self._options.clean(text)
            table = with_origins(text.header, text.arrow_columns(), shard, text.lines())
            return table, {"separator": text.separator, "notes": text.notes}

    def _common_names(self) -> dict[str, str]:
        """By their keys. Only the lines of JSON may each have columns of their own."""
        names: dict[str, str] = {}
        kinds: dict[str, tuple[str, Location]] = {}
        first = None
        for part in (part for part in self.parts if sum(part.footer.rows)) if self.rows else self.parts[:1]:
            file = self.files[part.shard]
            own = {column_key(name): name for name in (*self._partitions[part.shard], *part.footer.names)}
            own = {key: name for key, name in own.items() if name not in (FILE, LINE)}
            if first is not None and self.family != "JSON Lines" and own.keys() != names.keys():
                lacking = [name for key, name in names.items() if key not in own]
                extra = [name for key, name in own.items() if key not in names]
                causes = [f"{verb} {listed(each)}" for verb, each in (("lacks", lacking), ("has", extra)) if each]
                raise InputError(f"{file} has other columns than {first}: it {' and '.join(causes)}")
            for name, kind in zip(part.footer.names, part.footer.contents, strict=True):
                usual, other = kinds.setdefault(column_key(name), (kind, file)) if kind else (None, None)
                if usual and kind and kind != usual and other != file:
                    raise InputError(f"column {name!r} holds {kind} in {file}, and {usual} in {other}")
            first = first or file
            names = {**own, **names} if names else own
        return names

    def tables(self, part: Part, groups: range | None = None, keys: Collection[str] | None = None) -> Iterator[Any]:
        """Arrow's tables of some megabytes each, with all columns or with those of these keys."""
        groups = range(len(part.footer.rows)) if groups is None else groups
        chosen = [name for name in part.footer.names if keys is None or column_key(name) in keys or name == LINE]
        line = sum(part.footer.rows[: groups.start]) + 1
        for batch in self._reader.batches(part.stored, part.footer, groups, None if keys is None else chosen):
            found = list(zip(batch.schema.names, batch.columns, strict=True))
            lines = batch[LINE].to_numpy() if self.family != "Parquet" else np.arange(line, line + len(batch))
            line += len(batch)
            present = {column_key(name) for name, _ in found}
            values = {column_key(name): value for name, value in self._partitions[part.shard].items()}
            for key in (key for key in self.names if key not in present and (keys is None or key in keys)):
                found.append((key, arrow().repeat(arrow().scalar(values.get(key), "string"), len(batch))))
            found = [(name, column) for name, column in found if name not in (FILE, LINE)]
            names = [self.names[column_key(name)] for name, _ in found]
            yield with_origins(names, [column for _, column in found], part.shard, lines)

    def whole(self, keys: Collection[str] | None = None) -> TypedTable:
        return self.as_file(joined([table for part in self.parts for table in self.tables(part, keys=keys)]))

    def keys_of(self, names: Sequence[str]) -> set[str]:
        for name in names:
            if column_key(name) not in self.names:
                raise no_column(self.files[0], list(self.names.values()), name)
        return set(map(column_key, names))

    def as_file(self, table: Any) -> TypedTable:
        return TypedTable(table, self.files, self.family != "Parquet", self.separator)
