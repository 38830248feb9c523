"""What Linux's /proc says of processes."""

import contextlib
import os
import platform
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dist_engine.base.libc import tcp_bytes_received

CLOCK_TICKS = os.sysconf("SC_CLK_TCK")
FUTEX = {"x86_64": "202", "aarch64": "98", "ppc64le": "221"}.get(platform.machine())  # The system call's number.
FUTEX_PRIVATE = 128  # From linux/futex.h.


class ProcessInfo(NamedTuple):
    state: str  # T is stopped, and Z has ended.
    parent: int
    group: int
    terminal: int  # 0 if it has none.
    cpu_seconds: float
    reaped_cpu_seconds: float  # Of the children that it has waited for.
    start_time: int  # With the pid, it tells a process from any later one.


class Usage(NamedTuple):
    cpu_seconds: float
    bytes_moved: int


def process_info(pid: int | str) -> ProcessInfo | None:
    """None if it is gone. A thread is named as PID/task/ID."""
    try:
        state, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    field = dict(enumerate(map(int, rest), 4))  # Numbered as in proc(5).
    own = (field[14] + field[15]) / CLOCK_TICKS
    reaped = (field[16] + field[17]) / CLOCK_TICKS
    return ProcessInfo(state.decode(), field[4], field[5], field[7], own, reaped, field[22])


def children_by_parent() -> defaultdict[int, list[int]]:
    children = defaultdict(list)
    for path in Path("/proc").iterdir():
        if path.name.isdecimal() and (info := process_info(path.name)):
            children[info.parent].append(int(path.name))
    return children


def family_of(pid: int) -> list[int]:
    """It and its descendants."""
    children = children_by_parent()
    family = [pid]
    for member in family:
        family += children[member]
    return family


def is_deadlocked(pid: int) -> bool:
    """Whether all its threads wait without a timeout for locks that no other process can release."""
    try:
        calls = [(thread / "syscall").read_text().split() for thread in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return False
    return all(call[0] == FUTEX and int(call[2], 16) & FUTEX_PRIVATE and call[4] == "0x0" for call in calls)


def bytes_moved(pid: int | str) -> int:
    with contextlib.suppress(OSError):
        _, read, _, written, *_ = Path(f"/proc/{pid}/io").read_text().split()
        return int(read) + int(written)
    return 0


def bytes_received() -> dict[str, int]:
    """By each of this process's TCP sockets. `bytes_moved` does not count what `recv` takes."""
    found = {}
    for path in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if (name := path.readlink().name).startswith("socket:"):
                found[name] = tcp_bytes_received(int(path.name))
    return found


def usage_of_family(pid: int, left_out: Iterable[int] = ()) -> Usage:
    """Of a process and its descendants so far, without those threads of it."""
    family = family_of(pid)
    threads = [f"{pid}/task/{thread}" for thread in left_out]
    seconds = sum(info.cpu_seconds + info.reaped_cpu_seconds for info in map(process_info, family) if info)
    seconds -= sum(info.cpu_seconds for info in map(process_info, threads) if info)
    return Usage(seconds, sum(map(bytes_moved, family)) - sum(map(bytes_moved, threads)))
