"""All first or second derivatives as one tensor, by a backward pass for each row. The result is in the graph."""

import math
from typing import Any

from dist_engine.imperative.core.backward import grad
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.tracer import tracer_mode
from dist_engine.imperative.functions.creation import zeros_like
from dist_engine.imperative.functions.shapes import stack
from dist_engine.imperative.varbase import VarBase


@tracer_mode("grad_enabled", True)
def jacobian(ys: Any, xs: Any, batch_axis: int | None = None) -> Any:
    """Of numbers or vectors or, with `batch_axis=0`, of batches of those whose samples are independent.

    A sequence of `ys` or of `xs` gives a tuple, and sequences of both a tuple of tuples.
    """
    if not isinstance(ys, VarBase):
        return tuple(jacobian(y, xs, batch_axis) for y in ys)
    if not isinstance(xs, VarBase):
        return tuple(jacobian(ys, x, batch_axis) for x in xs)
    first = int(batch_axis is not None)  # The axis of a sample's elements.
    if batch_axis or {ys.ndim, xs.ndim} - {first, first + 1} or ys.shape[:first] != xs.shape[:first]:
        raise ValueError(
            f"jacobian at {user_line()} takes numbers or vectors or, with batch_axis=0, equal batches of those; "
            f"not shapes {ys.shape} and {xs.shape} with batch_axis={batch_axis}"
        )
    if ys.is_complex() or xs.stop_gradient:
        raise ValueError(f"jacobian at {user_line()} needs real ys, and xs with stop_gradient=False")
    if ys.ndim > first:
        return stack([jacobian(y, xs, batch_axis) for y in ys.unbind(first)], first)
    (slope,) = grad(ys, xs, create_graph=True, allow_unused=True)
    return zeros_like(xs) if slope is None else slope


@tracer_mode("grad_enabled", True)
def hessian(ys: VarBase, xs: Any, batch_axis: int | None = None) -> Any:
    """Of one number, or of one for each sample."""
    batch = [] if batch_axis is None else ys.shape[:1]
    if ys.size != math.prod(batch):
        raise ValueError(f"hessian at {user_line()} needs one number, or one for each sample, not shape {ys.shape}")
    return jacobian(jacobian(ys.reshape(batch), xs, batch_axis), xs, batch_axis)
