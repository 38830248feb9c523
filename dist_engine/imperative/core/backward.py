"""The two ways into the backward engine: `backward` stores gradients, `grad` returns them."""

import itertools
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from dist_engine.imperative.core import engine
from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.core.graph import Edge
from dist_engine.imperative.core.tracer import edges_of, tracer_mode
from dist_engine.imperative.core.transfer import transferred
from dist_engine.imperative.core.variable import VarBase
from dist_engine_ops.core.gpu import copy_of, placed_like
from dist_engine_ops.core.selected_rows import SelectedRows


class BackwardObserver(Protocol):
    """Is told of each outermost `backward`, whether or not any hook fires in it."""

    def begin(self, backward_pass: engine.BackwardPass) -> bool:
        """Whether the pass concerns this observer."""

    def finish(self) -> None: ...

    def abandon(self) -> None:
        """The pass has raised."""


class Nesting(threading.local):
    depth = 0


_nesting = Nesting()
_observers: "weakref.WeakValueDictionary[int, BackwardObserver]" = weakref.WeakValueDictionary()
_observer_numbers = itertools.count()


def observe_backward(observer: BackwardObserver) -> None:
    """Observers are held weakly and called in the order of registration."""
    _observers[next(_observer_numbers)] = observer


def seed_for(output: VarBase, given: VarBase | None) -> VarBase:
    if given is None:
        return VarBase(
            np.ones_like(output.array) if output.ndim else placed_like(np.array(1, output.dtype), output.array)
        )
    if not isinstance(given, VarBase) or given.shape != output.shape:
        raise ValueError(f"the starting gradient must be a tensor of the output's shape {output.shape}, not {given!r}")
    return transferred(given, output.place)


def starts_of(outputs: Any, gradients: Any) -> list[tuple[Edge, VarBase]]:
    """The edge and the starting gradient of each output that is in a graph."""
    outputs = tensors_of(outputs, "outputs")
    gradients = as_list(gradients) or [None] * len(outputs)
    if len(gradients) != len(outputs):
        raise ValueError(f"{len(outputs)} output(s) at {user_line()} came with {len(gradients)} starting gradient(s)")
    pairs = zip(outputs, gradients, strict=True)
    return [(edge, seed_for(output, given)) for output, given in pairs if (edge := output.edge())]


def tensors_of(values: Any, role: str) -> list[VarBase]:
    tensors = as_list(values)
    if not tensors or not all(isinstance(tensor, VarBase) for tensor in tensors):
        raise TypeError(f"the {role} at {user_line()} must be a tensor or a list of one or more tensors")
    return tensors


def run(backward_pass: engine.BackwardPass, seeds: Sequence[Any]) -> None:
    _nesting.depth += 1
    try:
        backward_pass.run(seeds)
    finally:
        _nesting.depth -= 1


def backward(
    tensors: Sequence[VarBase],
    grad_tensors: Sequence[VarBase | None] | None = None,
    retain_graph: bool = False,
) -> None:
    """Add the gradients of `tensors` to the leaves that they were computed from."""
    store_gradients(starts_of(tensors, grad_tensors), retain_graph)


def backward_from(tensor: VarBase, given: VarBase | None, retain_graph: bool) -> None:
    store_gradients([(edge, seed_for(tensor, given))] if (edge := tensor.edge()) else [], retain_graph)


def store_gradients(starts: Sequence[tuple[Edge, VarBase]], retain_graph: bool) -> None:
    if not starts:
        warn_user("backward does nothing here: the tensor has stop_gradient=True")
        return
    backward_pass = engine.BackwardPass([edge for edge, _ in starts], retain_graph=retain_graph)
    listening = [] if _nesting.depth else _observers.valuerefs()
    observers = [each for handle in listening if (each := handle()) is not None and each.begin(backward_pass)]
    try:
        run(backward_pass, [seed.array for _, seed in starts])
    except BaseException:
        for observer in observers:
            observer.abandon()
        raise
    for observer in observers:
        observer.finish()


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Any = None,
) -> list[Any]:
    """The gradients of `outputs` with respect to each of `inputs`. Nothing is stored, and no worker is synchronised.

    no_grad_vars: tensors that count as constants in this call.
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported; use backward() to store gradients")
    starts = starts_of(outputs, grad_outputs)
    wanted = [variable.edge() for variable in tensors_of(inputs, "inputs")]
    constants = as_list(list(no_grad_vars) if isinstance(no_grad_vars, set) else no_grad_vars)
    blocked = edges_of(tensors_of(constants, "no_grad_vars")) if constants else []
    backward_pass = engine.BackwardPass(
        [edge for edge, _ in starts],
        retain_graph=retain_graph is None or retain_graph,  # PaddlePaddle's keeps it too, and scripts rely on that.
        traced=create_graph,
        wanted=[edge for edge in wanted if edge],
        blocked=[edge for edge in blocked if edge],
    )
    for position, edge in enumerate(wanted):
        if not allow_unused and (edge is None or edge.target not in backward_pass.dependencies):
            cause = "has stop_gradient=True" if edge is None else "was not used to compute the outputs"
            cause += "" if starts else " (they have stop_gradient=True; a gradient needs create_graph=True)"
            raise ValueError(f"grad at {user_line()}: input {position} {cause}; allow_unused=True gives None for it")
    run(backward_pass, [seed if create_graph else seed.array for _, seed in starts])
    captured = backward_pass.captured or {}
    results = [edge and captured[edge.end] for edge in wanted]
    if not allow_unused:
        results = [np.zeros_like(x.array) if g is None else g for g, x in zip(results, as_list(inputs), strict=True)]
    return [None if result is None else own_variable(result) for result in results]


def own_variable(gradient: Any) -> VarBase:
    """A gradient as a variable that shares no memory with another."""
    if isinstance(gradient, VarBase):
        with tracer_mode("grad_enabled", True):
            return gradient.clone()
    return VarBase(gradient.to_dense() if isinstance(gradient, SelectedRows) else copy_of(gradient))


def as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if isinstance(values, list | tuple) else [values]
