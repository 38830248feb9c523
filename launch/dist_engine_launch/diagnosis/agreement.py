"""Comparing two traced runs, step by step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dist_engine_launch.diagnosis.traced_run import Tensors, Trace
from dist_engine_ops.core.arrays import Array

# Of a step's size. Far above the rounding of a sum, as that can also tip a ReLU or a maximum the other way.
TOLERANCES = {"float32": 2e-3, "float64": 1e-8, "bfloat16": 3e-2}
NEAR_ZERO = 1e-2  # A tensor's gradient counts as no smaller than this share of the model's typical one.


class Difference(NamedTuple):
    step: int
    name: str
    others: int
    amount: str

    def __str__(self) -> str:
        return f"at step {self.step}, in {self.name} ({self.amount})" + f" and {self.others} more" * (self.others > 0)


def first_unequal(reference: Trace, other: Trace, steps: int) -> Difference | None:
    """Step 0 is the model as it was made."""
    for step in range(steps + 1):
        expected = reference.weights(step)
        got = other.weights(step)
        if names := [name for name in expected if name not in got or expected[name].tobytes() != got[name].tobytes()]:
            return Difference(step, names[0], len(names) - 1, distance(expected[names[0]], got.get(names[0])))
    return None


def distance(expected: Array, got: Array | None) -> str:
    if got is None or got.shape != expected.shape:
        return "it is missing or has another shape"
    return f"by up to {np.abs(expected.astype(np.float64) - got).max():.2g}"


def first_beyond_rounding(leader: Trace, follower: Trace, steps: int, tolerance: float) -> Difference | None:
    """The follower began each step from the leader's weights, so that rounding could not build up."""
    if difference := first_unequal(leader, follower, 0):
        return difference
    for step in range(1, steps + 1):
        if gaps := [(name, gap) for name, gap in gaps_at(step, leader, follower, tolerance) if not gap <= tolerance]:
            name, gap = gaps[0]
            return Difference(step, name, len(gaps) - 1, f"by {100 * gap:.2g}% of its change")
    return None


def gaps_at(step: int, leader: Trace, follower: Trace, tolerance: float) -> Iterator[tuple[str, float]]:
    """Adam divides a gradient by its own size, and so turns the rounding of one near zero into a full step.

    With Adam the gradients are therefore compared, and the weights only where the gradient is more than rounding.
    """
    before = leader.weights(step - 1)
    expected = leader.weights(step)
    got = follower.weights(step)
    gradients = leader.mean_gradients(step)
    their_gradients = follower.mean_gradients(step)
    changes = {name: expected[name].astype(np.float64) - before[name] for name in expected}
    least_gradient = NEAR_ZERO * typical(gradients)
    least_change = NEAR_ZERO * typical({name: changes[name] for name in leader.parameters()})
    for name, change in changes.items():
        error = np.abs(got[name].astype(np.float64) - expected[name])
        if expected[name].dtype.kind == "f":  # A small change to a large weight is itself rounded.
            error = np.maximum(error - 4 * np.spacing(np.abs(expected[name])), 0)
        gap = 0.0
        if name in gradients:
            gradient_error = np.abs(their_gradients.get(name, 0) - gradients[name])
            gap = relative(gradient_error, gradients[name], least_gradient)
            error *= (gradient_error <= tolerance / 4 * np.abs(gradients[name])) & (
                abs(gradients[name]) > least_gradient
            )
        yield name, max(gap, relative(error, change, least_change))


def typical(tensors: Tensors) -> float:
    """The root mean square of all their elements."""
    squares = sum(float(np.square(tensor, dtype=np.float64).sum()) for tensor in tensors.values())
    return float(np.sqrt(squares / max(sum(tensor.size for tensor in tensors.values()), 1)))


def relative(error: Array, size: Array, least: float) -> float:
    return typical({"": error}) / max(typical({"": size}), least, 1e-300)
