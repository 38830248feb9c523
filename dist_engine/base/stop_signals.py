"""Turning signals into a request to stop at the next step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)

_reason: str | None = None


def request_stop(reason: str) -> None:
    global _reason
    _reason = reason


def stop_reason() -> str | None:
    return _reason


def on_signal(number: int, frame: FrameType | None) -> None:
    if number == signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C quits at once.
    request_stop(signal.Signals(number).name)


def catch_signals() -> dict[int, object]:
    """Returns the handlers that were there. Only the main thread may set any."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    return {number: signal.signal(number, on_signal) for number in SIGNALS if in_main_thread}


@contextmanager
def signals_caught() -> Iterator[None]:
    global _reason
    previous = catch_signals()
    try:
        yield
    finally:
        _reason = None
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)  # type: ignore[arg-type]
