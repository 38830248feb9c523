"""Who may write to a folder in a store, which has no locks.

Each writer has one object in `.writers`, and never writes another's. Their names begin with a count, and the last holds
the lease. A live writer keeps changing its object, which others can see without comparing clocks.
"""

import json
import os
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from dist_engine.base import urls
from dist_engine.base.errors import InputError, RunError
from dist_engine.base.reading import if_present, names_in
from dist_engine.base.urls import Url, persistently

Result = TypeVar("Result")

WRITERS = ".writers"
NAME = re.compile(r"(\d{8})-(\w+)-(\d+)")
RENEW_SECONDS = 1.0
EXPIRY_SECONDS = 4.0
RELEASED = b"released"


class SupersededError(RunError):
    """Another job has the lease."""


class Writer(NamedTuple):
    launch: str
    restarts: int = 0

    def succeeds(self, name: str) -> bool:
        """Whether that object is of this attempt, or of an earlier one that its supervisor has ended."""
        match = NAME.fullmatch(name)
        return match is not None and match[2] == self.launch and int(match[3]) <= self.restarts


class Lease:
    """Every change to the folder goes through it. Once one process of a job has taken it, all may make changes."""

    def __init__(self, folder: Url, writer: Writer) -> None:
        self._folder, self._writer = folder, writer
        self._writers = folder / WRITERS
        self._own: Url | None = None
        self._renewals = 0
        self._failing_since: float | None = None
        self._listing = threading.Lock()  # Else one thread's listing could be served to another from fsspec's cache.
        self.lost: SupersededError | None = None
        self.is_silent = False  # The store has not answered the latest request.

    def _names(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, names_in(self._writers)))

    def take(self) -> None:
        """Refuses if another job is alive."""
        names = self._names()
        if names and not self._writer.succeeds(names[-1]):
            self._await_expiry(self._writers / names[-1])
        self._succeed(names)

    def seize(self) -> None:
        """Whoever had it stops at their next change."""
        if self._own is None:
            self._succeed(self._names())

    def _await_expiry(self, holder: Url) -> None:
        first = latest = if_present(holder.read_bytes, holder)
        deadline = time.monotonic() + EXPIRY_SECONDS
        while latest != RELEASED and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 4)
            if (latest := if_present(holder.read_bytes, holder)) not in (first, RELEASED):
                raise InputError(f"another job is using {self._folder}{described(latest)}")

    def _succeed(self, earlier: list[str]) -> None:
        count = int(earlier[-1][:8]) + 1 if earlier else 1
        own = self._writers / f"{count:08d}-{self._writer.launch}-{self._writer.restarts}"
        self._retry(partial(own.write_bytes, self._sign_of_life()))
        if set(self._names()) - {*earlier, own.name}:  # Of two that start together, at least one sees the other.
            self._retry(own.unlink)
            raise InputError(f"another job is using {self._folder}; it has just started")
        self._own = own
        for name in earlier:
            with suppress(OSError):
                (self._writers / name).unlink()

    def _sign_of_life(self) -> bytes:
        self._renewals += 1
        return json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "renewals": self._renewals}).encode()

    def renew(self) -> None:
        """It comes before the check, which may be slow, and can harm nobody."""
        if self._own is not None and self.lost is None:
            self._own.write_bytes(self._sign_of_life())
            self.is_silent = False
            self._require()

    def release(self) -> None:
        """The object stays, so that a writer that wakes up later still finds itself superseded."""
        if self._own is not None and self.lost is None and not self.is_silent:
            with suppress(OSError):
                self._own.write_bytes(RELEASED)

    def _require(self) -> None:
        if self.lost is None:
            with self._listing:
                holder = max(filter(NAME.fullmatch, self._writers.entries()), default="")
            if not self._writer.succeeds(holder):
                self.lost = SupersededError(
                    f"another job has taken over {self._folder}, or it has been deleted. This job writes no more there."
                )
        if self.lost is not None:
            raise self.lost

    def _retry(self, action: Callable[[], Result]) -> Result:
        """Once an outage has outlasted the retries, each change is tried once, so that training is not held up."""
        since = self._failing_since or time.monotonic()
        try:
            result = persistently(action, since + urls.WRITE_RETRY_SECONDS)
        except OSError as error:
            self._failing_since = since
            self.is_silent = isinstance(error, TimeoutError)
            raise
        self._failing_since = None
        self.is_silent = False
        return result

    def _change(self, action: Callable[[], None]) -> None:
        def attempt() -> None:
            self._require()
            action()

        self._retry(attempt)

    def write(self, file: Url, content: bytes) -> None:
        self._change(partial(file.write_bytes, content))

    def delete(self, file: Url) -> None:
        self._change(file.unlink)

    def entries(self, folder: Url) -> dict[str, bool]:
        """Retried as a change is."""
        return self._retry(folder.entries)

    def delete_folder(self, folder: Url, first: str = "") -> None:
        entries = self.entries(folder)
        for name in sorted(entries, key=lambda name: name != first):
            self.delete_folder(folder / name) if entries[name] else self.delete(folder / name)
        folder.rmdir()


def described(holder: bytes | None) -> str:
    try:
        return ": process {pid} on {host}".format_map(json.loads(holder or b""))
    except (ValueError, KeyError, TypeError):
        return ""
