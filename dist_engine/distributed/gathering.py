"""The `all_gather` that carries gradients. Backward sums all ranks' gradients, and each rank keeps its own part."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.comm import rounds
from dist_engine.comm.job.world import world
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.graph import Accumulator, BufferFor, Edge, GradOpNode, OpBase
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.functions.shapes import concat
from dist_engine.imperative.varbase import VarBase

_refusal: ContextVar[str | None] = ContextVar("refusal", default=None)


@contextmanager
def gathering_refused(reason: str | None) -> Iterator[None]:
    """For a caller that computes a batch in pieces, of which a gather would see only some. None refuses nothing."""
    token = _refusal.set(reason)
    try:
        yield
    finally:
        _refusal.reset(token)


def gather_in_graph(tensor: VarBase) -> list[VarBase]:
    if not isinstance(tensor, VarBase):
        raise TypeError(f"all_gather takes a tensor, not {type(tensor).__name__}")
    if reason := _refusal.get():
        raise InputError(f"the differentiable all_gather at {user_line()} needs the whole batch at once, and {reason}")
    if world().size == 1:
        return [tensor.clone()]
    for listener in tracer.read_listeners:
        listener(tensor, "all_gather")
    own = tensor.cpu()
    needs_gradient = tracer.grad_enabled and own.edge() is not None
    absent = np.empty((0, *own.shape[1:]), own.dtype), False
    found = [each or absent for each in rounds.exchange_parts(world(), (own.array, needs_gradient))]
    parts = [VarBase(array) for array, _ in found]
    if linked := {rank: parts[rank] for rank, (_, needed) in enumerate(found) if needed}:
        # A rank whose own tensor needs no gradient must still send the others theirs.
        edge = own.edge() or Edge(Accumulator(), 0, own.array.shape, own.dtype)
        tracer.py_trace(AllGather(linked), [edge], list(linked.values()))
    return [part.to(tensor.place) for part in parts]


def tied_to(node: GradOpNode, grad: VarBase) -> VarBase:
    """The same values, made to depend on the node's output. If any rank's do, all must reach the node again."""
    output = VarBase(np.zeros(*node.outputs[0]))
    output.attach(node, 0)
    return grad + 0 * output.sum()


class SumOverRanks(OpBase):
    """Of flat tensors. It is its own gradient, which gives derivatives of any order."""

    name = "all_gather's gradient"
    opaque = True  # It communicates.

    def __init__(self, line: str, receivers: list[int]) -> None:
        self.group = world()
        self.number = self.group.collectives  # The same on all ranks, just after a collective.
        self.line = line
        self.receivers = receivers

    def __call__(self, own: VarBase) -> VarBase:
        total = VarBase(own.numpy())
        request = rounds.SumRequest(self.number, self.line, own.size, own.dtype.name, self.receivers)
        senders = rounds.sum_gradients(self.group, request, total.array)
        tracer.py_trace(SumOverRanks(self.line, senders), [own], [total])
        return total

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        return [self(tied_to(node, grads[0])) if traced else self(VarBase(grads[0])).array]


class AllGather(OpBase):
    """`parts` are its outputs, by rank: those that need a gradient."""

    name = "all_gather"
    opaque = True

    def __init__(self, parts: dict[int, VarBase]) -> None:
        rank = world().rank
        self.total = SumOverRanks(user_line(), [other for other, part in parts.items() if part.size])
        self.shape = parts[rank].array.shape if rank in parts else None
        self.start = sum(part.size for other, part in parts.items() if other < rank)
        self.stop = sum(part.size for other, part in parts.items() if other <= rank)

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        flat = concat([grad.flatten() for grad in (grads if traced else map(VarBase, grads))])
        total = self.total(tied_to(node, flat) if traced else flat)
        if self.shape is None:
            return [None]
        own = total[self.start : self.stop].reshape(self.shape)
        return [own if traced else own.array]
