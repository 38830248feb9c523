"""Reading ahead of the training step."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from dist_engine.base import background
from dist_engine.imperative.core.modes import no_grad

Job = TypeVar("Job")
Result = TypeVar("Result")


def prefetched(load: Callable[[Job], Result], jobs: Iterable[Job], ahead: int = 1) -> Generator[Result]:
    """`map(load, jobs)`, with up to `ahead` results being made on other threads while the caller uses one."""
    if not ahead:
        yield from map(load, jobs)
        return
    load = no_grad(load)
    pending: deque[Future[Result]] = deque()
    for job in jobs:
        # The oldest is collected first, so that with one ahead no two loads ever run at once.
        ready = [pending.popleft().result()] if len(pending) == ahead else []
        pending.append(background.submit(partial(load, job)))
        yield from ready
    while pending:
        yield pending.popleft().result()
