"""Keeping a forked process from disturbing the open files and connections that it inherits.

Both processes would move one offset in a file, and either could take the other's reply from a socket or a pipe.
"""

import fcntl
import multiprocessing.queues
import multiprocessing.util
import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple


class Descriptor(NamedTuple):
    number: int
    status: os.stat_result
    offset: int | None  # None for a socket or a pipe.


def unshareable_descriptors() -> list[Descriptor]:
    """In the parent, as it may move an offset before the child has looked."""
    shared = {0, 1, 2, *queue_descriptors()}
    found = []
    for number in {int(path.name) for path in Path("/proc/self/fd").iterdir()} - shared:
        with suppress(OSError):  # It has been closed since.
            status = os.fstat(number)
            is_log = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
            if stat.S_ISREG(status.st_mode) and not is_log and not is_output(number):
                found.append(Descriptor(number, status, os.lseek(number, 0, os.SEEK_CUR)))
            elif (stat.S_ISSOCK(status.st_mode) or stat.S_ISFIFO(status.st_mode)) and not is_output(number):
                found.append(Descriptor(number, status, None))
    return found


def is_output(number: int) -> bool:
    with suppress(OSError):
        return os.path.sameopenfile(number, 1) or os.path.sameopenfile(number, 2)
    return False


def queue_descriptors() -> list[int]:
    """A `multiprocessing.Queue` is made to be shared. Python lists them only in private."""
    held: list[Any] = list(vars(multiprocessing.util)["_afterfork_registry"].values())
    queues = [vars(each) for each in held if isinstance(each, multiprocessing.queues.Queue)]
    return [queue[end].fileno() for queue in queues for end in ("_reader", "_writer") if not queue[end].closed]


def unshare(descriptors: list[Descriptor]) -> None:
    """In the child. A file is opened anew for reading. Writing to it, and any use of the others, fails with EBADF."""
    for descriptor in descriptors:
        with suppress(OSError):  # It was closed before the fork.
            if os.path.samestat(os.fstat(descriptor.number), descriptor.status):
                own = replacement(descriptor)
                os.dup2(own, descriptor.number, inheritable=os.get_inheritable(descriptor.number))
                os.close(own)


def replacement(descriptor: Descriptor) -> int:
    if descriptor.offset is not None:
        with suppress(OSError):
            appends = fcntl.fcntl(descriptor.number, fcntl.F_GETFL) & os.O_APPEND
            own = os.open(f"/proc/self/fd/{descriptor.number}", os.O_RDWR | os.O_APPEND if appends else os.O_RDONLY)
            os.lseek(own, descriptor.offset, os.SEEK_SET)
            return own
    return os.open(os.devnull, os.O_PATH)  # Were it closed, the next file to be opened would get its number.
