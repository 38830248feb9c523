"""Turning signals into a request to stop at the next step."""

import os
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from dist_engine.base import progress

SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)

_reason: str | None = None
_displaced: dict[int, Any] = {}  # The handlers that ours have taken the place of.
_forking = threading.local()


def request_stop(reason: str) -> None:
    global _reason
    if _reason != "SIGTERM":  # That one has a deadline, which a later reason must not lift.
        _reason = reason


def stop_reason() -> str | None:
    return _reason


def on_signal(number: int, frame: FrameType | None) -> None:
    if number == signal.SIGINT:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C quits at once.
    request_stop(signal.Signals(number).name)


def catch_signals(numbers: Iterable[int] = SIGNALS) -> dict[int, object]:
    """Returns the handlers that were there. Only the main thread may set any."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous: dict[int, object] = {number: signal.signal(number, on_signal) for number in numbers if in_main_thread}
    _displaced.update({number: handler for number, handler in previous.items() if handler is not on_signal})
    return previous


def catch_workers_signals(training: bool) -> None:
    """A script may not have reached `fit` when Slurm's one SIGUSR1 comes. Its other signals act as in plain Python."""
    catch_signals(SIGNALS if training else [signal.SIGUSR1])


def hold_signals() -> None:
    """Until a forked child has its own handlers. A pool may terminate its worker before that has run a line."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)


def release_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def restore_handlers_in_child() -> None:
    """It dies of SIGTERM as in plain Python. Slurm sends SIGUSR1 to all processes, and the run may need it to save."""
    for number, handler in _displaced.items():
        if signal.getsignal(number) is on_signal:
            signal.signal(number, signal.SIG_IGN if number == signal.SIGUSR1 else handler or signal.SIG_DFL)
    release_signals()


os.register_at_fork(before=hold_signals, after_in_parent=release_signals, after_in_child=restore_handlers_in_child)


@contextmanager
def signals_caught() -> Iterator[None]:
    global _reason
    previous = catch_signals()
    try:
        yield
    finally:
        if not progress.status().told_to_stop:  # A request to the whole job holds for a script's later runs too.
            _reason = None
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)  # type: ignore[arg-type]
