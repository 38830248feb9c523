"""When the reducer uses its thread. The clock is the test's own, so nothing here is timed."""

import threading
from functools import partial

import pytest

from dist_engine.comm.monitor import Monitor
from dist_engine.distributed import overlap


class ThreadsClock(threading.local):
    now = 0.0

    def monotonic(self):
        return self.now


def passes_on_the_thread(monkeypatch, wanted, passes):
    """`passes` has the milliseconds of each one's first reduction, of 4 MB, and of the computing after it."""

    def reduce(milliseconds):
        clock.now += milliseconds / 1e3
        found.append(threading.current_thread() is not caller)

    monkeypatch.setattr(overlap, "time", clock := ThreadsClock())
    subject, caller, found = overlap.Overlap(wanted, Monitor(0, 1, None)), threading.current_thread(), []
    for reducing, computing in passes:
        subject.start(partial(reduce, reducing), 4 * 2**20)
        clock.now += computing / 1e3
        subject.finish_with(lambda: None)
        subject.reset()
    subject.close()
    return found


@pytest.mark.parametrize(
    ("wanted", "times", "expected"),
    [
        (None, (30, 30), True),
        (None, (30, 0.5), False),
        (None, (4, 30), False),
        (True, (0, 0), True),
        (False, (30, 30), False),
    ],
)
def test_the_thread_is_used_where_it_hides_more_than_it_costs(monkeypatch, wanted, times, expected):
    found = passes_on_the_thread(monkeypatch, wanted, [(9000, 9000), *[times] * 7])
    assert found[-3:] == [expected] * 3


def test_it_is_timed_again_as_the_link_may_change(monkeypatch):
    found = passes_on_the_thread(monkeypatch, None, [(4, 30)] * 100 + [(30, 30)] * overlap.PERIOD)
    assert not any(found[: overlap.PERIOD]) and all(found[overlap.PERIOD + overlap.TIMED_PASSES :])
