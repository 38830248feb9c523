"""The clocks that decide when a worker has stalled, and when SIGTERM has waited long enough."""

import itertools

import pytest

from dist_engine.base.patience import IdleClock, TerminationClock
from dist_engine.base.process_table import Usage
from dist_engine.base.progress import Phase, WorkerStatus


@pytest.mark.parametrize(
    ("a_second", "work_counts", "stalls"),
    [
        (Usage(1, 0), True, False),
        (Usage(0, 10**5), True, False),
        (Usage(0.01, 99), True, True),
        (Usage(1, 0), False, True),
    ],
)
def test_work_is_progress_only_where_it_counts(a_second, work_counts, stalls):
    clock = IdleClock(lambda: Usage(a_second.cpu_seconds * second, a_second.bytes_moved * second))
    for second in range(60):  # noqa: B007
        clock.tick(1, 7, work_counts)
    assert clock.seconds == 59 if stalls else clock.seconds < 3
    clock.tick(1, 8, work_counts)
    assert clock.seconds == 0


def seconds_until_ended(phase, step_seconds=1, advances=False, **status):
    """SIGTERM comes after five steps."""
    clock, marks = TerminationClock(), 0
    for second in itertools.count(-5 * step_seconds):
        clock.started = second > 0
        marks += second % step_seconds == 0 and (second <= 0 or advances)
        if clock.has_run_out(1, WorkerStatus(phase=phase, marks=marks, **status)) or second == 1000:
            return second
    return None


def test_sigterm_waits_for_a_slow_step_and_a_large_checkpoint_but_not_for_ever():
    assert seconds_until_ended(Phase.STEPPING) == 21
    assert seconds_until_ended(Phase.STEPPING, step_seconds=50) == 101
    assert seconds_until_ended(Phase.BETWEEN_STEPS, checkpoint_bytes=10**9) == 221
    assert seconds_until_ended(Phase.BETWEEN_STEPS, advances=True) == 1000
    assert seconds_until_ended(Phase.LOADING, advances=True) == 6
    assert seconds_until_ended(Phase.SCRIPT, advances=True) == 21
