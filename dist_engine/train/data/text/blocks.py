"""Large text, read a range of bytes at a time."""

import hashlib
import re
from collections.abc import Iterator

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location
from dist_engine.train.data.blocks.blocks import Blocks, Piece, least_block_bytes
from dist_engine.train.data.files import open_stream, reading_file, sampled_checksum, size_of
from dist_engine.train.data.scanning import Scanner
from dist_engine.train.data.text.tokenizer import Tokenizer
from dist_engine.train.data.text_files import not_text
from dist_engine_ops.core.arrays import Array

SEARCHED_BYTES = 2**12
LEAST_CONTEXTS = 64  # In a block, which loses the tokens that fill no last window.
# Where to cut, in order of preference: after a line, before a word, or before a character of UTF-8.
CUTS = [re.compile(form) for form in (rb"(?<=\n)", rb"(?<=[^ \r]) ", rb"(?<!\r)[^\x80-\xbf]", rb"\Z")]


def windows_of(tokens: Array, context: int) -> tuple[Array, Array]:
    """Samples of `context` tokens, each with the tokens that follow its own as targets."""
    tokens = tokens[: max(len(tokens) - 1, 0) // context * context + 1]
    return tokens[:-1].reshape(-1, context), tokens[1:].reshape(-1, context)


class TextBlocks(Blocks):
    """A sample's number is about the place of its first byte, which is known before the text is tokenized."""

    def __init__(
        self,
        files: list[Location],
        tokenizer: Tokenizer,
        encoding: str,
        context: int,
        shuffle_mb: float | None,
        scanner: Scanner,
    ) -> None:
        if "a\n".encode(encoding).removeprefix(b"\xef\xbb\xbf") != b"a\n" or encoding.startswith("iso2022"):
            raise InputError(
                f"{files[0]} is too large to be read whole, and {encoding} cannot be cut. Save it as UTF-8."
            )
        self._files, self._tokenizer, self._encoding, self._context = files, tokenizer, encoding, context
        self._length = max(least_block_bytes(shuffle_mb) // (2 * context), LEAST_CONTEXTS) * context
        found = scanner.each(
            lambda file: (size_of(file), sampled_checksum(file, len(files))), files, "opening the files"
        )
        self._firsts = np.cumsum([0, *(size for size, _ in found)]).tolist()
        self.size = self._firsts[-1]
        self._spans = [(at, start) for at, (size, _) in enumerate(found) for start in range(0, size, self._length)]
        self.identity = hashlib.sha256(ascii([found, tokenizer.definition]).encode()).hexdigest()

    def __len__(self) -> int:
        return len(self._spans)

    def file_of(self, block: int) -> Location:
        return self._files[self._spans[block][0]]

    def read(self, block: int, with_inputs: bool) -> Iterator[Piece]:
        number, start = self._spans[block]
        file = self._files[number]

        def read_bytes() -> bytes:
            with open_stream(file, 0) as stream:
                stream.seek(start)
                return stream.read(self._length + SEARCHED_BYTES)

        content = reading_file(read_bytes, file)
        if self._tokenizer.definition is None and self._encoding == "utf-8":
            tokens = np.frombuffer(content[: self._length + 1], np.uint8)
        else:
            own = content[cut_after(content, 0) if start else 0 : cut_after(content, self._length)]
            try:
                text = own.decode(self._encoding).removeprefix("\ufeff")
            except UnicodeError:
                raise not_text(file, self._encoding) from None
            tokens = self._tokenizer.encode(text.replace("\r\n", "\n").replace("\r", "\n"))
        x, y = windows_of(tokens, self._context)
        spacing = min(self._length, len(content)) // max(len(x), 1)
        yield Piece(self._firsts[number] + start, y, {"x": x}, spacing=spacing)


def cut_after(content: bytes, start: int) -> int:
    """It depends only on the bytes that follow, so the blocks on its two sides agree on it."""
    searched = content[start : start + SEARCHED_BYTES]
    return start + next(match.start() for form in CUTS if (match := form.search(searched)))
