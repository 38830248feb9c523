"""Watching a job, passing signals on to it, and restarting it when a worker dies or freezes."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from dist_engine.base.errors import BAD_INPUT, FAILED, INTERRUPTED, LOST, STOPPED, InputError, StopOverdueError
from dist_engine.base.patience import TerminationClock, Ticker
from dist_engine.base.progress import Phase, WorkerStatus
from dist_engine.base.stop_signals import SIGNALS, request_stop
from dist_engine_launch.backends.base import START_SECONDS, Job, Launcher, StartInterruptedError, tell
from dist_engine_launch.lookout import Heartbeat
from dist_engine_launch.requests import Request, ScriptRequest, TrainRequest

TICK_SECONDS = 0.1
GRACE_SECONDS = 10.0  # On top of the workers' and the keepers' deadlines, which can say more and so should come first.
SUSPENDING_SECONDS = 0.2  # For the signal to get on its way.
DELIBERATE = (0, FAILED, BAD_INPUT, STOPPED, INTERRUPTED)


@dataclass(frozen=True)
class Policy:
    workers: int
    min_workers: int
    max_restarts: int
    timeout: float


class Supervisor:
    def __init__(self, launcher: Launcher, request: Request, policy: Policy) -> None:
        self.launcher = launcher
        self.request = request
        self.policy = policy
        self.restarts = 0
        self._training = isinstance(request, TrainRequest)
        self._signals: list[int] = []
        self._passed_on = 0
        self._suspending = False
        self._saved_step = 0
        self._has_finished = False

    def run(self) -> int:
        """The job's exit status. LOST, or a signal's, means that it was given up."""
        with self._catching_signals():
            return self._run_with_restarts()

    def _run_with_restarts(self) -> int:
        most = self.policy.max_restarts
        in_a_row = 0  # Restarts since the last new checkpoint.
        while True:
            saved_before = self._saved_step
            if (status := self._attempt()) is None:
                self.restarts -= 1  # That one did not happen.
                return LOST
            if status in DELIBERATE:
                return status
            if self._signals:
                return (0 if self._has_finished else STOPPED) if self._training else status
            if self._saved_step > saved_before:
                in_a_row = 0
            if in_a_row == most:
                return status
            in_a_row += 1
            self.restarts += 1
            tell(f"{describe(status)}; restart {in_a_row} of {most}, from the last checkpoint")

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        # A hangup that nohup has told us to ignore stays ignored.
        optional = [each for each in (signal.SIGHUP, signal.SIGTSTP) if signal.getsignal(each) is not signal.SIG_IGN]
        handlers = {number: signal.signal(number, self._record_signal) for number in (*SIGNALS, *optional)}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                if not self._signals or number == signal.SIGTSTP:  # Otherwise one more must not cut our exit short.
                    signal.signal(number, handler)

    def _record_signal(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGTSTP:
            self._suspending = True
            return
        self._signals.append(number)
        request_stop(signal.Signals(number).name)  # So that output is no longer waited for.

    def _attempt(self) -> int | None:
        """None if a restart finds too few workers."""
        policy = self.policy
        try:
            job = self.launcher.start(self.request.restarted(self.restarts), policy.workers, policy.min_workers)
        except StartInterruptedError:
            return LOST
        except InputError as error:
            if not self.restarts:
                raise
            tell(f"cannot restart: {error}")
            return None
        try:
            return self._watch(job)
        finally:
            job.end()
            for heartbeat in job.heartbeats():
                self._note(heartbeat)

    def _note(self, heartbeat: Heartbeat) -> None:
        self._saved_step = max(self._saved_step, heartbeat.status.saved_step)
        self._has_finished |= heartbeat.rank == 0 and heartbeat.status.exit_status == 0

    def _watch(self, job: Job) -> int:
        ticker = Ticker()
        termination = TerminationClock()
        first_rank = WorkerStatus(phase=Phase.JOINING)
        is_heard = False
        silence = 0.0
        allowed = max(self.policy.timeout, START_SECONDS)
        while (status := job.wait(TICK_SECONDS)) is None:
            if self._signals.count(signal.SIGINT) > 1:
                return INTERRUPTED
            elapsed = ticker.elapsed()
            silence += elapsed
            for heartbeat in job.heartbeats():
                is_heard = True
                silence = 0.0
                allowed = heartbeat.status.timeout + GRACE_SECONDS
                self._note(heartbeat)
                if heartbeat.rank == 0:
                    first_rank = heartbeat.status
            if self._signals and not is_heard and not isinstance(self.request, ScriptRequest):
                tell("stopped before the workers had started")  # They could not catch a signal yet.
                return STOPPED
            self._pass_on_signals(job)
            if silence > allowed:
                tell(f"nothing has been heard from the workers for {silence:.0f} s")
                return LOST
            termination.started = signal.SIGTERM in self._signals or signal.SIGHUP in self._signals
            if termination.has_run_out(elapsed, first_rank):
                tell(str(StopOverdueError.of("the job", termination.waited)))
                return 128 + signal.SIGTERM
        return status

    def _pass_on_signals(self, job: Job) -> None:
        if self._suspending:
            self._suspend(job)
        for number in self._signals[self._passed_on :]:
            self._passed_on += 1
            if not self._training:
                job.send_signal(signal.SIGTERM if number == signal.SIGHUP else number)
                continue
            # SIGUSR1 is the one signal that every mpirun forwards without killing the ranks soon after.
            job.send_signal(signal.SIGUSR1)
            hint = " Press Ctrl-C again to quit at once." * (number == signal.SIGINT)
            tell(f"got {signal.Signals(number).name}; saving a checkpoint and stopping.{hint}")

    def _suspend(self, job: Job) -> None:
        """Ctrl-Z reaches this process alone."""
        self._suspending = False
        job.send_signal(signal.SIGTSTP)
        time.sleep(SUSPENDING_SECONDS)
        os.kill(os.getpid(), signal.SIGSTOP)
        job.send_signal(signal.SIGCONT)


def describe(status: int) -> str:
    return "a worker was lost" if status == LOST else f"a worker died (exit status {status})"
