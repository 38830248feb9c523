"""What a launcher asks of its workers, and how a worker carries it out on any backend."""

import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

from dist_engine.base import progress
from dist_engine.base.errors import FAILED, INTERRUPTED, STOPPED, InputError, WorkerLeftError, WorkerLostError
from dist_engine.base.files import write_atomically
from dist_engine.comm.job.world import world
from dist_engine.comm.monitor import ExitGather
from dist_engine.distributed import calls
from dist_engine.distributed.environment import init_parallel_env
from dist_engine.profiling import profile
from dist_engine.train.callbacks import Callback
from dist_engine.train.run import Attempt, Summary, run_attempt
from dist_engine.train.setup import Setup
from dist_engine.train.supervised import FitResult
from dist_engine.train.task.settings import Settings


def status_of(exit: SystemExit) -> int:
    if not isinstance(exit.code, int | None):
        print(exit.code, file=sys.stderr)
        return FAILED
    return exit.code or 0


def join_threads() -> None:
    """As Python does when a program exits. There is no public way, and joining by hand would wait on idle executors."""
    threading._shutdown()  # type: ignore[attr-defined]


def status_of_training(train: Callable[[], Summary]) -> int:
    pid = os.getpid()
    try:
        summary = train()
    except SystemExit as exit:
        if os.getpid() != pid:  # A child that the user has forked.
            return status_of(exit)
        raise RuntimeError("the run was ended before it had finished. To finish early, call run.stop().") from exit
    return STOPPED if summary["status"] == "stopped" else 0


class Request(Protocol):
    def execute(self) -> int:
        """Run on a worker that has joined its group, and return its exit status."""

    def restarted(self, restarts: int) -> Self: ...


@dataclass(frozen=True)
class TrainRequest:
    """The config travels checked, so a restart is not affected by edits to its file."""

    settings: Settings
    attempt: Attempt

    def callbacks(self) -> list[Callback]:
        """Beside those of the config."""
        return []

    def execute(self) -> int:
        def train() -> Summary:
            setup = Setup(self.settings, world(), self.callbacks(), self.attempt.intent())
            return run_attempt(setup, self.attempt)

        return status_of_training(train)

    def restarted(self, restarts: int) -> Self:
        return replace(self, attempt=replace(self.attempt, restarts=restarts))


@dataclass(frozen=True)
class ScriptRequest:
    script: Path
    arguments: list[str]
    timeout: float
    profile: Path | None = None

    def execute(self) -> int:
        init_parallel_env(timeout=self.timeout)
        if status := self._run_profiled():
            return status
        join_threads()  # They do the script's work, so it has not finished if one stalls.
        worker = progress.status()
        return STOPPED if worker.told_to_stop and worker.has_stopped_a_run else 0

    def _run_profiled(self) -> int:
        if self.profile is None:
            return self._run_script()
        profile.begin()
        if world().size > 1:
            profile.end_with_the_job(self.profile)
            return self._run_script()
        status = self._run_script()
        profile.end(self.profile)
        return status

    def _run_script(self) -> int:
        sys.argv = [str(self.script), *self.arguments]
        sys.path.insert(0, str(self.script.resolve().parent))
        try:
            runpy.run_path(str(self.script.absolute()), run_name="__main__")
        except SystemExit as exit:
            return status_of(exit)
        return 0

    def restarted(self, restarts: int) -> Self:
        return self


class CallFolder:
    """A worker's way to the caller of `spawn` or `fit`. Only rank 0 has to see the folder."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._call = calls.ReceivedCall()

    def make_call(self, *more: Any) -> Any:
        group = world()
        is_seen_by_all = all(group.all_gather_object(self._path.is_dir()))
        return self._call.make(self._read_call() if is_seen_by_all else group.on_first_rank(self._read_call), *more)

    def _read_call(self) -> bytes:
        if not self._path.is_dir():
            raise InputError(
                f"{world().monitor.name(0)} does not see the caller's folder {self._path}. Let rank 0 run on the "
                "caller's host, or set TMPDIR to a folder that they share."
            )
        return (self._path / calls.CALL).read_bytes()

    def send_result(self, result: Any) -> None:
        """From another host it goes to rank 0 at the exit. A collective would set the slowest rank a deadline."""
        group = world()
        content = self._call.dumps(result)
        if is_local := self._path.is_dir():
            write_atomically(self._path / calls.RESULT.format(rank=group.rank), content)
        group.monitor.exit_gather = ExitGather(lambda: None if is_local else content, self._write_results)

    def _write_results(self, contents: list[bytes | None]) -> None:
        for rank, content in enumerate(contents):
            if content is not None:
                write_atomically(self._path / calls.RESULT.format(rank=rank), content)

    def send_first_ranks_result(self, result: Any) -> None:
        if world().rank == 0:
            write_atomically(self._path / calls.RESULT.format(rank=0), self._call.dumps(result))

    @contextmanager
    def sending_exception(self) -> Iterator[None]:
        """From another host, the caller takes the traceback from the job's output."""
        try:
            yield
        except (WorkerLeftError, WorkerLostError):
            raise  # The cause is on another rank.
        except Exception as error:
            group = world()
            report = f"{group.monitor.name(group.rank)} failed:\n{''.join(traceback.format_exception(error)).rstrip()}"
            for name, value in ((calls.EXCEPTION, error), (calls.TRACEBACK, report)):
                with suppress(OSError, TypeError):
                    write_atomically(self._path / name.format(rank=group.rank), self._call.dumps(value))
            raise


@dataclass(frozen=True)
class FunctionRequest:
    """A call of `spawn`."""

    folder: Path
    timeout: float

    def execute(self) -> int:
        init_parallel_env(timeout=self.timeout)
        folder = CallFolder(self.folder)
        try:
            with folder.sending_exception():
                folder.send_result(self._result_of(folder))
        except KeyboardInterrupt:
            return INTERRUPTED
        return 0

    def _result_of(self, folder: CallFolder) -> Any:
        try:
            return folder.make_call()
        except SystemExit as exit:
            if exit.code:
                raise RuntimeError(f"the function called sys.exit({exit.code!r})") from exit
            return None

    def restarted(self, restarts: int) -> Self:
        return self


@dataclass(frozen=True)
class FitRequest(TrainRequest):
    """A call of `Trainer.fit`. The folder holds what the caller has in memory."""

    folder: Path

    def execute(self) -> int:
        folder = CallFolder(self.folder)

        def train() -> Summary:
            result: FitResult = folder.make_call(self.settings, self.attempt, self.folder)
            folder.send_first_ranks_result(result)
            return result.summary

        with folder.sending_exception():
            return status_of_training(train)
