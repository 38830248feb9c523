"""Whom a collective that has timed out blames, given what the ranks answer."""

import pytest

from dist_engine.base.errors import WorkerLostError
from dist_engine.base.progress import Phase
from dist_engine.comm.monitor import Activity, Monitor

CALL = "all_reduce #5"
IN_IT = Activity([CALL], {"": 5}, "a stack", Phase.SCRIPT, 0)
BEFORE_IT = IN_IT._replace(calls=[], begun={"": 4})
PAST_IT = IN_IT._replace(calls=["barrier #6"], begun={"": 6})


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({1: PAST_IT, 2: BEFORE_IT}, r"^rank 2 \(c\) did not reach all_reduce #5 .*; rank 0 is waiting in it"),
        ({1: IN_IT}, r"(?s)^rank 2 \(c\) did not reach .*ranks 0 and 1 are waiting.*does not answer"),
        ({1: IN_IT, 2: IN_IT}, "^every rank has reached all_reduce #5, but it did not finish"),
        ({1: IN_IT, 2: PAST_IT}, "^every rank has reached"),
    ],
)
def test_only_a_rank_that_has_not_come_so_far_is_blamed(others, message, monkeypatch):
    monitor = Monitor(0, 3, None)
    monitor.hosts = "abc"
    monitor.begun[""] = 5
    monkeypatch.setattr(monitor, "query_others", lambda done: {0: IN_IT, **others})
    with pytest.raises(WorkerLostError, match=message):
        monitor.wait(lambda seconds: False, "", CALL, deadline=0)
