"""The user's switches on the tracer. Each is a context manager and a decorator, and holds for its own thread."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from dist_engine.imperative.core.tracer import tracer, tracer_mode


class Mode:
    def __init__(self, name: str, value: bool) -> None:
        self._name, self._value = name, value
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(getattr(tracer, self._name))
        setattr(tracer, self._name, self._value)

    def __exit__(self, *error: object) -> None:
        setattr(tracer, self._name, self._previous.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        in_mode = tracer_mode(self._name, self._value)
        if not inspect.isgeneratorfunction(function):
            return in_mode(function)

        @functools.wraps(function)
        def stepwise(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its consumer does.
            resume = in_mode(function(*args, **kwargs).send)
            sent = None
            while True:
                try:
                    item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return stepwise


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record no graph. Works as `with no_grad():`, `@no_grad()` and `@no_grad`."""
    mode = Mode("grad_enabled", False)
    return mode if function is None else mode(function)


def enable_grad() -> Any:
    return Mode("grad_enabled", True)


def set_grad_enabled(mode: bool) -> Any:
    """It takes effect at once. In a `with` statement, it is undone at the end."""
    undoing = contextlib.ExitStack()
    undoing.callback(setattr, tracer, "grad_enabled", tracer.grad_enabled)
    tracer.grad_enabled = bool(mode)
    return undoing


def is_grad_enabled() -> bool:
    return tracer.grad_enabled


def detect_anomaly() -> Any:
    """Raise at the first op, forward or backward, that makes a NaN from inputs that hold none."""
    return Mode("detect_anomaly", True)
