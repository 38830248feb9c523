"""Copying a tensor to another place. Its gradient is copied back."""

from collections.abc import Sequence
from typing import Any

from dist_engine.imperative.core.graph import BufferFor, GradOpNode, OpBase
from dist_engine.imperative.core.place import Place, moved
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.variable import VarBase


def transferred(x: VarBase, place: Place) -> VarBase:
    if x.place == place:
        return x
    result = VarBase(moved(x.array, place))
    tracer.py_trace(Transfer(x.place), [x], [result])
    return result


class Transfer(OpBase):
    name = "to"

    def __init__(self, source: Place) -> None:
        self.source = source

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        return [transferred(grads[0], self.source) if traced else moved(grads[0], self.source)]
