"""Calls into the C library."""

import ctypes
import functools
import os
import platform
import signal
import socket

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36  # From linux/prctl.h.
MFD_CLOEXEC = 1  # From linux/memfd.h.
TCPI_BYTES_RECEIVED = 16  # Its place in linux/tcp.h's tcp_info, in words of 64 bits.

libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the kernel, and each step then pays page faults to get them back."""
    if platform.libc_ver()[0] == "glibc":
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # The most that it accepts.
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def die_with_parent() -> None:
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def become_subreaper() -> None:
    """Descendants whose parent dies become this process's children."""
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1)


def anonymous_file(name: str) -> int:
    """The descriptor of a file in memory that is in no folder. conda's Pythons have no `os.memfd_create`."""
    descriptor: int = libc.memfd_create(name.encode(), MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def tcp_bytes_received(descriptor: int) -> int:
    """0 for any other kind of socket. Python's own wrapper would change its owner's blocking mode."""
    info = (ctypes.c_uint64 * (TCPI_BYTES_RECEIVED + 1))()
    libc.getsockopt(
        descriptor, socket.IPPROTO_TCP, socket.TCP_INFO, info, ctypes.byref(ctypes.c_uint(ctypes.sizeof(info)))
    )
    return int(info[TCPI_BYTES_RECEIVED])
