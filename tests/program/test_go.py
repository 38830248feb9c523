import subprocess
import sys
import threading

import pytest

import dist_engine as de
from dist_engine.base import background
from dist_engine.program import Scope, current_scope, go, root_scope


def test_runs_on_another_thread_without_gradient():
    x = de.to_tensor([1.0, 2.0], stop_gradient=False)
    thread, doubled = go(lambda x: (threading.current_thread(), x * 2), x).result()
    assert thread is not threading.current_thread()
    assert doubled.tolist() == [2, 4] and doubled.stop_gradient


def test_scope_is_a_child_of_the_root_and_is_freed_even_after_an_error():
    seen = []

    def task():
        current_scope()["scratch"] = 1
        seen.extend([current_scope(), current_scope() in root_scope().children])
        raise KeyError("from the task")

    with root_scope().child(), pytest.raises(KeyError, match="from the task"):
        go(task).result()
    scope, was_listed = seen
    assert was_listed and scope.parent is root_scope()
    assert scope not in root_scope().children and scope.local_names() == []


def test_future_inputs_resolve_first_and_pass_their_errors_on():
    assert go(lambda a, b: a + b, go(lambda: 1), 2).result() == 3
    with pytest.raises(ZeroDivisionError):
        go(print, go(lambda: 1 / 0)).result()


def test_tasks_that_wait_for_each_other_all_finish():
    def countdown(depth):
        return go(countdown, depth - 1).result() + 1 if depth else 0

    assert go(countdown, 100).result(timeout=60) == 100


def test_threads_are_reused():
    assert len({go(threading.current_thread).result() for _ in range(300)}) < 30


def test_idle_threads_end(monkeypatch):
    monkeypatch.setattr(background, "IDLE_SECONDS", 0.001)
    thread = go(threading.current_thread).result()
    thread.join(60)
    assert not thread.is_alive() and go(lambda: 1).result(timeout=60) == 1


@pytest.mark.processes
def test_a_blocked_task_does_not_keep_a_failing_process_alive():
    script = "import threading; from dist_engine.program import go; go(threading.Event().wait); raise SystemExit(3)"
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 3


def test_scope_looks_names_up_in_its_ancestors():
    parent = Scope()
    parent["a"], parent["b"] = 1, 2
    with parent.child() as child:
        child["b"] = 3
        assert (child["a"], child["b"], parent["b"]) == (1, 3, 2)
        assert "a" in child and "c" not in child
