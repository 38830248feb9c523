"""What this process spends its time on, noted only while a profile is being taken."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

FORWARD, BACKWARD, OPTIMIZER = "forward", "backward", "optimizer"
COMMUNICATION, WAITING, DATA, COMPILING = "communication", "waiting", "data", "compiling"
LOADING_KERNELS = "compiling or loading kernels"
MOST_SPANS = 400_000  # Of all ranks together. Viewers cannot open much more.


class Span(NamedTuple):
    kind: str
    name: str
    thread: str
    start: float  # Seconds after the timeline began.
    seconds: float


class Total:
    calls, seconds = 0, 0.0


class Timeline:
    """Totals are for the thread that made it. A span's total leaves out the spans inside it."""

    def __init__(self, room: int) -> None:
        self.room = room  # For spans. Totals go on when it is used up.
        self.spans: list[Span] = []
        self.totals: dict[tuple[str, str], Total] = {}
        self.began = time.perf_counter()
        self.seconds = 0.0
        self._thread = threading.current_thread().name
        self._uncovered: list[tuple[float, float]] = []  # Starts and lengths of spans that no other contains yet.

    def note(self, kind: str, name: str, start: float) -> None:
        """A span that ends now."""
        seconds = time.perf_counter() - start
        thread = threading.current_thread().name
        if len(self.spans) < self.room:
            self.spans.append(Span(kind, name, thread, start - self.began, seconds))
        if thread != self._thread:
            return
        total = self.totals.setdefault((kind, name), Total())
        total.calls = total.calls + 1
        total.seconds = total.seconds + seconds
        while self._uncovered and self._uncovered[-1][0] >= start:
            total.seconds -= self._uncovered.pop()[1]
        self._uncovered.append((start, seconds))
        if len(self._uncovered) > 2 * MOST_SPANS:
            del self._uncovered[:MOST_SPANS]

    def close(self) -> None:
        self.seconds = time.perf_counter() - self.began
        self._uncovered = []


current: Timeline | None = None


def timed(kind: str, name: str, function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
    if (timeline := current) is None:
        return function(*arguments, **keywords)
    start = time.perf_counter()
    try:
        return function(*arguments, **keywords)
    finally:
        timeline.note(kind, name, start)


def spanning(kind: str, name: str) -> Callable[[Function], Function]:
    """Each call of the decorated function is a span."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def spanned(*arguments: Any, **keywords: Any) -> Any:
            if current is None:
                return function(*arguments, **keywords)
            return timed(kind, name, function, *arguments, **keywords)

        return cast(Function, spanned)

    return decorate
