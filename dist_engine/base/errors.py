"""How a job can go wrong, and the exit statuses that tell a launcher which way it did."""

FAILED = 1
BAD_INPUT = 2
LOST = 69  # Between workers and their supervisor only: worth a restart.
STOPPED = 75
INTERRUPTED = 130


class InputError(ValueError):
    """A bad config, data set or launch. Its message is all that the user needs to see."""


class RunError(RuntimeError):
    """A failure whose message is all that the user needs to see."""


class WorkerLostError(RunError):
    """A worker did not reach a collective in time."""


class StalledError(WorkerLostError):
    """No worker advances."""


class StopOverdueError(RunError):
    """SIGTERM came, and the job did not get to where it could save."""

    @classmethod
    def of(cls, who: str, seconds: float, stack: str = "") -> "StopOverdueError":
        message = f"{who} had not stopped {seconds:.0f} s after SIGTERM, and was ended. Earlier checkpoints are kept."
        return cls(f"{message} It was here:\n{stack}" if stack else message)


class WorkerLeftError(RunError):
    """A worker exited while others still needed it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
