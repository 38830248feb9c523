"""Watching a job, passing signals on to it, and restarting it when a worker dies or freezes."""

import signal
from dataclasses import dataclass
from types import FrameType

from dist_engine.base.errors import BAD_INPUT, FAILED, LOST, STOPPED, InputError
from dist_engine.base.stop_signals import SIGNALS
from dist_engine_launch.backends.base import START_SECONDS, Job, Launcher, StartInterruptedError, tell
from dist_engine_launch.requests import Request, TrainRequest

TICK_SECONDS = 0.1
GRACE_SECONDS = 5.0  # On top of the collectives' deadline, which can name the rank and so should come first.
INTERRUPTED = 128 + signal.SIGINT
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
        self._signals: list[int] = []
        self._passed_on = 0
        self._joined = False

    def run(self) -> int:
        """The job's exit status. LOST, or a signal's, means that it was given up."""
        for number in (*SIGNALS, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:  # Leave nohup its effect.
                signal.signal(number, self._record_signal)
        workers = self.policy.workers
        while True:
            if (status := self._attempt(workers)) is None:
                self.restarts -= 1  # That one did not happen.
                return LOST
            if status in DELIBERATE:
                return status
            if self._signals:
                return STOPPED if isinstance(self.request, TrainRequest) else status
            if self.restarts == self.policy.max_restarts:
                return status
            # A restart that does not even start suggests that a host is gone.
            if self.restarts > 0 and not self._joined:
                workers = max(workers - 1, self.policy.min_workers)
            self.restarts += 1
            tell(f"{describe(status)}; restart {self.restarts} of {self.policy.max_restarts}, from the last checkpoint")

    def _record_signal(self, number: int, frame: FrameType | None) -> None:
        self._signals.append(number)

    def _attempt(self, workers: int) -> int | None:
        """None if a restart finds too few workers."""
        try:
            job = self.launcher.start(self.request.restarted(self.restarts), workers, self.policy.min_workers)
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

    def _watch(self, job: Job) -> int:
        # Silence is counted in ticks and not by the clock, so that a job that was suspended as a whole can go on.
        silence = 0.0
        self._joined = False
        while (status := job.wait(TICK_SECONDS)) is None:
            if self._signals.count(signal.SIGINT) > 1:
                return INTERRUPTED
            self._pass_on_signals(job)
            silence += TICK_SECONDS
            if job.had_heartbeat():
                silence = 0.0
                self._joined = True
            if silence > max(self.policy.timeout + GRACE_SECONDS, 0 if self._joined else START_SECONDS):
                tell(f"no worker has {'shown life' if self._joined else 'joined the job'} for {silence:.0f} s")
                return LOST
        return status

    def _pass_on_signals(self, job: Job) -> None:
        for number in self._signals[self._passed_on :]:
            self._passed_on += 1
            if not isinstance(self.request, TrainRequest):
                job.send_signal(signal.SIGTERM if number == signal.SIGHUP else number)
                continue
            # SIGUSR1 is the one signal that every mpirun forwards without killing the ranks soon after.
            job.send_signal(signal.SIGUSR1)
            hint = " Press Ctrl-C again to quit at once." * (number == signal.SIGINT)
            tell(f"got {signal.Signals(number).name}; saving a checkpoint and stopping.{hint}")


def describe(status: int) -> str:
    return "a worker was lost" if status == LOST else f"a worker died (exit status {status})"
