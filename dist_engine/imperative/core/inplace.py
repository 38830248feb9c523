"""Writes into a variable's memory, and what they mean for its aliases and for the graph."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.core.tracer import edges_of, tracer, tracer_mode
from dist_engine.imperative.core.variable import VarBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import GpuArray, address_of, to_host
from dist_engine_ops.tensor import indexing, shapes

EVERY_POSITION = ("array",)


def is_recorded(*values: Any) -> bool:
    """Whether an op on `values` would join the graph."""
    return tracer.grad_enabled and any(edges_of(values))


def overwrite(target: VarBase, name: str, compute: Callable[..., VarBase], *others: Any, changed: Any = ...) -> VarBase:
    """Put `compute(target, *others)` into the target's memory and into its place in the graph. Returns the target.

    An assignment names the slice that it has `changed`. Its gradient does not need the target, so that is not copied.
    """
    require_writable(target, name)
    root = target if target.base is None else target.base
    recorded = is_recorded(target, *others)
    if recorded and any(variable.is_leaf and not variable.stop_gradient for variable in (target, root)):
        raise RuntimeError(
            f"{name} at {user_line()} would overwrite a leaf that needs a gradient. Do it under no_grad(), or to a "
            "clone()."
        )

    def operand(value: Any) -> Any:
        # A gradient rule may keep its operands, so it gets copies of whatever is about to change.
        aliased = recorded and isinstance(value, VarBase) and value.version is target.version
        return value.clone() if aliased else value

    result = compute(operand(target) if changed is ... else target, *map(operand, others))
    if result.shape != target.shape or not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise ValueError(
            f"{name} at {user_line()}: a result of {result.dtype}{result.shape} does not fit into "
            f"{target.dtype}{target.shape}"
        )
    result = result.astype(target.dtype)
    if recorded and root is target:
        take_place_in_graph(target, result)
    elif recorded:
        flat = shapes.reshape(root, shape=(-1,))
        positions = positions_in_base(target, root)
        whole = indexing.set_item(flat, result, positions, pattern=EVERY_POSITION)
        take_place_in_graph(root, whole.reshape(root.shape))
    # A recorder knows the result by its array, so the whole is not given as a view.
    write(target, name, changed, result.array if changed is ... else result.array[changed])
    return target


def rebind(target: VarBase, name: str, compute: Callable[..., VarBase], *others: Any) -> VarBase:
    """Make the target stand for `compute(target, *others)`, of any shape and dtype."""
    is_trained = not target.stop_gradient and target.is_leaf
    if target.slot is not None or (is_trained and (tracer.grad_enabled or target.accumulator is not None)):
        raise RuntimeError(
            f"{name} at {user_line()} would change the shape or dtype of a leaf that needs a gradient. Make a new "
            "tensor instead."
        )
    # Even under no_grad(), its node must fit its shape.
    with tracer_mode("grad_enabled", tracer.grad_enabled or not target.is_leaf):
        result = compute(target, *others)
    if result.version is not target.version:
        if (result.shape, result.dtype) == (target.shape, target.dtype):
            return overwrite(target, name, lambda *_: result, result)
        leave_memory(target, result)
    target.array = result.array
    if not is_trained:
        take_place_in_graph(target, result)
    return target


def leave_memory(variable: VarBase, result: VarBase) -> None:
    """Before `variable` takes the result's memory, a stand-in becomes the base of its views."""
    former = VarBase(variable.array, variable.version)
    take_place_in_graph(former, variable)
    for alias in variable.version.live_aliases():
        if getattr(alias, "base", None) is variable:
            alias.base = former
    variable.version = result.version
    variable.base = None


def write(target: VarBase, name: str, index: Any, value: Any) -> None:
    """Change memory with no record in the graph, except that values saved from it become stale."""
    require_writable(target, name)
    if target.version.copied_from is not None and target.version.copied_from() is not None:
        warn_user(
            f"{name} changes only a copy: reshape, view and flatten copy a tensor that does not lie in C order, "
            "such as a transpose or a convolution's output. To write through one, first say `x = x.contiguous()`."
        )
    for listener in tracer.write_listeners:
        listener(target, index, value)
    target.array[index] = value if isinstance(target.array, GpuArray) else to_host(value)
    target.version.bump(f"{name} at {user_line()}")


def require_writable(target: VarBase, name: str) -> None:
    if not target.array.flags.writeable:
        raise ValueError(f"{name} at {user_line()}: the tensor is read-only. Change a clone().")


def take_place_in_graph(variable: VarBase, result: VarBase) -> None:
    if variable.node is not None:
        variable.node.retained.pop(variable.position, None)
    if result.node is None:
        variable.node = None
        variable.position = 0
        variable.stop_gradient = True
        return
    variable.attach(result.node, result.position)
    if variable.accumulator is not None:
        result.node.retained[result.position] = weakref.ref(variable.accumulator)


def follow_base(view: VarBase, base: VarBase) -> None:
    """Derive a view again from its base, whose history a recorded write has changed."""
    view.base_node = base.node
    with tracer_mode("grad_enabled", True), tracer_mode("recorder", None):
        flat = shapes.reshape(base, shape=(-1,))
        take_place_in_graph(view, indexing.get_item(flat, positions_in_base(view, base), pattern=EVERY_POSITION))


def positions_in_base(view: VarBase, base: VarBase) -> Array:
    """For each element of the view, its C-order position in the base. Addresses settle it for any chain of views."""
    base_addresses = addresses(base.array).reshape(-1)
    order = np.argsort(base_addresses)
    return np.asarray(order[np.searchsorted(base_addresses, addresses(view.array), sorter=order)])


def addresses(array: Array) -> Array:
    steps = (grid * stride for grid, stride in zip(np.indices(array.shape, sparse=True), array.strides, strict=True))
    return np.asarray(sum(steps, address_of(array)))
