"""`text`: predicting the next token of any file. Without one, the English of Python's own language reference."""

import importlib
from typing import Any, ClassVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, TextEncoding, setting
from dist_engine.train.data.blocks.blocks import ShuffleMb, is_large
from dist_engine.train.data.blocks.loading import scan_once, training_splits, whole_split
from dist_engine.train.data.blocks.scan import Cut
from dist_engine.train.data.encoding import FIRST_REVISION, Encoding, InputDescription
from dist_engine.train.data.files import (
    DataFiles,
    Files,
    each_of,
    format_of,
    is_compressed,
    plain_copy,
    shards_of,
    size_of,
)
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.source import ENCODING, TRAIN, HeldOut, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.text.blocks import TextBlocks, windows_of
from dist_engine.train.data.text.tokenizer import Tokenizer, find_definition
from dist_engine.train.data.text_files import read_bytes, read_lines, read_text
from dist_engine.train.data.variables.formats import SUFFIXES
from dist_engine_ops.core.arrays import Array

DEFAULT_CONTEXT = 128
BYTES = "bytes"
TEXT_FORMATS = (".txt", ".text", ".md", ".rst")  # Those that count in a folder.
TOKENIZING_COST = 32  # A tokenizer takes a hundred times the memory of a text or more.


def python_reference() -> dict[str, str]:
    return dict(importlib.import_module("pydoc_data.topics").topics)


class Prompts(Split):
    """Each sample is padded after its last token, whose position is its `y`."""

    def answers(self, output: Array, y: Array) -> Array:
        return output[np.arange(len(y)), y]


class Text(HeldOut):
    train: DataFiles | None = setting(None, TRAIN)
    context: Count | None = setting(None, "The tokens in a window.")
    tokenizer: str | None = setting(None, "`bytes`, a Hugging Face model's name, a tokenizer.json or its folder.")
    encoding: TextEncoding = setting("utf-8", ENCODING)
    shuffle_mb: ShuffleMb = None

    predicts_tokens: ClassVar[bool] = True

    def arguments(self, document: Document) -> dict[str, Any]:
        arguments = super().arguments(document)
        if self.tokenizer and (path := document.path(("data", "tokenizer"), self.tokenizer)).exists():
            arguments["tokenizer"] = str(path)
        return arguments

    def load(self, document: Document, scanner: Scanner, revision: int) -> Data:
        tokenizer = scanner.group.agreeing(lambda: self.chosen_tokenizer(document))
        return self.tokenized(document, tokenizer, scanner, revision)

    def reload(self, document: Document, scanner: Scanner, encoding: Encoding) -> Data:
        return self.tokenized(document, Tokenizer(encoding.tokenizer), scanner, encoding.revision)

    def tokenized(self, document: Document, tokenizer: Tokenizer, scanner: Scanner, revision: int) -> Data:
        context = int(self.context or document.values["model"].get("context") or DEFAULT_CONTEXT)
        fraction = self.valid_fraction or 0
        notes = list[str]()
        with reading(document, "train"):
            text = self.opened(self.train, tokenizer, context, scanner, revision)
            if isinstance(text, Split):
                train, valid = text.divided(fraction, shuffled=False)
            else:
                cut = Cut("end", int((1 - fraction) * text.size), "from the end") if fraction else None
                scan = scan_once(text, scanner, [self.settings(), context], lambda: cut, self.shuffle_mb)
                train, valid = training_splits(text, scan, scanner, notes)
        if self.valid is not None:
            with reading(document, "valid"):
                valid = self.split_of(self.valid, tokenizer, context, scanner, revision)
        encoding = Encoding(tokenizer=tokenizer.definition)
        return Data(train, valid, {"vocabulary": tokenizer.vocabulary}, encoding=encoding, notes=notes)

    def opened(
        self, files: Files | None, tokenizer: Tokenizer, context: int, scanner: Scanner, revision: int
    ) -> Split | TextBlocks:
        """Every rank of the scanner calls it."""

        def plain_files() -> list[Location]:
            found = [] if files is None else shards_of(files, TEXT_FORMATS)
            unpacks = revision != FIRST_REVISION
            return [plain_copy(file, scanner.scratch) if unpacks and is_compressed(file) else file for file in found]

        def in_memory() -> Split:
            parts = [self.tokens(file, tokenizer) for file in found] or [self.tokens(None, tokenizer)]
            return windows(np.concatenate(parts) if len(parts) > 1 else parts[0], context)

        found = scanner.group.agreeing(plain_files)
        scanner.count_of(found)
        cost = 1 if tokenizer.definition is None else TOKENIZING_COST
        size = cost * sum(scanner.each(size_of, found, "opening the files"))
        if revision == FIRST_REVISION or not is_large(size, self.shuffle_mb):
            return scanner.group.agreeing(in_memory)
        return TextBlocks(found, tokenizer, self.encoding, context, self.shuffle_mb, scanner)

    def split_of(self, files: Files, tokenizer: Tokenizer, context: int, scanner: Scanner, revision: int) -> Split:
        text = self.opened(files, tokenizer, context, scanner, revision)
        return text if isinstance(text, Split) else whole_split(text, scanner, [self.settings(), context])

    def chosen_tokenizer(self, document: Document) -> Tokenizer:
        key = ("data", "tokenizer") if self.tokenizer else ("model", "pretrained")
        name = str(self.tokenizer or document.values["model"].get("pretrained") or BYTES)
        with reading(document, "tokenizer"):
            return Tokenizer(None if name == BYTES else find_definition(name, document.path(key, name)))

    def tokens(self, path: Location | None, tokenizer: Tokenizer) -> Array:
        if path is None:
            # The reference repeats whole sections, which would put validation text into the training text.
            return tokenizer.encode("\n\n".join(dict.fromkeys("\n\n".join(python_reference().values()).split("\n\n"))))
        if tokenizer.definition is None and self.encoding == "utf-8":
            return np.frombuffer(read_bytes(path), np.uint8)
        return tokenizer.encode(read_text(path, self.encoding))

    def read(self, path: Files, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        if format_of(each_of(path)[0]) in (".npy", *SUFFIXES):
            return super().read(path, encoding, expected, labelled)
        tokenizer = Tokenizer(encoding.tokenizer)
        (context,) = expected.shape
        if labelled:
            return self.split_of(path, tokenizer, context, Scanner(), encoding.revision)
        lines = [line for file in shards_of(path, TEXT_FORMATS) for line in read_lines(file, self.encoding)]
        x, last = np.zeros((len(lines), context), np.int32), np.zeros(len(lines), np.int64)
        for row, line in enumerate(lines):
            ids = tokenizer.encode(line or "\n")[-context:]
            x[row, : len(ids)] = ids
            last[row] = max(len(ids) - 1, 0)
        return Prompts(x, last)


def windows(tokens: Array, context: int) -> Split:
    if len(tokens) <= context:
        raise InputError(f"{len(tokens)} tokens are too few for a context of {context}")
    return Split(*windows_of(tokens, context))
