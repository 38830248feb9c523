"""Reading Parquet files: their footers, and their rows a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location, Url
from dist_engine.train.data.files import open_stream, read_in_turn, reading_file
from dist_engine.train.data.table.typed import arrow, kind_of_type

PIECE_BYTES = 8 * 2**20
BUFFER_BYTES = 32 * 2**20  # For all columns.


class Footer(NamedTuple):
    names: list[str]
    contents: list[str | None]  # What each column holds, in words. None if it has only nulls.
    rows: list[int]  # Of each row group.
    sizes: list[int]  # Its bytes, at 8 or more a cell.


@contextmanager
def source_of(file: Location) -> Iterator[Any]:
    """For use within `reading_file`. Arrow reports damage as an OSError too, but with no number."""
    try:
        with open_stream(file, 0) if isinstance(file, Url) else arrow().OSFile(str(file)) as source:
            yield source
    except (arrow().ArrowException, OSError) as error:
        if getattr(error, "errno", None) is not None or isinstance(error, MemoryError | FileNotFoundError):
            raise
        raise InputError(f"{file} is cut short or damaged, or is no Parquet file: {str(error).strip()}") from None


def read_metadata(file: Location) -> Any:
    with source_of(file) as source:
        return arrow("parquet").read_metadata(source)


def content_of(kind: Any) -> str | None:
    if getattr(kind, "tz", None):
        return "times with a zone"
    return {"number": "numbers", "date": "dates", "text": "text", None: None}[kind_of_type(kind)]


def footer_of(file: Location) -> Footer:
    metadata = reading_file(partial(read_metadata, file), file)
    schema = metadata.schema.to_arrow_schema()
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    sizes = [max(group.total_byte_size, 8 * group.num_rows * len(schema)) for group in groups]
    return Footer(schema.names, list(map(content_of, schema.types)), [group.num_rows for group in groups], sizes)


class ParquetReader:
    """It keeps the latest footers, as one of many row groups takes longer to parse than they do."""

    def __init__(self) -> None:
        self._metadata: Callable[[Location], Any] = lru_cache(16)(read_metadata)

    def batches(self, file: Location, footer: Footer, groups: range, names: Sequence[str] | None) -> Iterator[Any]:
        size = sum(footer.sizes[groups.start : groups.stop])
        rows = sum(footer.rows[groups.start : groups.stop])
        options = {
            "pre_buffer": isinstance(file, Url) and size < BUFFER_BYTES,
            "buffer_size": BUFFER_BYTES // max(len(footer.names), 32) if isinstance(file, Url) else 2**14,
            "coerce_int96_timestamp_unit": "us",  # Spark's. In nanoseconds, the year 9999 would wrap around.
            "page_checksum_verification": True,
        }

        def stream() -> Iterator[Any]:
            with source_of(file) as source:
                parquet = arrow("parquet").ParquetFile(source, metadata=self._metadata(file), **options)
                yield from parquet.iter_batches(max(PIECE_BYTES * rows // size, 1), groups, names, use_threads=False)
            arrow().default_memory_pool().release_unused()

        return read_in_turn(stream, file) if rows else iter(())
