"""How a supervisor notices that all its workers have frozen. If only some have, a collective's deadline tells.

Workers write the time into an anonymous file of the supervisor's, so that nothing is left on disk if it is killed.
"""

import os
import socket
import threading
import time
from typing import NamedTuple

HEARTBEAT_SECONDS = 0.5


class HeartbeatAddress(NamedTuple):
    host: str
    path: str


class HeartbeatFile:
    def __init__(self) -> None:
        self._descriptor = os.memfd_create("dist-engine heartbeat")
        self._latest = b""
        self.address = HeartbeatAddress(socket.gethostname(), f"/proc/{os.getpid()}/fd/{self._descriptor}")

    def had_heartbeat(self) -> bool:
        """Since the last call."""
        previous = self._latest
        self._latest = os.pread(self._descriptor, 8, 0)
        return self._latest != previous


def start_heartbeat(address: HeartbeatAddress) -> None:
    def write_times(descriptor: int) -> None:
        while True:
            os.pwrite(descriptor, time.monotonic_ns().to_bytes(8), 0)
            time.sleep(HEARTBEAT_SECONDS)

    if address.host == socket.gethostname():
        threading.Thread(target=write_times, args=(os.open(address.path, os.O_WRONLY),), daemon=True).start()
