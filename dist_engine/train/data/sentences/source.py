"""`sentences`: labelled texts of any length, as ragged sequences of hashed words.

Without a file, the task is to tell which chapter of Python's language reference a paragraph comes from.
"""

import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.urls import Location
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, TextEncoding, setting
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding, InputDescription
from dist_engine.train.data.files import DataFiles, Files, described, each_of
from dist_engine.train.data.holdout import SplitColumn
from dist_engine.train.data.labels import Spelling, class_names, class_numbers, label_notes, untrained_notes
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.sentences.files import ColumnNames, Sentence, SentenceFile
from dist_engine.train.data.sentences.reading import SentenceRows, open_sentences
from dist_engine.train.data.sentences.words import UNSPACED, splitter
from dist_engine.train.data.source import ENCODING, TRAIN, SplitByColumn, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.files import column_key
from dist_engine.train.data.table.split_columns import column_of_texts
from dist_engine.train.data.text.source import python_reference

CHAPTERS = ("compound", "debugger", "formatstrings", "specialnames", "string-methods")


class Sentences(SplitByColumn):
    train: DataFiles | None = setting(None, TRAIN)
    text: str | None = setting(None, "The column of texts, if it has none of the usual names.")
    label: str | None = setting(None, "The column of labels, if it has none of the usual names.")
    vocabulary: Count = setting(2**16, "The number of ids that words are hashed to.")
    spelling: Spelling = None
    encoding: TextEncoding = setting("utf-8", ENCODING)

    @model_validator(mode="after")
    def columns_differ(self) -> Self:
        if self.text is not None and column_key(self.text) == column_key(self.label or ""):
            raise ValueError("text and label must name different columns")
        return self

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        return self.reload(document, scanner, Encoding(revision=revision))

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        return scanner.group.on_first_rank(lambda: self.loaded(document, encoding))

    def loaded(self, document: Document, encoding: Encoding) -> Data:
        """An encoding without classes gets those of the training file."""
        with reading(document, "train"), self.training_rows(encoding) as rows:
            column = self.split_column(rows)
            classes = encoding.classes = encoding.classes or self.classes_of(rows.samples)
            whole = self.encoded(rows, encoding, self.train)
            notes = whole.notes
            train, valid = self.holdout(encoding.revision, column).divide(whole, True, notes, classes)
        if self.valid is not None:
            with reading(document, "valid"), self.opened(self.valid, encoding, labelled=True) as rows:
                valid = self.encoded(rows, encoding, self.valid)
            notes += valid.notes
        if 2 * (used := len(np.unique(whole.x.values))) > self.vocabulary:  # type: ignore[attr-defined]
            notes.append(
                f"the words fill {used:,} of {self.vocabulary:,} ids, so many share one. Raise data.vocabulary"
            )
        notes += [f"classes: {listed(classes)}", *untrained_notes(train, classes)]
        sizes = {"vocabulary": self.vocabulary, "outputs": max(len(classes), 2)}
        return Data(train, valid, sizes, encoding=encoding, notes=notes)

    def training_rows(self, encoding: Encoding) -> AbstractContextManager[SentenceRows]:
        if self.train is not None:
            return self.opened(self.train, encoding, labelled=True)
        for key in ("split_by", "text", "label"):
            if getattr(self, key) is not None:
                raise InputError(f"data.{key} needs a file with that column, and the sample data has none")
        return nullcontext(SentenceRows(reference_paragraphs(), "paragraph {}".format, lambda _: [], []))

    def split_column(self, rows: SentenceRows) -> SplitColumn | None:
        if self.split_by is None:
            return None
        texts = rows.column(self.split_by)
        if [text.strip().strip('"') for text in texts] == [sample.label for sample in rows.samples]:
            raise InputError("data.split_by names the labels. To hold out a part of each class, set data.split: class")
        if texts != [sample.text for sample in rows.samples]:
            rows.notes.append(f"{self.split_by!r} is not an input")
        return column_of_texts(self.split_by, texts, self.split, rows.place, self.spelling)

    def classes_of(self, samples: list[Sentence]) -> list[str]:
        classes = class_names(Counter(each.label for each in samples).items(), self.spelling)
        if self.train and len(classes) > max(len(samples) / 2, 10):
            cause = f"{described(self.train)} has {len(classes)} labels in {len(samples)} lines"
            raise InputError(f"{cause}. Is the label first?")
        return classes

    def read(self, path: Location, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        with self.opened(path, encoding, labelled) as rows:
            if labelled:
                return self.encoded(rows, encoding, path)
            return self.unlabelled([sample.text for sample in rows.samples], encoding, rows.place, rows.notes)

    def columns(self, path: Location, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        with self.opened(path, encoding, labelled=False) as rows:
            return {name: rows.column(name) for name in names}

    def recipe(self, encoding: Encoding) -> dict[str, Any]:
        if encoding.revision == FIRST_REVISION:
            return {"vocabulary": self.vocabulary, "hash": "crc32", "splitting": "words"}
        return {"vocabulary": self.vocabulary, "hash": "crc32", "splitting": "unicode", "unspaced": UNSPACED}

    def opened(self, files: Files, encoding: Encoding, labelled: bool) -> AbstractContextManager[SentenceRows]:
        names = ColumnNames(self.text, self.label)

        @cache
        def is_class(label: str) -> bool:
            return class_numbers([label], encoding.classes or [], self.spelling) != [-1]

        def open_text(file: Location) -> SentenceFile:
            return SentenceFile(file, self.encoding, names, is_class, labelled and encoding.revision == FIRST_REVISION)

        return open_sentences(files, names, self.encoding, labelled, open_text)

    def encoded(self, rows: SentenceRows, encoding: Encoding, files: Files | None) -> Split:
        labels = [sample.label for sample in rows.samples]
        classes = encoding.classes or []
        numbers = class_numbers(labels, classes, self.spelling)
        if -1 in numbers:
            row = numbers.index(-1)
            cause = f"the label {labels[row]!r} is not in the training file that the run began with"
            raise InputError(f"{rows.place(row)}: {cause}")
        notes = rows.notes + label_notes(
            f"labels of {files and each_of(files)[0].name}", labels, classes, self.spelling
        )
        split = self.unlabelled([sample.text for sample in rows.samples], encoding, rows.place, notes)
        return replace(split, y=np.array(numbers))

    def unlabelled(self, texts: list[str], encoding: Encoding, place: Callable[[int], str], notes: list[str]) -> Split:
        split = splitter(encoding.revision)
        values = array("q")
        offsets = array("q", [0])
        for text in texts:
            values.extend(zlib.crc32(token.encode()) % self.vocabulary for token in split(text))
            offsets.append(len(values))
            progress.advance()
        if len(empty := np.flatnonzero(np.diff(offsets) == 0)):
            first = place(int(empty[0]))
            notes.append(f"{len(empty):,} text(s) have no word, and are all alike to the model; the first is {first}")
        ids = LoDTensor(VarBase(np.array(values, np.int64)), np.array(offsets, np.int64))
        return Split(ids, np.zeros(len(texts)), notes=notes)


def reference_paragraphs() -> list[Sentence]:
    topics = python_reference()
    paragraphs = ((name, text) for name in CHAPTERS for text in dict.fromkeys(topics[name].split("\n\n")))
    return [Sentence(name, text) for name, text in paragraphs if len(text) > 80]
