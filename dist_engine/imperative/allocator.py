"""Tuning of the C allocator for a loop that frees and allocates the same large arrays every step."""

import ctypes
import functools
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


@functools.cache
def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the kernel, and each step then pays page faults to get them back."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # The most that it accepts.
        mallopt(M_TRIM_THRESHOLD, 2**30)
