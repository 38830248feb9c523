"""`sentences`: labelled texts of any length, as ragged sequences of hashed words.

Without a file, the task is to tell which chapter of Python's language reference a paragraph comes from.
"""

import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, FilePath, TextEncoding, setting
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding, InputDescription
from dist_engine.train.data.holdout import SplitColumn
from dist_engine.train.data.labels import Spelling, class_names, class_numbers, label_notes, untrained_notes
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.sentences.files import Sentence, SentenceFile
from dist_engine.train.data.sentences.words import UNSPACED, splitter
from dist_engine.train.data.source import ENCODING, TRAIN, VALID, SplitByColumn, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.table.split_columns import column_of_texts
from dist_engine.train.data.text.source import python_reference

CHAPTERS = ("compound", "debugger", "formatstrings", "specialnames", "string-methods")


class Sentences(SplitByColumn):
    train: FilePath | None = setting(None, TRAIN)
    valid: FilePath | None = setting(None, VALID)
    vocabulary: Count = setting(2**16, "The number of ids that words are hashed to.")
    spelling: Spelling = None
    encoding: TextEncoding = setting("utf-8", ENCODING)

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        return self.reload(document, scanner, Encoding(revision=revision))

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        """An encoding without classes gets those of the training file."""
        notes = list[str]()
        with reading(document, "train"):
            samples, column = self.training_samples(encoding, notes)
            classes = encoding.classes = encoding.classes or self.classes_of(samples)
            whole = self.encoded(samples, encoding, self.train, notes)
            train, valid = self.holdout(encoding.revision, column).divide(whole, True, notes, classes)
        if self.valid is not None:
            with reading(document, "valid"):
                valid = self.encoded(self.samples(self.valid, encoding, True, notes), encoding, self.valid, notes)
        if 2 * (used := len(np.unique(whole.x.values))) > self.vocabulary:  # type: ignore[attr-defined]
            notes.append(
                f"the words fill {used:,} of {self.vocabulary:,} ids, so many share one. Raise data.vocabulary"
            )
        notes += [f"classes: {listed(classes)}", *untrained_notes(train, classes)]
        sizes = {"vocabulary": self.vocabulary, "outputs": max(len(classes), 2)}
        return Data(train, valid, sizes, encoding=encoding, notes=notes)

    def training_samples(self, encoding: Encoding, notes: list[str]) -> tuple[list[Sentence], SplitColumn | None]:
        if self.train is None:
            if self.split_by is not None:
                raise InputError("data.split_by needs a file with that column, and the sample data has none")
            return reference_paragraphs(), None
        file = self.opened(self.train, encoding, labelled=True)
        samples = file.labelled()
        notes += file.notes
        if self.split_by is None:
            return samples, None
        texts = file.column(self.split_by)
        if [text.strip().strip('"') for text in texts] == [sample.label for sample in samples]:
            raise InputError("data.split_by names the labels. To hold out a part of each class, set data.split: class")
        if texts != [sample.text for sample in samples]:
            notes.append(f"{self.split_by!r} is not an input")

        def place(row: int) -> str:
            return f"{self.train}:{samples[row].line}"

        return samples, column_of_texts(self.split_by, texts, self.split, place, self.spelling)

    def classes_of(self, samples: list[Sentence]) -> list[str]:
        classes = class_names(Counter(each.label for each in samples).items(), self.spelling)
        if len(classes) > max(len(samples) / 2, 10):
            raise InputError(f"{self.train} has {len(classes)} labels in {len(samples)} lines. Is the label first?")
        return classes

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        notes = list[str]()
        samples = self.samples(path, encoding, labelled, notes)
        if labelled:
            return self.encoded(samples, encoding, path, notes)
        return Split(self.hashed(samples, encoding, path, notes), np.zeros(len(samples)), notes=notes)

    def columns(self, path: Path, encoding: Encoding, names: Sequence[str]) -> dict[str, Sequence[object]]:
        file = self.opened(path, encoding, labelled=False)
        file.unlabelled()
        return {name: file.column(name) for name in names}

    def recipe(self, encoding: Encoding) -> dict[str, Any]:
        if encoding.revision == FIRST_REVISION:
            return {"vocabulary": self.vocabulary, "hash": "crc32", "splitting": "words"}
        return {"vocabulary": self.vocabulary, "hash": "crc32", "splitting": "unicode", "unspaced": UNSPACED}

    def opened(self, path: Path, encoding: Encoding, labelled: bool) -> SentenceFile:
        @cache
        def is_class(label: str) -> bool:
            return class_numbers([label], encoding.classes or [], self.spelling) != [-1]

        return SentenceFile(path, self.encoding, is_class, tabs_only=labelled and encoding.revision == FIRST_REVISION)

    def samples(self, path: Path, encoding: Encoding, labelled: bool, notes: list[str]) -> list[Sentence]:
        file = self.opened(path, encoding, labelled)
        samples = file.labelled() if labelled else file.unlabelled()
        notes += file.notes
        return samples

    def encoded(self, samples: list[Sentence], encoding: Encoding, path: Path | None, notes: list[str]) -> Split:
        labels = [sample.label for sample in samples]
        classes = encoding.classes or []
        numbers = class_numbers(labels, classes, self.spelling)
        if -1 in numbers:
            label, _, line = samples[numbers.index(-1)]
            raise InputError(f"{path}:{line}: the label {label!r} is not in the training file that the run began with")
        notes += label_notes(f"labels of {path and path.name}", labels, classes, self.spelling)
        return Split(self.hashed(samples, encoding, path, notes), np.array(numbers), notes=notes)

    def hashed(self, samples: list[Sentence], encoding: Encoding, path: Path | None, notes: list[str]) -> LoDTensor:
        split = splitter(encoding.revision)
        ids = LoDTensor.from_sequences(
            [zlib.crc32(token.encode()) % self.vocabulary for token in split(sample.text)] for sample in samples
        )
        if len(empty := np.flatnonzero(ids.lengths == 0)):
            first = f"{path}:{samples[empty[0]].line}"
            notes.append(f"{len(empty):,} text(s) have no word, and are all alike to the model; the first is {first}")
        return ids


def reference_paragraphs() -> list[Sentence]:
    topics = python_reference()
    paragraphs = ((name, text) for name in CHAPTERS for text in dict.fromkeys(topics[name].split("\n\n")))
    return [Sentence(name, text) for name, text in paragraphs if len(text) > 80]
