"""The thread that ends a job in which no rank advances.

A collective's deadline notices when some ranks wait for others. This notices when none waits, as when all are blocked
in a user's code, or there is only one.
"""

import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from dist_engine.base import crashes, progress
from dist_engine.base.abandoning import ABANDON_SECONDS, abandon_load
from dist_engine.base.errors import RunError, StopOverdueError
from dist_engine.base.messages import warn
from dist_engine.base.patience import TICK_SECONDS, IdleClock, TerminationClock, Ticker, allowed_seconds
from dist_engine.base.process_table import Usage, bytes_received, usage_of_family
from dist_engine.base.progress import Phase
from dist_engine.base.stacks import describe_threads, files_on_stack
from dist_engine.base.stop_signals import stop_reason
from dist_engine.comm.job.failure import exit_with
from dist_engine.comm.monitor import LISTENER, Monitor

NAME = "dist-engine watchdog"
COMPILING = re.compile(r"/numba/|/llvmlite/|<frozen importlib")
DEBUGGING = re.compile(r"/[bp]db\.py$|pydevd")
INTERRUPT = signal.SIGRTMIN + 4
INTERRUPT_SECONDS = 5.0
DEFERRALS = 5  # Queries for which a stall is left to a waiting rank, which can name the collective.


class OwnUsage:
    """Of this process and its children, but for the threads that poll whether or not the program works."""

    def __init__(self) -> None:
        self._received: dict[str, int] = {}  # By socket, also those that have been closed since.

    def __call__(self) -> Usage:
        polling = [thread.native_id or 0 for thread in threading.enumerate() if thread.name in (NAME, LISTENER)]
        usage = usage_of_family(os.getpid(), polling)
        self._received |= bytes_received()
        return usage._replace(bytes_moved=usage.bytes_moved + sum(self._received.values()))


class Watchdog:
    """`end` is called on the watchdog's thread, with the reason."""

    running: "Watchdog | None" = None

    def __init__(self, monitor: Monitor, end: Callable[[RunError], None]) -> None:
        self._monitor = monitor
        self._end = end
        self._idle = IdleClock(OwnUsage())
        self._termination = None if crashes.is_kept() else TerminationClock()  # A keeper has its own.
        self._was_compiling = False
        self._until_query = 0.0  # This rank may idle for as long as another advances.
        self._deferrals = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name=NAME, daemon=True)
        Watchdog.running = self
        self._thread.start()

    def close(self) -> None:
        Watchdog.running = None
        self._closing.set()
        self._thread.join()

    def _watch(self) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])  # A keeper blocks it on the other threads.
        ticker = Ticker()
        while not self._closing.wait(TICK_SECONDS):
            progress.status().heartbeats += 1
            elapsed = ticker.elapsed()
            if stop_reason() and self._idle.seconds > ABANDON_SECONDS:
                abandon_load()
            if error := self._overdue_stop(elapsed) or self._stall(elapsed):
                self._end(error)
                self._idle.seconds = 0.0

    def _overdue_stop(self, elapsed: float) -> RunError | None:
        if (clock := self._termination) is None:
            return None
        clock.started = stop_reason() == "SIGTERM"
        if not clock.has_run_out(elapsed, progress.status()):
            return None
        self._termination = None
        stack = describe_threads(self._monitor.program_thread)
        return StopOverdueError.of(self._monitor.name(self._monitor.rank), clock.waited, stack)

    def _phase(self) -> Phase:
        """The one that the worker has declared, unless its stack tells more."""
        declared = Phase(progress.status().phase)
        if self._idle.seconds < progress.status().timeout / 2:  # Looking would keep a step's arrays alive a moment.
            return declared
        files = files_on_stack(self._monitor.program_thread)
        if any(map(DEBUGGING.search, files)):
            return Phase.UNWATCHED
        return Phase.BETWEEN_STEPS if declared == Phase.STEPPING and any(map(COMPILING.search, files)) else declared

    def _stall(self, elapsed: float) -> RunError | None:
        monitor = self._monitor
        status = progress.status()
        phase = self._phase()
        # A rank that waits in a collective polls, which is no work.
        self._idle.tick(elapsed, status.marks, work_counts=phase != Phase.STEPPING and not monitor.is_waiting)
        if phase == Phase.UNWATCHED or (phase == Phase.STEPPING and self._was_compiling):
            self._idle.seconds = 0.0
        self._was_compiling = phase != status.phase
        allowed = allowed_seconds(phase, status.timeout)
        monitor.seconds_left = 0.0 if status.phase == Phase.UNWATCHED else allowed - self._idle.seconds
        self._until_query -= elapsed
        if self._idle.seconds <= allowed:
            self._deferrals = 0
            self._until_query = 0.0
        elif self._until_query <= 0:
            return self._confirmed_stall(status.marks, allowed)
        return None

    def _confirmed_stall(self, marks: int, allowed: float) -> RunError | None:
        def goes_on() -> bool:
            progress.status().heartbeats += 1
            return self._closing.wait(TICK_SECONDS) or progress.status().marks != marks

        if (answers := self._monitor.query_others(goes_on)) is None:
            return None
        if (seconds_left := max(answer.seconds_left for answer in answers.values())) > 0:
            self._until_query = seconds_left
            self._deferrals = 0
            return None
        self._deferrals += 1
        if self._deferrals <= DEFERRALS and any(answer.calls for answer in answers.values()):
            return None
        return self._monitor.stall_error(answers, allowed)


os.register_at_fork(after_in_child=lambda: setattr(Watchdog, "running", None))


class StallInterrupt(BaseException):
    """Not an Exception, which the user's code might catch and retry."""


def watch_job(monitor: Monitor, end: Callable[[RunError], None]) -> None:
    """For the rest of a process that is a rank."""
    if Watchdog.running is None:
        progress.enter(Phase.SCRIPT)
        Watchdog(monitor, end)
    crashes.dump_stacks_on_crash()


@contextmanager
def watched(monitor: Monitor, phase: Phase) -> Iterator[None]:
    """The trainer's work. A process that is no rank of a job is its user's, so there a stall raises if it can."""
    errors: list[RunError] = []
    raised = threading.Event()

    def interrupt(error: RunError) -> None:
        errors.append(error)
        signal.pthread_kill(monitor.program_thread, INTERRUPT)
        if raised.wait(INTERRUPT_SECONDS):
            return
        # It is in a call that runs no signal handler.
        if hasattr(sys, "ps1"):  # A prompt or a notebook holds more than this run.
            warn(str(error))
        else:
            exit_with(monitor, error)

    def raise_error(number: int, frame: FrameType | None) -> None:
        raised.set()
        raise StallInterrupt

    with progress.during(phase):
        # Only the main thread can be interrupted.
        if Watchdog.running is not None or threading.current_thread() is not threading.main_thread():
            yield
            return
        monitor.program_thread = threading.get_ident()
        previous = signal.signal(INTERRUPT, raise_error)
        watchdog = Watchdog(monitor, interrupt)
        try:
            yield
        except StallInterrupt:
            raise errors[-1] from None
        finally:
            watchdog.close()
            signal.signal(INTERRUPT, previous)
