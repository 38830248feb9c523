"""`go`: run a function on another thread.

ThreadPoolExecutor will not do. It is bounded, so tasks that wait for each other can deadlock, and it joins its threads
at exit, so a blocked task would keep a failed worker alive.
"""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from dist_engine.imperative.modes import no_grad
from dist_engine.imperative.tracer import tracer
from dist_engine.program.recorder import Recorder
from dist_engine.program.scope import root_scope

Result = TypeVar("Result")

IDLE_SECONDS = 60

_idle: "list[queue.SimpleQueue[Callable[[], None]]]" = []  # The inboxes of threads that have no task.
os.register_at_fork(after_in_child=_idle.clear)


def go(function: Callable[..., Result], *inputs: Any) -> "Future[Result]":
    """Call `function(*inputs)` on another thread, in a new child of the root scope, with no gradient.

    An input that is a future is replaced by its result first. `result()` re-raises an error. The process does not wait
    for a task at exit, so take the result of one that must finish.
    """
    if not callable(function):
        raise TypeError(f"go takes a function and its inputs, not {type(function).__name__}")
    future: Future[Result] = Future()
    if isinstance(recorder := tracer.recorder, Recorder):
        with recorder.task():  # It runs here and now, and becomes a sub-block that will run on another thread.
            run_task(future, function, inputs)
        return future
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=serve, args=(inbox,), name="dist-engine go", daemon=True).start()
    inbox.put(partial(run_task, future, function, inputs))
    return future


def serve(inbox: "queue.SimpleQueue[Callable[[], None]]") -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS)()
        except queue.Empty:
            try:
                return _idle.remove(inbox)
            except ValueError:
                continue  # `go` has just claimed this thread.
        _idle.append(inbox)


def run_task(future: "Future[Any]", function: Callable[..., Any], inputs: Sequence[Any]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        with root_scope().child(), no_grad():
            result = function(*map(resolved, inputs))
    except BaseException as error:
        future.set_exception(error)
        del future  # The error's traceback holds this frame, which would close a cycle.
    else:
        future.set_result(result)


def resolved(value: Any) -> Any:
    return value.result() if isinstance(value, Future) else value
