"""A table that is read by blocks, and the sample of it on which its columns are fitted."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dist_engine.base import progress
from dist_engine.train.data.blocks.blocks import MB, Blocks, Piece, is_large, least_block_bytes, merged
from dist_engine.train.data.blocks.scan import GOLDEN
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.files import Files, is_compressed, size_of
from dist_engine.train.data.holdout import SplitRule
from dist_engine.train.data.scanning import Scanner, in_groups
from dist_engine.train.data.table.columns import encode_columns, model_input, stored_columns
from dist_engine.train.data.table.files import TableFile, column_key
from dist_engine.train.data.table.shards import Shards, family_of, table_files
from dist_engine.train.data.table.split_columns import column_of_table
from dist_engine.train.data.table.targets import as_learned, target_values
from dist_engine.train.data.table.typed import arrow, joined
from dist_engine.train.data.table.values import TableValues
from dist_engine_ops.core.arrays import Array

TEXT_COST = 4  # A text file takes so many times its size to read whole, and a compressed one as many again.
SAMPLE_BYTES = 24 * MB
LEAST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 5_000, 200_000
MOST_LABELS = 100_000


def is_small_text(files: Files, shuffle_mb: float | None) -> bool:
    found = table_files(files)
    if family_of(found[0]) == "Parquet":
        return False
    return not is_large(sum(size_of(file) * TEXT_COST ** (1 + is_compressed(file)) for file in found), shuffle_mb)


class TableBlocks(Blocks):
    """A block is one row group, or several small ones of a file. `encode_as` comes before `read`."""

    def __init__(
        self, shards: Shards, shuffle_mb: float | None, values_of: Callable[[TableFile, Encoding], TableValues]
    ) -> None:
        self.shards = shards
        self._values_of = values_of
        self._keys: set[str] | None = None  # Of the columns that are read.
        self.identity = shards.identity
        least = least_block_bytes(shuffle_mb)
        self._blocks = [(part, groups) for part in shards.parts for groups in merged(part.footer.sizes, least)]
        rows = [sum(part.footer.rows[groups.start : groups.stop]) for part, groups in self._blocks]
        self._firsts = np.cumsum([0, *rows]).tolist()

    def __len__(self) -> int:
        return len(self._blocks)

    def file_of(self, block: int) -> object:
        return self.shards.files[self._blocks[block][0].shard]

    def tables(self, block: int) -> Iterator[tuple[int, Any]]:
        """Each with the number of its first row."""
        first = self._firsts[block]
        for table in self.shards.tables(*self._blocks[block], self._keys):
            yield first, table
            first += len(table)
            progress.advance()

    def encode_as(
        self, encoding: Encoding, labelled: bool, split: SplitRule | None = None, split_by: str | None = None
    ) -> None:
        self._encoding = encoding
        self._columns = stored_columns(encoding)
        self._targets = (encoding.targets or []) * labelled
        self._split, self._split_by = split, split_by
        self._categories = sum(len(column.categories) for column in self._columns)
        inputs = [column.name for column in self._columns]
        self._keys = self.shards.keys_of([*inputs, *self._targets, *filter(None, [split_by])])

    def read(self, block: int, with_inputs: bool) -> Iterator[Piece]:
        """The inputs are read in any case, so that the scan finds every bad cell."""
        encoding = self._encoding
        for first, rows in self.tables(block):
            table = self._values_of(self.shards.as_file(rows), encoding)
            features = encode_columns(table, self._columns, encoding.revision)
            piece = Piece(first, np.zeros(len(rows)), {"dense": features.dense, "hot": features.hot})
            piece.notes = features.notes
            if self._targets:
                y = target_values(table, list(map(table.cells, self._targets)), encoding)
                piece.y = as_learned(y, encoding)
                piece.is_sample = ~np.isnan(y).any(1)
            if self._split_by is not None:
                piece.column = column_of_table(table, self._split_by, self._split)
            yield piece

    def model_input(self, records: Array) -> Array:
        return model_input(records["dense"], records["hot"], self._categories)

    def samples(self, target: str, most_share: float, scanner: Scanner) -> list[TableFile]:
        """Rows from all over the data. If those lack some of the target's values, first the same with a row of each.

        They are taken as validation rows are, but from the other end. So up to `most_share` none is held out.
        """
        shards = self.shards
        rows = np.clip(SAMPLE_BYTES * shards.rows // shards.size, LEAST_SAMPLE_ROWS, MOST_SAMPLE_ROWS)
        limit = np.uint64(int(min(rows / shards.rows, most_share) * (2**53 - 1)) << 11)
        name = shards.names.get(column_key(target))

        def of_blocks(numbers: range) -> tuple[list[Any], list[Any], Any]:
            chosen = []
            labels: list[Any] = []
            varied = None
            for first, table in (each for block in numbers for each in self.tables(block)):
                chosen.append(table.filter(np.arange(first, first + len(table), dtype=np.uint64) * GOLDEN <= limit))
                varied = with_variety(table.slice(0, 1) if varied is None else varied, table)
                if len(distinct := first_of_each(table, name)) <= max(len(table) / 2, 20):
                    labels = at_most_one_of_each([*labels, table.take(distinct)], name)
            return chosen, labels, varied

        parts: list[Any] = []
        labels: list[Any] = []
        varied = None
        for chosen, own_labels, own_varied in scanner.map(of_blocks, in_groups(len(self)), "sampling the data"):
            parts += chosen
            labels = at_most_one_of_each(labels + own_labels, name)
            if own_varied is not None:
                varied = own_varied if varied is None else with_variety(varied, own_varied)
        sample = with_variety(joined(parts), varied)
        both = joined([sample, *labels])
        new = [row for row in first_of_each(both, name).tolist() if row >= len(sample)]
        return list(map(shards.as_file, [both.take([*range(len(sample)), *new])] * bool(new) + [sample]))


def with_variety(table: Any, others: Any) -> Any:
    """`table`, and a row of `others` for each column that would else seem never to change."""
    both = joined([table, others])
    rows = {0}  # Even if `table` has none.
    for index, name in enumerate(table.column_names[:-2]):
        column = table.column(index)
        if column.null_count == len(column) or arrow("compute").count_distinct(column, mode="all").as_py() < 2:
            rows.update(first_of_each(both, name)[:2].tolist())
    added = sorted(row for row in rows if row >= len(table))
    return joined([table, both.take(added)]) if added else table


def first_of_each(table: Any, name: str | None) -> Array:
    """The first row that has each of a column's values. There are none unless one column has that name."""
    if table.column_names.count(name) != 1 or arrow().types.is_null(table[name].type):
        return np.arange(0)
    codes = table[name].combine_chunks().dictionary_encode(null_encoding="encode").indices.to_numpy()
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def at_most_one_of_each(tables: list[Any], name: str | None) -> list[Any]:
    if not tables:
        return []
    table = joined(tables)
    return [table.take(first_of_each(table, name)[:MOST_LABELS])]
