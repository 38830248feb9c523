"""Wording for messages, and the log that a rank keeps."""

import difflib
import logging
import sys
from collections.abc import Iterable, Sequence

log = logging.getLogger("dist_engine")
log.addHandler(logging.NullHandler())


def warn(message: str) -> None:
    log.warning("%s", message)
    print(f"warning: {message}", file=sys.stderr, flush=True)


def note(message: str) -> None:
    """Of something that is no fault."""
    log.info("%s", message)
    print(f"note: {message}", file=sys.stderr, flush=True)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listed(names: list[str], most: int = 8) -> str:
    return ", ".join(map(repr, names[:most])) + f" and {len(names) - most:,} more" * (len(names) > most)


def name_ranks(ranks: list[int]) -> str:
    """Such as "rank 2" or "ranks 0, 1 and 3"."""
    if len(ranks) == 1:
        return f"rank {ranks[0]}"
    listed, last = (ranks[:-1], str(ranks[-1])) if len(ranks) <= 8 else (ranks[:7], f"{len(ranks) - 7} more")
    return f"ranks {', '.join(map(str, listed))} and {last}"


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of the known words, or else lists them."""
    choices = list(known)
    close = difflib.get_close_matches(word.lower(), choices, 1, 0.5)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices) or '(nothing)'}."


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """A table's lines. `sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=False)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]
