"""Where a worker notes that it advances, and what it is doing. Its watchdog and the process that keeps it read this."""

import ctypes
import enum
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

DEFAULT_TIMEOUT = 600.0
RUNNING = -1  # In place of an exit status.


class Phase(enum.IntEnum):
    UNWATCHED = 0  # A user's own process, outside the trainer.
    JOINING = 1
    SCRIPT = 2  # A user's program as a rank. It may compute for any time between its collectives.
    LOADING = 3  # Nothing has been trained yet, so an end loses nothing.
    STEPPING = 4
    BETWEEN_STEPS = 5  # Saving, restoring, and users' code that runs once in a while.


class WorkerStatus(ctypes.Structure):
    _fields_ = (
        ("marks", ctypes.c_int64),  # Counts what has been done: micro-batches, samples, collectives, files.
        ("heartbeats", ctypes.c_int64),  # Counts the watchdog's rounds.
        ("phase", ctypes.c_int64),
        ("timeout", ctypes.c_double),
        ("checkpoint_bytes", ctypes.c_int64),
        ("saved_step", ctypes.c_int64),
        ("exit_status", ctypes.c_int64),  # Set once the worker has finished, or has reported its failure.
        ("told_to_stop", ctypes.c_bool),  # Set by its keeper or node agent, as that passes on SIGUSR1 or SIGTERM.
        ("has_stopped_a_run", ctypes.c_bool),  # Before its end.
    )


_status = WorkerStatus(timeout=DEFAULT_TIMEOUT, exit_status=RUNNING)
is_awaited = ContextVar("is_awaited", default=True)  # Whether the worker may be waiting for this thread.


def status() -> WorkerStatus:
    return _status


def mapped(descriptor: int) -> WorkerStatus:
    """The status at the start of a file."""
    return WorkerStatus.from_buffer(mmap.mmap(descriptor, ctypes.sizeof(WorkerStatus)))


def share(descriptor: int) -> None:
    """From now on the status is the one in this file, where another process can read it."""
    global _status
    _status = mapped(descriptor)


def keep_private() -> None:
    """What a forked child does is no sign that the worker advances."""
    global _status
    _status = WorkerStatus.from_buffer_copy(_status)


os.register_at_fork(after_in_child=keep_private)


def advance() -> None:
    _status.marks += 1


def enter(phase: Phase) -> None:
    _status.phase = phase
    advance()


def advance_if_awaited() -> None:
    """For code that also runs on a periodic thread, whose work must not hide a stall."""
    if is_awaited.get():
        advance()


@contextmanager
def during(phase: Phase) -> Iterator[None]:
    outer = _status.phase
    enter(phase)
    try:
        yield
    finally:
        enter(outer)
