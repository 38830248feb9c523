"""What the supervisor needs from a backend, and what the two have in common."""

import sys
from typing import Protocol

from dist_engine_launch.lookout import Heartbeat
from dist_engine_launch.requests import Request

START_SECONDS = 60.0  # The least time that workers get to start and import.


def tell(message: str) -> None:
    print(f"dist-engine: {message}", file=sys.stderr, flush=True)


class StartInterruptedError(Exception):
    """A signal came while a launcher was waiting to start a job."""


class Job(Protocol):
    """One set of live workers."""

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it is still running after so long. A death by signal N is 128 + N."""

    def heartbeats(self) -> list[Heartbeat]:
        """Those that have come since the last call."""

    def send_signal(self, number: int) -> None:
        """To every worker. SIGTSTP suspends them until SIGCONT."""

    def end(self) -> None:
        """Kill whatever is left of it."""


class Launcher(Protocol):
    """Starts one backend's jobs. It is made from the config's `distributed` section."""

    def start(self, request: Request, workers: int, min_workers: int) -> Job:
        """As many workers as can be had, up to `workers`. Raises InputError if that is below `min_workers`."""

    def close(self) -> None: ...
