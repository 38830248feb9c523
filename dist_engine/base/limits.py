"""The limits of size and nesting that several kinds of input share. docs/config.md states them."""

import json
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.urls import Location, opened

MAX_JSON_BYTES = 256 * 2**20
MAX_JSON_DEPTH = 100


class LimitError(InputError):
    """Input is past a limit of size or nesting."""


def memory_limit() -> int:
    """The most bytes that this process could hold: the host's memory and swap, or its `ulimit`."""
    totals = re.findall(r"(?:Mem|Swap)Total:\s*(\d+) kB", Path("/proc/meminfo").read_text())
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([1024 * sum(map(int, totals)), *(limit for limit in limits if limit != resource.RLIM_INFINITY)])


def require_memory(size: int, subject: str) -> None:
    """Linux grants more memory than it has and kills the process later, so the size is checked first."""
    if size > (limit := memory_limit()):
        raise LimitError(f"{subject} would take {size >> 20:,} MB of memory, and this process can have {limit >> 20:,}")


@contextmanager
def within_memory(subject: object) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise LimitError(f"{subject} does not fit into memory{f': {error}' * bool(str(error))}") from None


def read_json(path: Location) -> Any:
    with within_memory(path), opened(path) as file:
        content = bytearray()
        while piece := file.read(2**20):  # One read would allocate all that the limit allows.
            content += piece
            if len(content) > MAX_JSON_BYTES:
                raise LimitError(f"{path}: a JSON file may be {MAX_JSON_BYTES >> 20} MB at most")
    return parse_json(content, path)


def parse_json(text: bytes | bytearray, place: object) -> Any:
    """Raises LimitError, or another ValueError if it is not JSON."""
    too_deep = f"{place}: JSON may be {MAX_JSON_DEPTH} levels deep at most"
    with within_memory(place):
        try:
            value = json.loads(text)
        except RecursionError:
            raise LimitError(too_deep) from None
        level = [value]
        for _ in range(MAX_JSON_DEPTH + 1):
            containers = [each for each in level if isinstance(each, dict | list)]
            if not containers:
                return value
            level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise LimitError(too_deep)
