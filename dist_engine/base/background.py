"""Calls on other threads.

ThreadPoolExecutor will not do. It is bounded, so tasks that wait for each other can deadlock, and it joins its threads
at exit, so a blocked task would keep a failed worker alive.
"""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

Result = TypeVar("Result")
TaskQueue = queue.SimpleQueue[Callable[[], None]]

IDLE_SECONDS = 60

_idle: list[TaskQueue] = []  # The queues of threads that have no task.
os.register_at_fork(after_in_child=_idle.clear)


def submit(task: Callable[[], Result]) -> Future[Result]:
    """Start `task` at once, on an idle thread or a new one. The process does not wait for it at exit."""
    try:
        tasks = _idle.pop()
    except IndexError:
        tasks = TaskQueue()
        threading.Thread(target=serve, args=(tasks,), name="dist-engine go", daemon=True).start()
    future: Future[Result] = Future()
    tasks.put(partial(run_into, future, task))
    return future


def serve(tasks: TaskQueue) -> None:
    while True:
        try:
            tasks.get(timeout=IDLE_SECONDS)()
        except queue.Empty:
            try:
                return _idle.remove(tasks)
            except ValueError:
                continue  # `submit` has just claimed this thread.
        _idle.append(tasks)


def run_into(future: Future[Result], task: Callable[[], Result]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        result = task()
    except BaseException as error:
        future.set_exception(error)
        del future  # The error's traceback holds this frame, which would close a cycle.
    else:
        future.set_result(result)
