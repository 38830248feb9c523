"""Standard output and error that cannot end a run. What they refuse, or do not take in time, is dropped."""

import io
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dist_engine.base import crashes, progress
from dist_engine.base.messages import log
from dist_engine.base.stop_signals import stop_reason

POLL_SECONDS = 0.1
LEAST_PATIENCE_SECONDS = 10.0
NAMES = {1: "stdout", 2: "stderr"}


def patience() -> float:
    """A worker waits longer than the supervisor that relays its output, which so decides alone what is dropped."""
    seconds = 1.0 if stop_reason() else max(progress.status().timeout / 3, LEAST_PATIENCE_SECONDS)
    return seconds * (3 if crashes.is_kept() else 1)


class LossyFile(io.FileIO):
    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._most = None if self.seekable() else select.PIPE_BUF  # What a pipe with any room takes without blocking.
        self._losing = False

    def write(self, data: Any) -> int:
        piece = memoryview(data).cast("B")[: self._most]
        try:
            self._wait_for_room()
            written = os.write(self.fileno(), piece)
        except BlockingIOError:  # Another program has made the descriptor non-blocking, and has taken the room.
            return 0
        except OSError as error:
            self._note_loss(error.strerror or str(error))
            return len(piece)
        self._losing = False
        return written

    def _wait_for_room(self) -> None:
        """A slow reader is waited for. One that has stopped holds the run up once."""
        poll = select.poll()
        poll.register(self, select.POLLOUT)
        waited = 0.0
        while not poll.poll(0 if self._losing else POLL_SECONDS * 1000):
            waited += POLL_SECONDS
            if self._losing or waited > patience():
                raise TimeoutError("nothing reads it")
            progress.advance()

    def _note_loss(self, cause: str) -> None:
        if self._losing:
            return
        self._losing = True
        message = f"output to {NAMES[self.fileno()]} is being lost ({cause}); the run goes on"
        log.warning("%s", message)
        with suppress(OSError):
            if self.fileno() == 1 and not os.path.sameopenfile(1, 2) and select.select([], [2], [], 0)[1]:
                os.write(2, f"warning: {message}\n".encode())


def lossy_stream(descriptor: int, encoding: str | None = None) -> io.TextIOWrapper:
    """It writes whole lines at once, so that those of several workers do not mix."""
    buffer = io.BufferedWriter(LossyFile(descriptor))
    return io.TextIOWrapper(buffer, encoding, errors="backslashreplace", line_buffering=True)


def protect_output() -> None:
    """For the rest of a process that is ours. A closed descriptor is filled, or the next file opened would be it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = lossy_stream(1, getattr(sys.stdout, "encoding", None))
    sys.stderr = lossy_stream(2, getattr(sys.stderr, "encoding", None))


@contextmanager
def output_protected() -> Iterator[None]:
    """For a while, in a user's process. Streams that the user or a notebook has put in place stay."""
    originals = {1: sys.__stdout__, 2: sys.__stderr__}
    replaced = {}
    for descriptor, name in NAMES.items():
        if (stream := getattr(sys, name)) is originals[descriptor] and stream is not None and not stream.closed:
            with suppress(OSError):
                stream.flush()
            replaced[name] = stream, lossy_stream(descriptor, stream.encoding)
            setattr(sys, name, replaced[name][1])
    try:
        yield
    finally:
        for name, (stream, lossy) in replaced.items():
            lossy.flush()
            if getattr(sys, name) is lossy:
                setattr(sys, name, stream)
