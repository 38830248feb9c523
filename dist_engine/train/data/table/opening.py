"""A whole table in memory, from any of its formats and any number of files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dist_engine.base.errors import InputError
from dist_engine.base.limits import require_memory
from dist_engine.train.data.files import Files, described
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.table.delimited import open_delimited
from dist_engine.train.data.table.files import TableFile, TextOptions
from dist_engine.train.data.table.shards import Shards, family_of, partition_of, table_files
from dist_engine.train.data.table.text_parts import write_parts


@contextmanager
def open_table(files: Files, options: TextOptions, all_as_text: bool = False) -> Iterator[TableFile]:
    """In this process alone. With `all_as_text`, a Parquet file's values go through text, as in the first revision."""
    notes = list[str]()
    first, *others = table_files(files, notes)
    family = family_of(first)
    is_plain = not others and not partition_of(first, files)
    if not is_plain or not (family == "CSV" or (all_as_text and family == "Parquet" and isinstance(first, Path))):
        shards = Shards(files, options, Scanner())
        require_memory(shards.size, f"{described(files)}, with {shards.rows:,} rows,")
        table = shards.whole()
        table.notes = shards.notes
        yield table
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        part = write_parts(first, options.encoding, lambda _: copy)[0] if family == "CSV" else None
        with open_delimited(first, options, part, copy, copy) as text:
            if not len(text.rows):
                raise InputError(f"{first} has a header and no rows")
            text.notes += notes
            yield text
