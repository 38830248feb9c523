"""POSIX semaphores in memory that processes share. They order memory on any processor, and let a waiter sleep."""

import ctypes
import os
import time

from dist_engine.base.libc import libc
from dist_engine.comm.transports.base import Wait, polling

SEMAPHORE_BYTES = 128  # Room for any platform's sem_t, on a cache line of its own.

_post = libc.sem_post
_take = libc.sem_trywait
_take_before = libc.sem_timedwait


class Semaphore:
    def __init__(self, address: int) -> None:
        self._address = ctypes.c_void_p(address)
        self._spin_until = 0.0

    def initialize(self) -> None:
        """By one process, before any uses it."""
        if libc.sem_init(self._address, 1, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def post(self) -> None:
        _post(self._address)

    def take(self, wait: Wait) -> None:
        if _take(self._address):
            self._spin_until = time.monotonic() + polling.spin_seconds
            wait(self._poll)

    def _poll(self, seconds: float) -> bool:
        while _take(self._address):
            if not seconds:
                return False
            if time.monotonic() > self._spin_until:
                deadline = (ctypes.c_long * 2)(*divmod(time.time_ns() + int(seconds * 1e9), 10**9))
                return not _take_before(self._address, deadline)
            os.sched_yield()
        return True
