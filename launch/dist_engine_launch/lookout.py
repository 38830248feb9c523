"""Watching a worker from another process, which still runs when the worker has crashed or is frozen."""

import contextlib
import os
import signal
import time
from functools import partial
from typing import NamedTuple

from dist_engine.base import crashes, progress
from dist_engine.base.patience import IdleClock, allowed_seconds
from dist_engine.base.process_table import family_of, process_info, usage_of_family
from dist_engine.base.progress import Phase, WorkerStatus

GRACE_SECONDS = 5.0  # The other ranks' deadlines can name more, and so should come first.
DUMP_SECONDS = 0.3
NOT_JOINED = (
    "could not join the job within {seconds:.0f} s. Either another rank has not started, or the hosts cannot reach "
    "each other. If they have interfaces that lead nowhere, such as docker0, name the right one in "
    "OMPI_MCA_btl_tcp_if_include or UCX_NET_DEVICES."
)


class Heartbeat(NamedTuple):
    """What a supervisor hears of a worker."""

    rank: int
    host: str
    sender: int  # The pid of its keeper or node agent.
    status: WorkerStatus
    lost_with: int | None = None  # The exit status of a worker that has died or frozen, and so ends its job.


class Lookout:
    """`descriptor` is of the worker's status file."""

    def __init__(self, rank: int, host: str, pid: int, descriptor: int) -> None:
        self.name = f"rank {rank} ({host})"
        self.status = progress.mapped(descriptor)
        self.pid = pid
        self._rank = rank
        self._host = host
        self._descriptor = descriptor
        self._started = info.start_time if (info := process_info(pid)) else None
        self._silence = IdleClock(partial(usage_of_family, pid))

    def heartbeat(self, lost_with: int | None = None) -> Heartbeat:
        return Heartbeat(self._rank, self._host, os.getpid(), WorkerStatus.from_buffer_copy(self.status), lost_with)

    def state(self) -> str | None:
        """As `ps` shows it. None if the worker has ended, even if another process has its pid by now."""
        info = process_info(self.pid)
        return info.state if info and info.start_time == self._started and info.state not in "ZX" else None

    def send_signal(self, number: int) -> None:
        self.status.told_to_stop |= number in (signal.SIGUSR1, signal.SIGTERM)
        if self.state() is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill_family(self) -> None:
        """The worker leads a process group, which finds its children even when it has died."""
        for pid in family_of(self.pid) if self.state() is not None else ():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        if (info := process_info(self.pid)) is None or info.start_time == self._started:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def why_frozen(self, elapsed: float) -> str | None:
        """To be called at every tick. A worker is frozen if not even its watchdog runs."""
        status = self.status
        phase = Phase(status.phase)
        self._silence.tick(elapsed, status.heartbeats + status.marks, phase not in (Phase.STEPPING, Phase.JOINING))
        seconds = self._silence.seconds
        if seconds > status.timeout + GRACE_SECONDS and self.state() == "T":
            return f"{self.name} has been stopped by a signal for {seconds:.0f} s"
        allowed = allowed_seconds(phase, status.timeout)
        if phase == Phase.JOINING and seconds > allowed:
            return f"{self.name} {NOT_JOINED.format(seconds=seconds)}\n{self.stacks()}"
        if seconds > allowed + GRACE_SECONDS:
            return f"{self.name} has not advanced for {seconds:.0f} s, and does not answer. It is at:\n{self.stacks()}"
        return None

    def stacks(self) -> str:
        self.send_signal(crashes.DUMP)
        time.sleep(DUMP_SECONDS)
        return self.last_stacks()

    def last_stacks(self) -> str:
        return crashes.dumped_stacks(self._descriptor)

    def death(self, number: int | None) -> str:
        """For a worker that died of that signal, or of an unknown cause."""
        stacks = self.last_stacks()
        if number is None:
            cause = "has crashed" if stacks else "has died: it was killed, as for lack of memory, or called os._exit"
        elif number == signal.SIGKILL:
            cause = "was killed by SIGKILL, as happens when its host or its job runs out of memory"
        else:
            name = signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
            cause = f"died of {name}"
        return f"{self.name} {cause}\n{stacks}".rstrip()
