"""The pipes between the supervisor and mpirun."""

import contextlib
import os
import select

from dist_engine.base.streams import lossy_stream
from dist_engine_launch.lookout import Heartbeat
from dist_engine_launch.records import RecordFilter

READ_BYTES = 2**16
POLL_SECONDS = 0.02


class Keyboard:
    """Passes on what is typed, while this command is in the foreground.

    mpirun is in a session of its own. Given the terminal, it would also take what is meant for the shell.
    """

    def __init__(self) -> None:
        self.reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._is_open = True

    def pass_on(self) -> None:
        with contextlib.suppress(OSError):  # The terminal may be lost, or not be this session's.
            if not self._is_open or os.tcgetpgrp(0) != os.getpgrp() or not select.select([0], [], [], 0)[0]:
                return
            if typed := os.read(0, READ_BYTES):
                os.write(self._writer, typed)
            else:
                self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            os.close(self._writer)


class Relay:
    """A pipe from the job. What is no record goes on to one of our streams, whose troubles so never reach mpirun."""

    def __init__(self, destination: int) -> None:
        self.reader, self.writer = os.pipe()
        self.is_open = True
        self._destination = lossy_stream(destination).detach()
        self._filter = RecordFilter()

    def fileno(self) -> int:
        return self.reader

    def pass_on(self) -> list[Heartbeat]:
        piece = os.read(self.reader, READ_BYTES)
        if piece and not piece.endswith(b"\n") and select.select([self], [], [], POLL_SECONDS)[0]:
            piece += os.read(self.reader, READ_BYTES)  # mpirun writes a label and its line one after the other.
        self.is_open = bool(piece)
        text, heartbeats = self._filter.split(piece)
        self._destination.write(text)
        self._destination.flush()
        return heartbeats
