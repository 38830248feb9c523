"""Giving up on data that does not come, once the run has been told to stop.

Slurm sends SIGTERM to every process of a job. That kills a pool which reads the user's data, just as the run must save.
"""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from dist_engine.base.messages import log
from dist_engine.base.stop_signals import stop_reason

Result = TypeVar("Result")

ABANDON = signal.SIGRTMIN + 6
ABANDON_SECONDS = 8.0  # Without progress. It leaves time to save before SIGTERM's deadline.
SIGNAL_LAG_SECONDS = 0.5  # The pool may get its signal before this process does.

_loading = False


class LoadAbandoned(BaseException):
    """Not an Exception, which the user's code might catch and retry."""


def on_abandon(number: int, frame: FrameType | None) -> None:
    if _loading:
        raise LoadAbandoned


def abandon_load() -> None:
    """From another thread. Nothing happens unless the main thread is in `unless_stopping`."""
    if _loading:
        signal.pthread_kill(threading.main_thread().ident or 0, ABANDON)


def unless_stopping(load: Callable[[], Result]) -> Result | None:
    """None if `load` fails or is abandoned after a request to stop."""
    global _loading
    if threading.current_thread() is not threading.main_thread():
        return load()
    if signal.getsignal(ABANDON) is not on_abandon:
        signal.signal(ABANDON, on_abandon)
    try:
        try:
            _loading = True
            return load()
        finally:
            _loading = False
    except (Exception, LoadAbandoned) as error:
        if stop_reason() is None:
            time.sleep(SIGNAL_LAG_SECONDS)
        if stop_reason() is None:
            raise
        log.warning("the run is stopping, and does without its next batch: %r", error)
        return None
