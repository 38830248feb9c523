"""Making sure that no process outlives the one that started it. These calls are Linux's."""

import os
import signal
from collections.abc import Callable

from dist_engine.base.libc import become_subreaper
from dist_engine.base.process_table import children_by_parent

_inherited: set[int] = set()


def adopt_orphans() -> None:
    """Descendants whose parent dies become this process's children, where `end_children` finds them."""
    become_subreaper()
    _inherited.update(children())  # A shell's `exec` leaves us its own, such as the tee that takes our output.


def children() -> list[int]:
    return [pid for pid in children_by_parent()[os.getpid()] if pid not in _inherited]


def end_children(ends_by_itself: Callable[[int], bool] = lambda pid: False) -> None:
    """Kill this process's descendants, and wait until they are gone."""
    while remaining := children():
        for pid in remaining:
            os.kill(pid, signal.SIGCONT if ends_by_itself(pid) else signal.SIGKILL)
        for pid in remaining:
            os.waitpid(pid, 0)
