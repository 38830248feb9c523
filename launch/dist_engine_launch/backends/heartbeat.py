"""How a supervisor notices that all its workers have frozen. If only some have, a collective's deadline tells.

The beats go into an anonymous file of the supervisor's, so that nothing is left on disk if it is killed.
"""

import os
import socket
import threading
import time
from typing import NamedTuple

BEAT_SECONDS = 0.5


class Address(NamedTuple):
    host: str
    path: str


class Pulse:
    def __init__(self) -> None:
        self._descriptor = os.memfd_create("dist-engine heartbeat")
        self._latest = b""
        self.address = Address(socket.gethostname(), f"/proc/{os.getpid()}/fd/{self._descriptor}")

    def has_beaten(self) -> bool:
        """Since the last call."""
        previous = self._latest
        self._latest = os.pread(self._descriptor, 8, 0)
        return self._latest != previous


def keep_beating(address: Address) -> None:
    def beat(descriptor: int) -> None:
        while True:
            os.pwrite(descriptor, time.monotonic_ns().to_bytes(8), 0)
            time.sleep(BEAT_SECONDS)

    if address.host == socket.gethostname():
        threading.Thread(target=beat, args=(os.open(address.path, os.O_WRONLY),), daemon=True).start()
