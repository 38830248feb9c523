"""`sentences`: labelled texts of any length, as ragged sequences of hashed words.

Without a file, the task is to tell which chapter of Python's language reference a paragraph comes from.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, FilePath, TextEncoding, setting
from dist_engine.train.data.encoding import Encoding, InputDescription
from dist_engine.train.data.labels import class_names, class_numbers
from dist_engine.train.data.source import ENCODING, TRAIN, HeldOut, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.text.source import python_reference
from dist_engine.train.data.text_files import folded, read_lines

CHAPTERS = ("compound", "debugger", "formatstrings", "specialnames", "string-methods")
HEADER_WORDS = ("label", "class", "category", "target", "sentiment"), ("text", "sentence", "message", "review")
TITLE_LINES = 10


class Columns(NamedTuple):
    label: int
    text: int
    width: int


class Sentence(NamedTuple):
    label: str
    text: str
    line: int = 0


class Sentences(HeldOut):
    train: FilePath | None = setting(None, TRAIN)
    vocabulary: Count = setting(2**16, "The number of ids that words are hashed to.")
    encoding: TextEncoding = setting("utf-8", ENCODING)

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        with reading(document, "train"):
            samples = reference_paragraphs() if self.train is None else self.labelled(self.train)
            classes = class_names(Counter(sample.label for sample in samples).items())
            if len(classes) > max(len(samples) / 2, 10):
                raise InputError(f"{self.train} has {len(classes)} labels in {len(samples)} lines. Is the label first?")
            train = self.encoded(samples, classes, self.train)
            valid = None
        if self.valid is None:
            train, valid = train.divided(self.valid_fraction or 0)
        else:
            with reading(document, "valid"):
                valid = self.encoded(self.labelled(self.valid), classes, self.valid)
        sizes = {"vocabulary": self.vocabulary, "outputs": max(len(classes), 2)}
        notes = [f"classes: {listed(classes)}"]
        return Data(train, valid, sizes, encoding=Encoding(classes=classes), notes=notes)

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        classes = encoding.classes or []
        if labelled:
            return self.encoded(self.labelled(path), classes, path)
        lines, columns = self.lines(path)
        if columns:
            texts = [picked(line, number, columns, path).text for number, line in lines]
        else:  # What precedes a tab is a label if it is a class, or if all lines have a tab and some a class.
            parts = [line.partition("\t") for _, line in lines]
            known = class_numbers((each[0] for each in parts), classes)
            all_labelled = all(each[1] for each in parts) and max(known, default=-1) >= 0
            texts = [
                each[2] if each[1] and (all_labelled or number >= 0) else "".join(each)
                for each, number in zip(parts, known, strict=True)
            ]
        return Split(self.hashed(texts), np.zeros(len(texts)))

    def lines(self, path: Path) -> tuple[list[tuple[int, str]], Columns | None]:
        """Those that are not blank, with their numbers. If there is a header: those below it, and its columns."""
        lines = [(number, line) for number, line in enumerate(read_lines(path, self.encoding), 1) if line.strip()]
        for at, (_, line) in enumerate(lines[:TITLE_LINES]):
            names = [folded(name).strip('"') for name in line.rstrip().split("\t")]
            labels, texts = ([names.index(word) for word in words if word in names] for words in HEADER_WORDS)
            if labels and texts:
                return lines[at + 1 :], Columns(labels[0], texts[0], len(names))
        return lines, None

    def labelled(self, path: Path) -> list[Sentence]:
        lines, columns = self.lines(path)
        samples = [picked(line, number, columns or Columns(0, 1, 2), path) for number, line in lines]
        if not samples:
            raise InputError(f"{path} holds no samples")
        for label, text, number in samples:
            if not label or not text.strip():
                raise InputError(f"{path}:{number} has no {'text' if label else 'label'}")
        if not columns and all("\t" in sample.text.strip() for sample in samples):
            raise InputError(f"{path} has more than two columns. Add a header that names two of them label and text.")
        return samples

    def encoded(self, samples: list[Sentence], classes: list[str], path: Path | None) -> Split:
        numbers = class_numbers((sample.label for sample in samples), classes)
        if -1 in numbers:
            label, _, line = samples[numbers.index(-1)]
            raise InputError(f"{path}:{line}: the label {label!r} is not in the training file")
        return Split(self.hashed(sample.text for sample in samples), np.array(numbers))

    def hashed(self, texts: Iterable[str]) -> LoDTensor:
        words = (re.findall(r"\w+", folded(text)) for text in texts)
        return LoDTensor.from_sequences(
            [zlib.crc32(word.encode()) % self.vocabulary for word in each] for each in words
        )


def picked(line: str, number: int, columns: Columns, path: Path) -> Sentence:
    cells = line.split("\t", columns.width - 1)
    if len(cells) <= max(columns.label, columns.text):
        raise InputError(f"{path}:{number} should be a label, a tab and the text")
    return Sentence(cells[columns.label].strip().strip('"'), cells[columns.text], number)


def reference_paragraphs() -> list[Sentence]:
    topics = python_reference()
    paragraphs = ((name, text) for name in CHAPTERS for text in dict.fromkeys(topics[name].split("\n\n")))
    return [Sentence(name, text) for name, text in paragraphs if len(text) > 80]
