"""Between text and token ids: bytes, or a Hugging Face tokenizer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine_ops.core.arrays import Array


def compiled(definition: str) -> Any:
    """It neither pads nor truncates. Transformers needs tokenizers 0.x, which has no `compile`."""
    library = optional("tokenizers", "pretrained")
    try:
        tokenizer = library.Tokenizer.from_str(definition)
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            return tokenizer.compile()
    except Exception as error:  # 0.x raises no narrower class.
        raise InputError(f"this is not a usable tokenizer.json: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Tokenizer:
    """`definition` is the text of a tokenizer.json, as in a run's `encoding.tokenizer`. With None, tokens are bytes."""

    def __init__(self, definition: str | None) -> None:
        self.definition = definition
        self.vocabulary = 256
        self._compiled = None
        if definition is not None:
            self._compiled = compiled(definition)
            self.vocabulary = max(self._compiled.get_vocab().values(), default=0) + 1

    def encode(self, text: str) -> Array:
        if self._compiled is None:
            return np.frombuffer(text.encode(), np.uint8)
        return np.array(self._compiled.encode(text, add_special_tokens=False).ids, np.int32)

    def decode(self, ids: Sequence[int]) -> str:
        if self._compiled is None:
            return bytes(min(each, 255) for each in ids).decode(errors="replace")
        return str(self._compiled.decode(list(ids), skip_special_tokens=False))


def find_definition(name: str, path: Path) -> str:
    """From `path`, a tokenizer.json or its folder, if that exists; else from the Hugging Face model `name`."""
    try:
        if not path.exists():
            if name.endswith(".json") or name.startswith(("/", ".", "~")):
                raise ValueError(f"there is no file or folder {path}")
            path = Path(optional("huggingface_hub", "pretrained").hf_hub_download(name, "tokenizer.json"))
        return (path / "tokenizer.json" if path.is_dir() else path).read_text("utf-8-sig")
    except InputError:
        raise
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        raise InputError(f"cannot get the tokenizer {name}: {error}") from None
