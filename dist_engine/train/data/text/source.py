"""`text`: predicting the next token of any file. Without one, the English of Python's own language reference."""

import importlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document
from dist_engine.train.config.values import Count, FilePath, TextEncoding, setting
from dist_engine.train.data.encoding import Encoding, InputDescription
from dist_engine.train.data.source import ENCODING, TRAIN, HeldOut, reading
from dist_engine.train.data.splits import Data, Split
from dist_engine.train.data.text.tokenizer import Tokenizer, find_definition
from dist_engine.train.data.text_files import read_bytes, read_lines, read_text
from dist_engine_ops.core.arrays import Array

DEFAULT_CONTEXT = 128
BYTES = "bytes"


def python_reference() -> dict[str, str]:
    return dict(importlib.import_module("pydoc_data.topics").topics)


class Prompts(Split):
    """Each sample is padded after its last token, whose position is its `y`."""

    def answers(self, output: Array, y: Array) -> Array:
        return output[np.arange(len(y)), y]


class Text(HeldOut):
    train: FilePath | None = setting(None, TRAIN)
    context: Count | None = setting(None, "The tokens in a window.")
    tokenizer: str | None = setting(None, "`bytes`, a Hugging Face model's name, a tokenizer.json or its folder.")
    encoding: TextEncoding = setting("utf-8", ENCODING)

    predicts_tokens: ClassVar[bool] = True

    def arguments(self, document: Document) -> dict[str, Any]:
        arguments = super().arguments(document)
        if self.tokenizer and (path := document.path(("data", "tokenizer"), self.tokenizer)).exists():
            arguments["tokenizer"] = str(path)
        return arguments

    def load(self, document: Document, group: Communicator, revision: int) -> Data:
        return self.tokenized(document, self.chosen_tokenizer(document))

    def reload(self, document: Document, group: Communicator, encoding: Encoding) -> Data:
        return self.tokenized(document, Tokenizer(encoding.tokenizer))

    def tokenized(self, document: Document, tokenizer: Tokenizer) -> Data:
        context = int(self.context or document.values["model"].get("context") or DEFAULT_CONTEXT)
        with reading(document, "train"):
            train = windows(self.tokens(self.train, tokenizer), context)
            valid = None
        if self.valid is None:
            train, valid = train.divided(self.valid_fraction or 0, shuffled=False)
        else:
            with reading(document, "valid"):
                valid = windows(self.tokens(self.valid, tokenizer), context)
        encoding = Encoding(tokenizer=tokenizer.definition)
        return Data(train, valid, {"vocabulary": tokenizer.vocabulary}, encoding=encoding)

    def chosen_tokenizer(self, document: Document) -> Tokenizer:
        key = ("data", "tokenizer") if self.tokenizer else ("model", "pretrained")
        name = str(self.tokenizer or document.values["model"].get("pretrained") or BYTES)
        with reading(document, "tokenizer"):
            return Tokenizer(None if name == BYTES else find_definition(name, document.path(key, name)))

    def tokens(self, path: Path | None, tokenizer: Tokenizer) -> Array:
        if path is None:
            # The reference repeats whole sections, which would put validation text into the training text.
            return tokenizer.encode("\n\n".join(dict.fromkeys("\n\n".join(python_reference().values()).split("\n\n"))))
        if tokenizer.definition is None and self.encoding == "utf-8":
            return np.frombuffer(read_bytes(path), np.uint8)
        return tokenizer.encode(read_text(path, self.encoding))

    def read(self, path: Path, encoding: Encoding, expected: InputDescription, labelled: bool) -> Split:
        if path.suffix.lower() in (".npy", ".npz"):
            return super().read(path, encoding, expected, labelled)
        tokenizer = Tokenizer(encoding.tokenizer)
        (context,) = expected.shape
        if labelled:
            return windows(self.tokens(path, tokenizer), context)
        lines = read_lines(path, self.encoding)
        x, last = np.zeros((len(lines), context), np.int32), np.zeros(len(lines), np.int64)
        for row, line in enumerate(lines):
            ids = tokenizer.encode(line or "\n")[-context:]
            x[row, : len(ids)] = ids
            last[row] = max(len(ids) - 1, 0)
        return Prompts(x, last)


def windows(tokens: Array, context: int) -> Split:
    """The text cut into samples of `context` tokens, each with the tokens that follow its own as targets."""
    if len(tokens) <= context:
        raise InputError(f"{len(tokens)} tokens are too few for a context of {context}")
    tokens = tokens[: (len(tokens) - 1) // context * context + 1]
    return Split(tokens[:-1].reshape(-1, context), tokens[1:].reshape(-1, context))
