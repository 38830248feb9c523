"""The launcher of `spawn` and of `Trainer.fit`, as their caller sees it.

It is a process of its own, as it takes over signals, adopts orphans and ends every child that it has.
"""

import codecs
import json
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dist_engine.base.errors import BAD_INPUT, InputError, RunError
from dist_engine.base.stop_signals import SIGNALS
from dist_engine.comm.job.launchers import SUPERVISED, TERMINAL_WIDTH, outside_launcher
from dist_engine.distributed.calls import EXCEPTION, TRACEBACK, SentCall
from dist_engine.distributed.environment import is_initialized
from dist_engine.distributed.ray_caller import within_ray

# A Ctrl-C that comes during the imports ends it without a traceback. A caller that is a Ray worker has that blocked.
PROGRAM = (
    "import signal; signal.signal(2, signal.SIG_DFL); signal.pthread_sigmask(signal.SIG_SETMASK, []); "
    "from dist_engine_launch.spawned import main; main()"
)
# Ray kills a trial together with its children, the launcher among them. The subshell is a grandchild.
REMOVE_UNLESS_TOLD = '(read -r _ || rm -rf "$0"); :'
REPORT = re.compile(r"(?<=\berror: ).*|\brank \d+ \(\S+\) .*", re.DOTALL)  # As workers and their watchers begin one.
READ_BYTES = KEPT_CHARACTERS = 2**16
LAST_CHARACTERS = 2000
POLL_SECONDS = 0.1


def is_worker() -> bool:
    """Whether this process belongs to a job already, and so must start none."""
    return SUPERVISED in os.environ or outside_launcher() is not None or is_initialized()


@contextmanager
def removed_if_killed(folder: Path) -> Iterator[None]:
    """The folder may hold a copy of the caller's data."""
    command = ["/bin/sh", "-c", REMOVE_UNLESS_TOLD, str(folder)]
    quiet = subprocess.DEVNULL
    cleaner = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        yield
    finally:
        cleaner.communicate(b"\n")


class LauncherProcess:
    """`folder` holds the call, and `options` are a `distributed` section."""

    def __init__(self, folder: Path, options: dict[str, Any]) -> None:
        self._folder = folder
        self._options, self._environment = within_ray(options)
        self._errors = ""  # The end of the job's error output.
        self.signals: list[int] = []  # Those that were passed on to a training.
        self.status = 0

    def run_function(self) -> None:
        with self._started() as process:
            try:
                self._pass_on_output(process)
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                self._pass_on_output(process)  # While the workers tidy up, or until a second Ctrl-C.
                raise

    def run_training(self, poll: Callable[[], object]) -> None:
        """`poll` is called often, and once more at the end. If it raises, the workers first save and stop."""
        if sys.stdout is not None and sys.stdout.isatty():
            self._environment[TERMINAL_WIDTH] = str(shutil.get_terminal_size().columns)
        with self._started() as process, self._passing_on_signals(process):
            try:
                self._pass_on_output(process, poll)
            except BaseException:
                process.send_signal(signal.SIGUSR1)
                self._pass_on_output(process)
                raise
        poll()

    @contextmanager
    def _started(self) -> Iterator[subprocess.Popen[bytes]]:
        command = [sys.executable, "-P", "-c", PROGRAM, str(self._folder), json.dumps(self._options)]
        pipe = subprocess.PIPE
        # In a session of its own, or it would get each Ctrl-C twice.
        with (
            removed_if_killed(self._folder),
            subprocess.Popen(
                command, env=self._environment, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
            ) as process,
        ):
            try:
                yield process
            finally:
                process.communicate()  # This closes its input, at which it ends whatever is left of the job.
        self.status = process.returncode

    @contextmanager
    def _passing_on_signals(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        def pass_on(number: int, _: object) -> None:
            self.signals.append(number)
            process.send_signal(number)

        in_main_thread = threading.current_thread() is threading.main_thread()  # No other may set a handler.
        previous = {number: signal.signal(number, pass_on) for number in SIGNALS if in_main_thread}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _pass_on_output(self, process: subprocess.Popen[bytes], poll: Callable[[], object] = lambda: None) -> None:
        """To `sys.stdout` and `sys.stderr`, which in a notebook lead to the cell."""
        with selectors.DefaultSelector() as selector:
            for name in ("stdout", "stderr"):
                decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
                selector.register(getattr(process, name), selectors.EVENT_READ, (name, decoder))
            while selector.get_map():
                for key, _ in selector.select(POLL_SECONDS):
                    if not (piece := os.read(key.fd, READ_BYTES)):
                        selector.unregister(key.fileobj)
                    name, decoder = key.data
                    self._show(name, decoder.decode(piece, final=not piece))
                poll()

    def _show(self, stream: str, text: str) -> None:
        if stream == "stderr":
            self._errors = (self._errors + text)[-KEPT_CHARACTERS:]
        with suppress(OSError, ValueError, AttributeError):  # A stream that is closed must not end the job.
            getattr(sys, stream).write(text)
            getattr(sys, stream).flush()

    def failure(self, call: SentCall, caller: str) -> Exception:
        """The lowest rank's exception, or else what the launcher has said."""
        for rank in range(self._options["workers"]):
            if call.has(TRACEBACK, rank):
                return exception_of(call, rank, caller)
        found = REPORT.search(self._errors)
        cause = found[0] if found else f"the job ended with status {self.status}\n{self._errors[-LAST_CHARACTERS:]}"
        return (InputError if self.status == BAD_INPUT else RunError)(f"{caller}: {cause.rstrip()}")


def exception_of(call: SentCall, rank: int, caller: str) -> Exception:
    report = call.load(TRACEBACK, rank)
    try:
        error: Exception = call.load(EXCEPTION, rank)
    except Exception:  # Not every exception can be sent and rebuilt.
        return RunError(f"{caller}: {report}")
    if not isinstance(error, InputError | RunError):  # Those explain themselves.
        error.add_note(report)
    return error
