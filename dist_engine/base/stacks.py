"""Where this process's threads are, for reports of a run that does not advance."""

import sys
import sysconfig
import threading
import traceback
from itertools import takewhile
from pathlib import Path

from dist_engine.base import background

LAST_FRAMES = 4
WAITING = "communicator.py", "wait"
COLLECTIVES = "/dist_engine/comm/", "/dist_engine_ops/core/timeline.py"
LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "scripts")),
    "<frozen ",
)
OUR_PACKAGES = {"dist_engine", "dist_engine_ops", "dist_engine_launch"}


def files_on_stack(thread: int) -> set[str]:
    frame = sys._current_frames().get(thread)
    return {each.f_code.co_filename for each, _ in traceback.walk_stack(frame)} if frame else set()


def is_users(frame: traceback.FrameSummary) -> bool:
    return not frame.filename.startswith(LIBRARIES) and OUR_PACKAGES.isdisjoint(Path(frame.filename).parts)


def abridged(stack: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    """Users' frames and the last few. How a collective waits is of no interest."""
    stack = list(takewhile(lambda frame: (Path(frame.filename).name, frame.name) != WAITING, stack))
    while stack and any(part in stack[-1].filename for part in COLLECTIVES):
        stack.pop()
    return [*filter(is_users, stack[:-LAST_FRAMES]), *stack[-LAST_FRAMES:]]


def describe_threads(program_thread: int, whole: bool = False) -> str:
    """The program's thread, and others that it may be waiting for."""
    frames = sys._current_frames()
    parts = []
    for thread in sorted(threading.enumerate(), key=lambda thread: thread.ident != program_thread):
        if (frame := frames.get(thread.ident or 0)) is None:
            continue
        stack = traceback.extract_stack(frame)
        has_task = any((each.filename, each.name) == (background.__file__, "run_into") for each in stack)
        if thread.ident != program_thread:
            if not has_task and not any(map(is_users, stack)):
                continue
            parts.append(f"  and on the thread {thread.name!r}:\n")
        parts += traceback.format_list(stack if whole else abridged(stack))
    return "".join(parts).rstrip()
