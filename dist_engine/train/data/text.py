"""`text`: predicting the next byte of any file. Without one, the English of Python's own language reference."""

import importlib
from pathlib import Path

import numpy as np

from dist_engine.comm.communicator import Communicator
from dist_engine.train.config.document import Document, Key
from dist_engine.train.config.values import Count, FilePath
from dist_engine.train.data.arrays import HeldOut
from dist_engine.train.data.splits import Data, Split
from dist_engine_ops.arrays import Array

DEFAULT_CONTEXT = 128


def python_reference() -> dict[str, str]:
    return dict(importlib.import_module("pydoc_data.topics").topics)


def read_file(path: Path, document: Document, key: Key) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise document.error(key, f"cannot read {path}: {error.strerror}") from None


class Text(HeldOut):
    train: FilePath | None = None
    context: Count | None = None

    def load(self, document: Document, group: Communicator) -> Data:
        # The reference repeats whole sections, which would put validation text into the training text.
        paragraphs = () if self.train else "\n\n".join(python_reference().values()).split("\n\n")
        whole = self.windows(self.train or "\n\n".join(dict.fromkeys(paragraphs)).encode(), document, "train")
        if self.valid is not None:
            return Data(whole, self.windows(self.valid, document, "valid"), {"vocabulary": 256})
        return Data(*whole.divided(self.valid_fraction or 0, shuffled=False), {"vocabulary": 256})

    def windows(self, source: Path | bytes, document: Document, key: str) -> Split:
        """The text cut into samples of `context` bytes, each with the bytes that follow its own as targets."""
        content = read_file(source, document, ("data", key)) if isinstance(source, Path) else source
        context = int(self.context or document.values["model"].get("context", DEFAULT_CONTEXT))
        if len(content) <= context:
            raise document.error(("data", key), f"{len(content)} bytes are too few for a context of {context}")
        tokens: Array = np.frombuffer(content, np.uint8, (len(content) - 1) // context * context + 1)
        return Split(tokens[:-1].reshape(-1, context), tokens[1:].reshape(-1, context))
