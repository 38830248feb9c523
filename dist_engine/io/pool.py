"""Mapping a function over jobs on forked processes, in order and some ahead.

The processes inherit the function, so only jobs and results are pickled. These cross in files in memory, one for each
job under way, so that no process waits for the other to read. A byte on a socket says that a file is ready.
"""

import errno
import functools
import gc
import itertools
import multiprocessing
import multiprocessing.util
import os
import pickle
import select
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dist_engine.base import crashes, progress
from dist_engine.base.errors import RunError
from dist_engine.base.libc import anonymous_file, die_with_parent
from dist_engine.base.patience import Ticker
from dist_engine.base.process_table import family_of, is_deadlocked
from dist_engine.comm.communicator import FORKED, Communicator
from dist_engine.comm.job.world import joined_rank
from dist_engine.io.descriptors import Descriptor, unshare, unshareable_descriptors

POLL_SECONDS = 0.1
EXIT_SECONDS = 1.0  # For an idle process to flush its output.
# Libraries wrap these errors in types of their own, so they are known by their text.
FORK_ERRORS = {
    os.strerror(errno.EBADF): "it uses a connection, a pipe or a writable file of the main process",
    "sqlite3.OperationalError: disk I/O error": "it writes to a database of the main process",
    FORKED: "it communicates with other ranks",
    "cudaErrorInitializationError": "it uses the GPU",
    "CUDA_ERROR_NOT_INITIALIZED": "it uses the GPU",
}


class NotForkableError(RunError):
    """The job cannot be done in a forked process, though the parent may well do it. The message says why."""


class RemoteTraceback(Exception):
    """Where in a worker process an exception was raised."""


class PoolWork(NamedTuple):
    function: Callable[[Any], Any]
    ahead: int = 2  # How many jobs each process has at a time.
    start: Callable[[int], object] = lambda number: None  # Called in each with its number, before its first job.
    describe: Callable[[Any], str] = "doing the job {}".format  # For errors.
    timeout: float = 0  # The most seconds to wait for a result, or 0.
    inherited: Sequence[Any] = ()  # Objects that results may refer to without pickling them.


class Reply(NamedTuple):
    value: Any = None
    error: BaseException | None = None
    traceback: str = ""


def fork_failure(text: str) -> Reply | None:
    return next((Reply(error=NotForkableError(cause)) for sign, cause in FORK_ERRORS.items() if sign in text), None)


def note_fork_error(replies: list[Reply], unraisable: Any) -> None:
    if reply := fork_failure(str(unraisable.exc_value)):
        replies.append(reply)
    else:
        sys.__unraisablehook__(unraisable)


def failure(error: BaseException) -> Reply:
    text = "".join(traceback.format_exception(error))
    if reply := fork_failure(text):
        return reply
    with suppress(Exception):
        if str(pickle.loads(pickle.dumps(error))) == str(error):
            return Reply(error=error, traceback=text)
    return Reply(error=NotForkableError(f"it raised {error!r}, which cannot be pickled"))


class InheritingPickler(pickle.Pickler):
    numbers: dict[int, int]  # Of the inherited objects, by their ids.

    def persistent_id(self, value: Any) -> int | None:
        return self.numbers.get(id(value))


class InheritingUnpickler(pickle.Unpickler):
    inherited: Sequence[Any]

    def persistent_load(self, number: int) -> Any:
        return self.inherited[number]


class MemoryFile:
    """Holds one object. With protocol 5, an array is copied once on the way in, and once on the way out."""

    def __init__(self, inherited: Sequence[Any]) -> None:
        self.descriptor = anonymous_file("dist-engine job")
        self._inherited = inherited

    def write(self, value: Any) -> None:
        with os.fdopen(self.descriptor, "wb", closefd=False) as file:
            file.seek(0)
            pickler = InheritingPickler(file, protocol=5)
            pickler.numbers = {id(each): number for number, each in enumerate(self._inherited)}
            pickler.dump(value)

    def read(self) -> Any:
        with os.fdopen(self.descriptor, "rb", closefd=False) as file:
            file.seek(0)
            unpickler = InheritingUnpickler(file)
            unpickler.inherited = self._inherited
            return unpickler.load()


class PoolProcess:
    """One forked process. It does its jobs in the order in which it got them."""

    def __init__(self, work: PoolWork, number: int) -> None:
        descriptors = unshareable_descriptors()
        self._work, self._number = work, number
        self._files = [MemoryFile(work.inherited) for _ in range(work.ahead)]
        self._next_file = itertools.cycle(self._files)
        self._pending: deque[tuple[Any, MemoryFile]] = deque()
        self._status_file = crashes.new_status_file()
        self._status = progress.mapped(self._status_file)
        self._socket, theirs = socket.socketpair()
        # The kernel would kill the child when the thread that forked it ends.
        on_main_thread = threading.current_thread() is threading.main_thread()
        arguments = theirs, descriptors, on_main_thread
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, args=arguments, daemon=True)
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of forking with threads.
            self._process.start()
        self.pid = self._process.pid or 0

    def _serve(self, connection: socket.socket, descriptors: list[Descriptor], on_main_thread: bool) -> None:
        if on_main_thread:
            die_with_parent()
        leave_parents_affairs()
        unshare(descriptors)
        self._socket.close()
        progress.share(self._status_file)
        connection.settimeout(None)
        start = functools.cache(self._work.start)
        unraisable: list[Reply] = []  # h5py writes in a finalizer, from which no error gets out.
        sys.unraisablehook = functools.partial(note_fork_error, unraisable)
        with suppress(ConnectionError):
            while connection.recv(1):
                file = next(self._next_file)
                try:
                    start(self._number)
                    reply = Reply(self._work.function(file.read()))
                except BaseException as error:
                    reply = failure(error)
                write_reply(file, unraisable[0] if unraisable else reply)
                connection.send(b".", socket.MSG_NOSIGNAL)

    def submit(self, job: Any) -> None:
        file = next(self._next_file)
        try:
            file.write(job)
        except Exception as error:
            raise NotForkableError(f"its jobs cannot be pickled ({error})") from None
        self._pending.append((job, file))
        with suppress(ConnectionError):  # `result` says how it died.
            self._socket.send(b".", socket.MSG_NOSIGNAL)

    def result(self) -> Any:
        """Of its oldest job."""
        job, file = self._pending[0]
        self._wait(job)
        self._pending.popleft()
        try:
            reply: Reply = file.read()
        except Exception as error:
            raise NotForkableError(f"its results cannot be unpickled ({error})") from None
        if reply.error is not None:
            where = f"{self._name()}, while {self._work.describe(job)}"
            raise reply.error from RemoteTraceback(f"{where}:\n{reply.traceback}")
        return reply.value

    def _wait(self, job: Any) -> None:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        marks = self._status.marks
        ticker = Ticker()
        waited = 0.0
        was_deadlocked = False
        while not poll.poll(POLL_SECONDS * 1000):
            if self._process.exitcode is not None and not poll.poll(0):  # Its own children keep the socket open.
                raise self._death(job)
            if marks != (marks := self._status.marks):
                progress.advance()
            waited += ticker.elapsed()
            if 0 < self._work.timeout < waited:
                cause = f"had not finished {self._work.describe(job)} after the timeout of {self._work.timeout:g} s"
                raise RunError(f"{self._name()} {cause}")
            if (deadlocked := is_deadlocked(self.pid)) and was_deadlocked:
                raise NotForkableError("it waits for a pool, a thread or a lock of the main process")
            was_deadlocked = deadlocked
        with suppress(ConnectionError):
            if self._socket.recv(1):
                return progress.advance()
        raise self._death(job)

    def _name(self) -> str:
        return f"loader worker {self._number} (pid {self.pid}) of rank {joined_rank()}"

    def _death(self, job: Any) -> RunError:
        self._process.join(EXIT_SECONDS)
        code = self._process.exitcode
        if code == -signal.SIGTERM and "numba.np.ufunc.omppool" in sys.modules:  # That is how Numba refuses.
            return NotForkableError("Numba's OpenMP threads do not survive a fork")
        doing = self._work.describe(job)
        if code is None or code >= 0:
            return RunError(f"{self._name()} exited with status {code} while {doing}")
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        advice = ". That happens when a host or a job runs out of memory." * (code == -signal.SIGKILL)
        return RunError(f"{self._name()} was killed by {name} while {doing}{advice}")

    def stop(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._process.join(0 if self._pending else EXIT_SECONDS)
        if self._process.exitcode is None:
            for pid in family_of(self.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self._process.join(EXIT_SECONDS * 5)  # In a read of a lost file system, it may be unable to die.
        self._socket.close()
        for descriptor in (self._status_file, *(file.descriptor for file in self._files)):
            os.close(descriptor)
        del self._process, self._status  # They hold descriptors too.


def leave_parents_affairs() -> None:
    gc.freeze()  # The parent's garbage may have finalizers, which remove files or close connections.
    Communicator.is_forked = True
    multiprocessing.current_process().daemon = False  # Else it could start no pool of its own.
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # Ctrl-C and Slurm's signals reach all processes. The parent decides.
            signal.signal(number, lambda *_: None)


def write_reply(file: MemoryFile, reply: Reply) -> None:
    try:
        file.write(reply)
    except Exception as error:
        file.write(Reply(error=NotForkableError(f"its results cannot be pickled ({error})")))


def close_all(processes: list[PoolProcess]) -> None:
    for process in processes:
        process.stop()
    while processes:
        processes.pop().close()


class ProcessPool:
    """Up to `size` processes, which are forked as jobs come and take them in turn. They last until `close`."""

    def __init__(self, work: PoolWork, size: int) -> None:
        self._work, self._size = work, size
        self._processes: list[PoolProcess] = []
        # Also when the pool is dropped, and at exit before `multiprocessing` waits for its processes.
        multiprocessing.util.Finalize(self, close_all, [self._processes], exitpriority=0)

    def map(self, jobs: Iterable[Any]) -> Generator[Any]:
        """One map at a time. If it fails or is left early, the processes are ended."""
        busy: deque[PoolProcess] = deque()
        try:
            for number, job in enumerate(jobs):
                ready = [busy.popleft().result()] if len(busy) == self._size * self._work.ahead else []
                busy.append(self._process(number % self._size))
                busy[-1].submit(job)
                yield from ready
            while busy:
                yield busy.popleft().result()
        except BaseException:
            self.close()
            raise

    def _process(self, number: int) -> PoolProcess:
        if multiprocessing.current_process().daemon:
            raise NotForkableError("a daemonic process may start no others")
        if number == len(self._processes):
            self._processes.append(PoolProcess(self._work, number))
        return self._processes[number]

    def close(self) -> None:
        close_all(self._processes)
