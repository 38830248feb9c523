"""What a data set can ask about the loader that is reading it."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class WorkerInfo:
    """A loader's threads share one data set, and one iterator of a stream. So together they are worker 0 of 1."""

    dataset: Any
    seed: int
    id: int = 0
    num_workers: int = 1


_current = ContextVar[WorkerInfo | None]("worker", default=None)


def get_worker_info() -> WorkerInfo | None:
    """None unless a DataLoader with `num_workers` is reading on this thread."""
    return _current.get()


def as_worker(info: WorkerInfo | None, read: Callable[..., Result], *arguments: Any) -> Result:
    token = _current.set(info)
    try:
        return read(*arguments)
    finally:
        _current.reset(token)
