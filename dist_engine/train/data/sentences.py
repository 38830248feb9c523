"""`sentences`: labelled texts of any length, as ragged sequences of hashed words.

Without a file, the task is to tell which chapter of Python's language reference a paragraph comes from.
"""

import re
import zlib
from pathlib import Path

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, FilePath
from dist_engine.train.data.arrays import HeldOut
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.text import python_reference, read_file

CHAPTERS = ("compound", "debugger", "formatstrings", "specialnames", "string-methods")
Labelled = list[tuple[str, str]]


class Sentences(HeldOut):
    train: FilePath | None = None
    vocabulary: Count = 2**16

    def load(self, document: Document, group: Communicator) -> Data:
        train = reference_paragraphs() if self.train is None else read_lines(self.train, document, "train")
        valid = [] if self.valid is None else read_lines(self.valid, document, "valid")
        classes = sorted({label for label, _ in train})
        if unseen := {label for label, _ in valid}.difference(classes):
            raise document.error(("data", "valid"), f"the label {min(unseen)!r} is not in the training file")
        whole, sizes = self.encoded(train, classes), {"vocabulary": self.vocabulary}
        if valid:
            return Data(whole, self.encoded(valid, classes), sizes, encoding=Encoding(classes=classes))
        return Data(*whole.divided(self.valid_fraction or 0), sizes, encoding=Encoding(classes=classes))

    def encoded(self, samples: Labelled, classes: list[str]) -> Split:
        words = (re.findall(r"\w+", text.casefold()) for _, text in samples)
        ids = ([zlib.crc32(word.encode()) % self.vocabulary for word in sequence] for sequence in words)
        return Split(LoDTensor.from_sequences(ids), np.searchsorted(classes, [label for label, _ in samples]))


def reference_paragraphs() -> Labelled:
    topics = python_reference()
    return [(name, text) for name in CHAPTERS for text in dict.fromkeys(topics[name].split("\n\n")) if len(text) > 80]


def read_lines(path: Path, document: Document, key: str) -> Labelled:
    samples = []
    for number, line in enumerate(read_file(path, document, ("data", key)).splitlines(), 1):
        try:
            label, tab, text = line.decode("utf-8-sig").partition("\t")
        except UnicodeDecodeError:
            raise document.error(("data", key), f"{path}:{number} is not UTF-8 text. Save it as UTF-8.") from None
        if tab and label.strip():
            samples.append((label.strip(), text))
        elif label.strip() or text.strip():
            raise document.error(("data", key), f"{path}:{number} should be a label, a tab and the text")
    if not samples:
        raise document.error(("data", key), f"{path} holds no samples")
    return samples
