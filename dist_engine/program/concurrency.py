"""`go`: run a function on another thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from dist_engine.base import background
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.tracer import tracer
from dist_engine.program.recorder import Recorder
from dist_engine.program.scope import root_scope

Result = TypeVar("Result")


def go(function: Callable[..., Result], *inputs: Any) -> Future[Result]:
    """Call `function(*inputs)` on another thread, in a new child of the root scope, with no gradient.

    An input that is a future is replaced by its result first. `result()` re-raises an error. The process does not wait
    for a task at exit, so take the result of one that must finish.
    """
    if not callable(function):
        raise TypeError(f"go takes a function and its inputs, not {type(function).__name__}")
    task = partial(call_in_scope, function, inputs)
    if not isinstance(recorder := tracer.recorder, Recorder):
        return background.submit(task)
    future: Future[Result] = Future()
    with recorder.task():  # It runs here and now, and becomes a sub-block that will run on another thread.
        background.run_into(future, task)
    return future


def call_in_scope(function: Callable[..., Result], inputs: Sequence[Any]) -> Result:
    with root_scope().child(), no_grad():
        return function(*map(resolved, inputs))


def resolved(value: Any) -> Any:
    return value.result() if isinstance(value, Future) else value
