"""The parent of an MPI rank or a lone worker. It says how the worker ended, and makes sure that the job then ends.

A launcher reports a crash as a bare number, or not at all, and takes any exit with status 0 for success.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import warnings
from types import FrameType

from dist_engine.base import crashes, progress
from dist_engine.base.errors import BAD_INPUT, FAILED, INTERRUPTED, LOST, STOPPED, StopOverdueError
from dist_engine.base.libc import die_with_parent
from dist_engine.base.patience import TICK_SECONDS, TerminationClock, Ticker
from dist_engine.base.progress import RUNNING, Phase
from dist_engine.base.stop_signals import catch_workers_signals, request_stop
from dist_engine.comm.job.aborting import abort_job
from dist_engine.comm.job.launchers import MPICH, SLURM, outside_launcher
from dist_engine.comm.job.shm_cleaner import is_shm_cleaner
from dist_engine_launch import processes
from dist_engine_launch.lookout import Lookout
from dist_engine_launch.records import RecordWriter

FORWARDED = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
HELD = (*FORWARDED, signal.SIGTSTP, signal.SIGCONT, signal.SIGCHLD)
# Whatever the worker has started ends with the keeper, which a launcher may kill at any time.
KILL_GROUP_AT_END_OF_INPUT = 'trap "" HUP INT TERM USR1 USR2; read -r _; kill -9 "-$0"'


def fork_worker(training: bool) -> None:
    """Returns in a new process, which is the worker. This one stays behind as its keeper, and exits when that does."""
    records = RecordWriter.if_supervised()
    progress.enter(Phase.JOINING)
    descriptor = crashes.new_status_file()
    processes.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, HELD)
    with warnings.catch_warnings(action="ignore"):  # Of forking with threads: only BLAS has any, and it is prepared.
        pid = os.fork()
    # In a group of its own, as launchers signal whole groups, and a request to save would kill the user's processes.
    with contextlib.suppress(OSError):
        os.setpgid(pid, 0)
    if pid:
        keeper = Keeper(pid, descriptor, training, records)
        signal.pthread_sigmask(signal.SIG_SETMASK, {*mask, signal.SIGCHLD})
        status = keeper.run()
        processes.end_children(is_shm_cleaner)  # One that has left the worker's group would keep mpirun waiting.
        os._exit(status)
    die_with_parent()
    crashes.be_kept(descriptor)
    catch_workers_signals(training)
    if training:
        mask.add(signal.SIGUSR1)  # The watchdog's thread takes it. Children inherit the mask, and so outlive Slurm's.
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Keeper:
    def __init__(self, pid: int, descriptor: int, training: bool, records: RecordWriter | None) -> None:
        launcher = outside_launcher()
        self._lookout = Lookout(launcher.rank if launcher else 0, socket.gethostname(), pid, descriptor)
        self._training = training
        self._records = records
        self._termination = TerminationClock()
        self._signals: list[int] = []
        self._suspended = False
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", KILL_GROUP_AT_END_OF_INPUT, str(pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        for number in FORWARDED:
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # Leave nohup its effect.
                signal.signal(number, self._forward)
        for number in (signal.SIGTSTP, signal.SIGCONT):
            signal.signal(number, self._suspend_or_continue)

    def _forward(self, number: int, frame: FrameType | None) -> None:
        self._signals.append(number)
        request_stop(signal.Signals(number).name)
        self._termination.started |= number in (signal.SIGTERM, signal.SIGHUP)
        if self._training and self._lookout.status.exit_status != RUNNING:
            return  # An exiting Python has no handlers left.
        if self._training:
            # Slurm signals the worker too, which must not take one Ctrl-C for two.
            number = {signal.SIGINT: signal.SIGUSR1, signal.SIGHUP: signal.SIGTERM}.get(signal.Signals(number), number)
        self._lookout.send_signal(number)

    def _suspend_or_continue(self, number: int, frame: FrameType | None) -> None:
        self._suspended = number == signal.SIGTSTP
        self._signal_group(signal.SIGSTOP if self._suspended else signal.SIGCONT)

    def _signal_group(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._lookout.pid, number)

    def run(self) -> int:
        """The exit status."""
        lookout = self._lookout
        ticker = Ticker()
        while (code := self._reap()) is None:
            if self._records is not None:
                self._records.send_if_due(lookout.heartbeat())
            signal.sigtimedwait([signal.SIGCHLD], TICK_SECONDS)
            elapsed = 0.0 if self._suspended else ticker.elapsed()
            if self._training and self._signals.count(signal.SIGINT) > 1:
                return self._end_job(None, INTERRUPTED)
            if self._termination.has_run_out(elapsed, lookout.status):
                return self._end_overdue_stop()
            if (cause := lookout.why_frozen(elapsed)) is not None:
                return self._end_frozen(cause)
        return self._after_exit(code)

    def _reap(self) -> int | None:
        """The worker's exit code, if it has ended. Its orphans are this process's children too."""
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self._lookout.pid:
                return os.waitstatus_to_exitcode(ended[1])
        return None

    def _end_overdue_stop(self) -> int:
        lookout = self._lookout
        status = STOPPED if self._training else 128 + signal.SIGTERM
        if lookout.status.exit_status != RUNNING:  # Only its exit hangs, as for a pool that the signal has broken.
            status = lookout.status.exit_status
        else:
            has_begun = lookout.status.phase not in (Phase.JOINING, Phase.LOADING)
            error = StopOverdueError.of(lookout.name, self._termination.waited, lookout.stacks() if has_begun else "")
            print(f"error: {error}", file=sys.stderr)
        self._signal_group(signal.SIGKILL)
        if self._training and outside_launcher() is SLURM:
            return status  # Every task has had the signal. An abort would replace the status that asks to requeue.
        return self._end_job(None, status)

    def _end_frozen(self, cause: str) -> int:
        status = self._lookout.status.exit_status
        if status == RUNNING:
            status = FAILED if self._records is None else LOST
        return self._end_job(cause, status)

    def _after_exit(self, code: int) -> int:
        lookout = self._lookout
        self._signal_group(signal.SIGKILL)
        if -code in self._signals and not self._training:  # As every rank does, and as was asked for.
            return 128 - code
        if code < 0:
            return self._end_job(lookout.death(-code), 128 - code)
        if lookout.status.exit_status == RUNNING and (self._training or code):
            cause = f"{lookout.name} exited with status {code} before it had finished"
            return self._end_job(cause, FAILED if self._training and code in (0, BAD_INPUT, STOPPED) else code)
        if code and lookout.status.phase == Phase.JOINING and outside_launcher() is MPICH:
            return self._end_job(None, code)  # Its launcher would kill the other ranks, and report that instead.
        if self._records is not None:
            self._records.send(lookout.heartbeat())
        return code

    def _end_job(self, cause: str | None, status: int) -> int:
        self._signal_group(signal.SIGKILL)
        if cause is not None:
            print(f"error: {cause}", file=sys.stderr)
        if self._records is not None:
            self._records.send(self._lookout.heartbeat(lost_with=status))
        abort_job(status)
        return status
