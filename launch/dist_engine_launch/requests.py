"""What a launcher asks of its workers, and how a worker carries it out on any backend."""

import os
import runpy
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

from dist_engine.base.errors import FAILED, STOPPED
from dist_engine.comm.job.world import world
from dist_engine.distributed.environment import init_parallel_env
from dist_engine.profiling import profile
from dist_engine.train.callbacks import Callback
from dist_engine.train.run import Attempt, run_attempt
from dist_engine.train.setup import Setup
from dist_engine.train.task.settings import Settings


def status_of(exit: SystemExit) -> int:
    if not isinstance(exit.code, int | None):
        print(exit.code, file=sys.stderr)
        return FAILED
    return exit.code or 0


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
        pid = os.getpid()
        try:
            setup = Setup(self.settings, world(), self.callbacks(), self.attempt.intent())
            summary = run_attempt(setup, self.attempt)
        except SystemExit as exit:
            if os.getpid() != pid:  # A child that the user has forked.
                return status_of(exit)
            raise RuntimeError("the run was ended before it had finished. To finish early, call run.stop().") from exit
        return STOPPED if summary["status"] == "stopped" else 0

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
