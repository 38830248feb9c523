"""A pytest plugin that holds each test to its tier. The Makefile chooses tiers by the markers of pyproject.toml.

A test with no tier's marker may start no process, and in CI only an `optional` test may be skipped.
"""

import multiprocessing.util
import os
import sys
import traceback

import pytest

TIERS = ("processes", "cluster", "gpu")
STARTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "multiprocessing.spawn"}
# Libraries look at the machine through ldconfig, uname and the like, with these or as they are imported.
LOOKING_AROUND = {"ctypes.util", "platform", "importlib._bootstrap"}
REFUSAL = "this test starts a process ({}), so it must stay out of `make quick`: mark it with @pytest.mark.processes"
DEADLINE = pytest.StashKey()

# A job costs three times as much on Ray. This is for a test on both backends whose subject is code that they share.
ray_in_cluster_tier = pytest.mark.parametrize(
    "backend", ["mpi", pytest.param("ray", marks=pytest.mark.cluster)], indirect=True
)


class Guard:
    def __init__(self):
        self.watching = False
        self.refusals = []

    def audit(self, event, arguments):
        if event not in STARTS or not self.watching:
            return
        if any(frame.f_globals.get("__name__") in LOOKING_AROUND for frame, _ in traceback.walk_stack(sys._getframe())):
            return
        self.refusals.append(REFUSAL.format(event))
        pytest.fail(self.refusals[-1])


GUARD = Guard()


def pytest_configure():
    sys.addaudithook(GUARD.audit)
    spawn = multiprocessing.util.spawnv_passfds

    def audited_spawn(*arguments):
        sys.audit("multiprocessing.spawn")  # Python has no event of its own for this way.
        return spawn(*arguments)

    multiprocessing.util.spawnv_passfds = audited_spawn


def is_quick(item):
    return not any(map(item.get_closest_marker, TIERS))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    GUARD.watching = is_quick(item)
    try:
        return (yield)
    finally:
        GUARD.watching = False


def fail(report, message):
    report.outcome = "failed"
    report.longrepr = message


def refuse_skip(report, why):
    _, _, reason = report.longrepr
    fail(report, f"{why}, and this one was: {reason.removeprefix('Skipped: ')}")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    if GUARD.refusals and not report.failed:  # The test, or a thread of it, has swallowed the refusal.
        fail(report, GUARD.refusals[0])
    GUARD.refusals.clear()
    if report.skipped and not hasattr(report, "wasxfail"):
        if item.get_closest_marker("gpu"):
            refuse_skip(report, "a GPU test that is asked for may not be skipped")
        elif os.environ.get("CI") and not item.get_closest_marker("optional"):
            refuse_skip(report, "in CI only a test marked `optional` may be skipped")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A module that skips itself takes its markers with it, so nothing could tell which tier lacks its tests."""
    report = yield
    if report.skipped and (os.environ.get("CI") or collector.config.option.markexpr == "gpu"):
        refuse_skip(report, "only single tests may be skipped here, never a whole module")
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_timeout_set_timer(item, settings):
    item.stash[DEADLINE] = settings


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    """pytest-timeout stops its clock when a test fails, which is when closing a cluster is likeliest to hang."""
    if DEADLINE in item.stash:
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        item.config.hook.pytest_timeout_set_timer(item=item, settings=item.stash[DEADLINE])
    return (yield)
