"""Passes over the data before step 1. The workers share each, and what it finds is stored with the run."""

import hashlib
import itertools
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any, TypeVar

from dist_engine.base import progress
from dist_engine.base.errors import InputError
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job.launchers import terminal_width
from dist_engine.train.data.scratch import Scratch

Job = TypeVar("Job")
Result = TypeVar("Result")
Scans = dict[str, dict[str, Any]]  # JSON values and arrays, by a hash of what was scanned.

MOST_GROUPS = 512
BAR_SECONDS, LINE_SECONDS = 0.5, 10.0


@contextmanager
def progress_bar(label: str, total: int, is_shown: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how many are done. Off a terminal it prints lines, and a short pass shows nothing."""
    bar = None
    if is_shown and (width := terminal_width()):
        from rich import console, progress

        terminal = console.Console(force_terminal=True, width=width)
        bar = progress.Progress(console=terminal, auto_refresh=False, transient=True)
        task = bar.add_task(label, total=total)
    shown_at = time.monotonic()

    def show(done: int) -> None:
        nonlocal shown_at
        if not is_shown or time.monotonic() - shown_at < (BAR_SECONDS if bar else LINE_SECONDS):
            return
        shown_at = time.monotonic()
        if bar is None:
            print(f"{label}: {done / total:.0%}", file=sys.stderr, flush=True)
        else:
            bar.start()
            bar.update(task, completed=done, refresh=True)

    try:
        yield show
    finally:
        if bar is not None and bar.live.is_started:
            bar.stop()


def in_groups(count: int) -> list[range]:
    """The numbers below `count`, as few enough jobs that the collectives between them cost little."""
    size = -(-count // MOST_GROUPS) or 1
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


class Scanner:
    """Every rank makes every call. `stored` are the scans of the run that this launch may continue."""

    def __init__(self, group: Communicator | None = None, stored: Scans | None = None) -> None:
        self.group = group or Communicator.alone()
        self.scratch = Scratch(self.group.all_gather_object(uuid.uuid4().hex)[0])
        self.scans: Scans = {}  # Those that this launch uses.
        self.has_reused = False
        self._stored = stored or {}
        self._numbers = itertools.count()

    def map(self, work: Callable[[Job], Result], jobs: Sequence[Job], label: str) -> Iterator[Result]:
        """Each rank does some of the jobs, and gets all results in order, as well as any InputError."""
        group = self.group
        with progress_bar(label, len(jobs), group.rank == 0) as show:
            for start in range(0, len(jobs), group.size):
                show(start)
                own = jobs[start + group.rank : start + group.rank + 1]
                results = group.agreeing(lambda: list(map(work, own)))  # noqa: B023 (it is called at once)
                for share in group.all_gather_object(results):
                    yield from share

    def each(self, work: Callable[[Job], Result], jobs: Sequence[Job], label: str) -> list[Result]:
        """`map`, for many small jobs."""
        groups = self.map(lambda numbers: [work(jobs[at]) for at in numbers], in_groups(len(jobs)), label)
        return [result for results in groups for result in results]

    def count_of(self, files: Sequence[object]) -> int:
        """Each rank lists the files for itself, as its host may have them in another place."""
        if len(counts := set(self.group.all_gather_object(len(files)))) > 1:
            raise InputError(f"some workers find {min(counts):,} files and others {max(counts):,}")
        return len(files)

    def new_name(self) -> str:
        """For files in `scratch`. It is the same on every rank."""
        return f"made{next(self._numbers)}"

    def on_each_host(self, writers: Mapping[str, Callable[[IO[bytes]], object]], label: str) -> None:
        """Make these files in `scratch`. Each is written by the first of a host's workers that comes to it."""

        def make_all() -> None:
            with progress_bar(label, len(writers), self.group.rank == 0) as show:
                for done, (name, write) in enumerate(writers.items()):
                    show(done)
                    self.scratch.make(name, write, wait=False)
                    progress.advance()

        self.group.agreeing(make_all)

    def once(self, subject: object, scan: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The result of `scan`, which is not run if the stored run has it. `subject` is all that it depends on."""
        key = hashlib.sha256(self.group.all_gather_object(ascii(subject))[0].encode()).hexdigest()[:16]
        if key not in self.scans:
            self.has_reused |= key in self._stored
            self.scans[key] = self._stored[key] if key in self._stored else scan()
        return self.scans[key]
