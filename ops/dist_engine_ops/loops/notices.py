"""What the loops tell the user. Python's own warnings will not do, as a filter can turn them into errors."""

import sys
from contextlib import suppress

import numba

warned: dict[str, str] = {}  # By topic.


def say(line: str) -> None:
    with suppress(OSError):
        print(line, file=sys.stderr, flush=True)


def warn_once(topic: str, message: str) -> None:
    if topic not in warned:
        warned[topic] = message
        say(f"warning: {message}")


def warn_of_numba(consequence: str, error: Exception) -> None:
    """For a private name of Numba's that is missing or has changed."""
    warn_once("Numba", f"with Numba {numba.__version__}, {consequence} ({type(error).__name__}: {error})")
