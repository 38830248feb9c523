"""How a job can go wrong, and the exit statuses that tell a launcher which way it did."""

FAILED = 1
BAD_INPUT = 2
LOST = 69  # Between workers and their supervisor only: worth a restart.
STOPPED = 75


class InputError(ValueError):
    """A bad config, data set or launch. Its message is all that the user needs to see."""


class RunError(RuntimeError):
    """A failure whose message is all that the user needs to see."""


class WorkerLostError(RunError):
    """A worker did not reach a collective in time."""


class WorkerLeftError(RunError):
    """A worker exited while others still needed it."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def name_ranks(ranks: list[int]) -> str:
    """Such as "rank 2" or "ranks 0, 1 and 3"."""
    if len(ranks) == 1:
        return f"rank {ranks[0]}"
    listed, last = (ranks[:-1], str(ranks[-1])) if len(ranks) <= 8 else (ranks[:7], f"{len(ranks) - 7} more")
    return f"ranks {', '.join(map(str, listed))} and {last}"


def disagreement(calls: dict[int, str]) -> RuntimeError:
    sides = [
        f"{name_ranks([r for r in sorted(calls) if calls[r] == call])} called {call}"
        for call in dict.fromkeys(calls.values())
    ]
    return RuntimeError(f"{', but '.join(sides)}. Every rank must make the same collective calls in the same order.")
