"""The samples of any files of sentences: text, Parquet or JSON Lines, compressed or in shards, local or in a store."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.files import Files, format_of, shards_of
from dist_engine.train.data.named_columns import LABEL_NAMES, column_index, column_named
from dist_engine.train.data.sentences.files import MORE_TEXT_NAMES, ColumnNames, Sentence, SentenceFile
from dist_engine.train.data.table.files import FORMATS, JSON_LINES, PARQUET, TableFile, TextOptions
from dist_engine.train.data.table.opening import open_table


class SentenceRows(NamedTuple):
    samples: list[Sentence]
    place: Callable[[int], str]  # Of a sample, by its number.
    column: Callable[[str], list[str]]  # A cell for each sample, as it is written.
    notes: list[str]


@contextmanager
def open_sentences(
    files: Files, names: ColumnNames, encoding: str, labelled: bool, open_text: Callable[[Location], SentenceFile]
) -> Iterator[SentenceRows]:
    notes = list[str]()
    shards = shards_of(files, FORMATS, notes)
    if any(format_of(shard) in (*PARQUET, *JSON_LINES) for shard in shards):
        with open_table(files, TextOptions([], encoding)) as table:
            yield rows_of_table(table, names, labelled)
    else:
        yield rows_of_texts(list(map(open_text, shards)), labelled, notes)


def rows_of_table(table: TableFile, names: ColumnNames, labelled: bool) -> SentenceRows:
    is_alone = len(table.header) == 1 and not labelled
    texts = table.written(
        0 if is_alone and not names.text else column_named(table, "text", names.text, MORE_TEXT_NAMES)
    )
    labels = table.written(column_named(table, "label", names.label, LABEL_NAMES)) if labelled else [""] * len(texts)
    samples = [Sentence(label.strip(), text) for label, text in zip(labels, texts, strict=True)]
    for row, sample in enumerate(samples if labelled else ()):
        if not sample.label or not sample.text.strip():
            raise InputError(f"{table.place(row)} has no {'text' if sample.label else 'label'}")
    return SentenceRows(samples, table.place, lambda name: table.written(column_index(table, name)), table.notes)


def rows_of_texts(files: list[SentenceFile], labelled: bool, notes: list[str]) -> SentenceRows:
    parts = [file.labelled() if labelled else file.unlabelled() for file in files]
    samples = [sample for part in parts for sample in part]
    ends = list(accumulate(map(len, parts)))

    def place(row: int) -> str:
        return f"{files[bisect_right(ends, row)].path}:{samples[row].line}"

    def column(name: str) -> list[str]:
        return [cell for file in files for cell in file.column(name)]

    return SentenceRows(samples, place, column, notes + [note for file in files for note in file.notes])
