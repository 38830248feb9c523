"""Leaving nothing in /dev/shm, however a job under MPICH's launcher ends.

MPICH names its shared memory after the job, and removes it only in MPI_Finalize, which a killed job never reaches.
The names are of no use once every rank has started. So each rank starts a shell that removes them when its input
closes: when all ranks have joined, or when the rank dies before that.
"""

import contextlib
import os
import stat
import subprocess
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

NAME = "dist-engine-shm-cleaner"
SCRIPT = 'read -r _; rm -f /dev/shm/mpich_shm_"$1"_* /dev/shm/mpich_vci_"$1"_*'


def launcher_socket() -> int | None:
    """The one to MPICH's launcher. A rank's own subprocess inherits the variables, but not the socket."""
    with contextlib.suppress(KeyError, OSError):
        if "HYDI_CONTROL_FD" in os.environ and stat.S_ISSOCK(os.fstat(descriptor := int(os.environ["PMI_FD"])).st_mode):
            return descriptor
    return None


def job_number(descriptor: int) -> int:
    """As MPICH derives it: the 32-bit FNV-1a hash of the name of the job's key-value store."""
    os.write(descriptor, b"cmd=get_my_kvsname\n")  # The PMI-1 wire protocol.
    name = os.read(descriptor, 1024).rpartition(b"kvsname=")[2].strip()
    return reduce(lambda value, byte: (value ^ byte) * 16777619 % 2**32, name, 2166136261)


def is_shm_cleaner(pid: int) -> bool:
    return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[3:4] == [NAME.encode()]


@contextlib.contextmanager
def shm_cleaner() -> Iterator[None]:
    """To be held from before MPI starts until every rank has joined."""
    if (descriptor := launcher_socket()) is None:
        yield
        return
    # Within a host MPICH has no use for UCX, whose own files have random names for a moment.
    os.environ.setdefault("UCX_TLS", "^posix")
    command = ["/bin/sh", "-c", SCRIPT, NAME, f"{job_number(descriptor):x}"]
    # In a session of its own, as the launcher kills a rank's whole process group.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True):
        yield
