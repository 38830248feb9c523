"""Starting workers with mpirun, and passing on what they print."""

import contextlib
import errno
import os
import select
import signal
import socket
import subprocess
import time
from collections import Counter

from dist_engine.base.errors import InputError
from dist_engine.base.libc import die_with_parent
from dist_engine.base.process_table import family_of
from dist_engine.comm.job.shm_cleaner import is_shm_cleaner
from dist_engine.train.config.schema import DistributedSection
from dist_engine_launch import processes, records
from dist_engine_launch.backends.base import tell
from dist_engine_launch.backends.mpi.mpirun import mpirun, worker_environment
from dist_engine_launch.backends.mpi.relays import POLL_SECONDS, Keyboard, Relay
from dist_engine_launch.backends.mpi.survivors import survivors
from dist_engine_launch.lookout import Heartbeat
from dist_engine_launch.requests import Request, TrainRequest
from dist_engine_launch.worker import command_for


def prepare_process() -> None:
    die_with_parent()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A logout may send it to every process. The supervisor answers it.


class MpiJob:
    """`launcher` is empty for a lone worker."""

    def __init__(self, request: Request, launcher: list[str], timeout: float) -> None:
        self.hosts: dict[int, str] = {}  # By rank.
        self._local_keepers: set[int] = set()
        self._heartbeats: list[Heartbeat] = []
        self._lost_with: int | None = None
        errors = Relay(2)
        # If both lead to one place, one pipe keeps their order.
        output = errors if os.path.sameopenfile(1, 2) else Relay(1)
        self._relays = list(dict.fromkeys([output, errors]))
        command, variables = command_for(request, timeout)
        keeps_terminal = not launcher and os.isatty(1)  # For the user's debugger and progress bars.
        if keeps_terminal:
            variables[records.DESCRIPTOR] = str(errors.writer)
        self._keyboard = Keyboard() if launcher and os.isatty(0) else None
        # Input that no rank reads is fatal to MPICH's mpirun, and a training has no use for any.
        is_unread = launcher and isinstance(request, TrainRequest)
        try:
            # In a session of its own, so that Ctrl-C reaches the supervisor alone: mpirun would answer it by killing.
            self._process = subprocess.Popen(
                [*launcher, *command],
                env=worker_environment() | variables,
                stdin=self._keyboard.reader if self._keyboard else subprocess.DEVNULL if is_unread else None,
                stdout=None if keeps_terminal else output.writer,
                stderr=None if keeps_terminal else errors.writer,
                pass_fds=[errors.writer] * keeps_terminal,
                start_new_session=True,
                preexec_fn=prepare_process,
            )
        except OSError as error:
            cause = "the config or the arguments are too large" if error.errno == errno.E2BIG else error
            raise InputError(f"cannot start the workers: {cause}") from None
        finally:
            for relay in self._relays:
                os.close(relay.writer)
            if self._keyboard:
                os.close(self._keyboard.reader)

    def _relay(self, seconds: float) -> bool:
        """Whether anything came."""
        ready, _, _ = select.select([relay for relay in self._relays if relay.is_open], [], [], seconds)
        for heartbeat in (each for relay in ready for each in relay.pass_on()):
            self._heartbeats.append(heartbeat)
            self.hosts[heartbeat.rank] = heartbeat.host
            if heartbeat.host == socket.gethostname():
                self._local_keepers.add(heartbeat.sender)
            if self._lost_with is None:
                self._lost_with = heartbeat.lost_with
        return bool(ready)

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self._lost_with is None and self._process.poll() is None:
            if time.monotonic() > deadline:
                return None
            self._relay(POLL_SECONDS)
            if self._keyboard:
                self._keyboard.pass_on()
        self.end()
        # A keeper knows better than mpirun, which merges the ranks' statuses.
        status = self._process.returncode if self._lost_with is None else self._lost_with
        return 128 - status if status < 0 else status

    def heartbeats(self) -> list[Heartbeat]:
        heard = self._heartbeats
        self._heartbeats = []
        return heard

    def send_signal(self, number: int) -> None:
        if number not in (signal.SIGTSTP, signal.SIGCONT):
            self._process.send_signal(number)
            return
        for pid in self._local_keepers.intersection(family_of(os.getpid())):  # MPICH's mpirun passes on neither.
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        processes.end_children(is_shm_cleaner)
        while self._relay(0):
            pass
        if self._keyboard:
            self._keyboard.close()
        while self._relays:
            os.close(self._relays.pop().reader)


class MpiLauncher:
    def __init__(self, options: DistributedSection) -> None:
        self._timeout = options.timeout
        self._hosts: dict[int, str] | None = None  # Of each rank, once there has been a job.
        processes.adopt_orphans()

    def start(self, request: Request, workers: int, min_workers: int) -> MpiJob:
        command = mpirun() if workers > 1 else []
        if self._hosts is not None and min_workers < workers:
            command, workers = self._what_is_left(command, workers, min_workers)
        job = MpiJob(request, [*command, "-n", str(workers)] if command else [], self._timeout)
        self._hosts = self._hosts or job.hosts
        return job

    def _what_is_left(self, command: list[str], workers: int, min_workers: int) -> tuple[list[str], int]:
        slots = Counter(host for _, host in sorted((self._hosts or {}).items()))
        command, possible = survivors(command, workers, slots)
        processes.end_children()
        if possible < min_workers:
            raise InputError(f"mpirun can start {possible} of the {workers} workers, and {min_workers} are needed")
        if possible < workers:
            tell(f"mpirun can start {possible} of the {workers} workers; going on with those")
        return command, possible

    def close(self) -> None:
        pass


LAUNCHER = MpiLauncher
