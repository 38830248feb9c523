"""The Python stacks of a worker that crashes, or that is stuck with the interpreter's lock held.

A worker that another process keeps shares one file with it: the worker's status, and after that these stacks.
"""

import ctypes
import faulthandler
import os
import signal

from dist_engine.base import progress
from dist_engine.base.libc import anonymous_file

DUMP = signal.SIGRTMIN + 5
STATUS_BYTES = ctypes.sizeof(progress.WorkerStatus)

_file: int | None = None


def new_status_file() -> int:
    descriptor = anonymous_file("dist-engine status")
    os.write(descriptor, bytes(progress.status()))
    return descriptor


def be_kept(descriptor: int) -> None:
    global _file
    _file = descriptor
    progress.share(descriptor)
    faulthandler.register(DUMP, descriptor)
    dump_stacks_on_crash()


def is_kept() -> bool:
    return _file is not None


def dump_stacks_on_crash() -> None:
    """Again after joining, as MPI libraries put in handlers of their own."""
    if is_kept() or not faulthandler.is_enabled():
        faulthandler.disable()
        faulthandler.enable(_file or 2)


def dumped_stacks(descriptor: int) -> str:
    text = os.pread(descriptor, 2**16, STATUS_BYTES).decode(errors="replace")
    return text.partition("\nExtension modules:")[0].strip()


def leave_to_parent() -> None:
    global _file
    if _file is not None:
        _file = None
        faulthandler.enable(2)


os.register_at_fork(after_in_child=leave_to_parent)
