"""The user's switches on the tracer. Each is a context manager and a decorator, and holds for its own thread."""

from collections.abc import Callable
from typing import Any

from dist_engine.imperative import tracer as tracing


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record no graph. Works as `with no_grad():`, `@no_grad()` and `@no_grad`."""
    mode = tracing.tracer_mode("grad_enabled", False)
    return mode if function is None else mode(function)


def enable_grad() -> Any:
    return tracing.tracer_mode("grad_enabled", True)


def is_grad_enabled() -> bool:
    return tracing.tracer.grad_enabled


def detect_anomaly() -> Any:
    """Raise at the first op, forward or backward, that makes a NaN from inputs that hold none."""
    return tracing.tracer_mode("detect_anomaly", True)
