"""Operators whose forward and backward are written by the user, on tensors."""

from collections.abc import Sequence
from typing import Any

from dist_engine.base.tree import leaves_of
from dist_engine.imperative.core.errors import describe_call, has_nan, user_line
from dist_engine.imperative.core.graph import BufferFor, GradOpNode, OpBase, Version
from dist_engine.imperative.core.inplace import is_recorded
from dist_engine.imperative.core.kernel_op import require_unchanged
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.place import Place, moved
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.nesting import tensors_in, with_tensors
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.gpu import copy_of


class PyLayerContext:
    """Carries values from `forward` to `backward`. It takes any attribute."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._saved: list[tuple[Any, Version, int]] = []
        self._constant_outputs: list[VarBase] = []

    def save_for_backward(self, *tensors: VarBase | None) -> None:
        versions = [Version() if tensor is None else tensor.version for tensor in tensors]
        self._saved = [(tensor, version, version.count) for tensor, version in zip(tensors, versions, strict=True)]

    def saved_tensor(self) -> tuple[Any, ...]:
        for _, version, count in self._saved:
            require_unchanged(self._name, version, count)
        return tuple(tensor for tensor, _, _ in self._saved)

    def mark_non_differentiable(self, *outputs: VarBase) -> None:
        self._constant_outputs += outputs


class PyLayer:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, *grads)`, and call `apply`.

    `backward` gets one gradient for each tensor that `forward` returned, zeros for an unused one. It returns a gradient
    or None for each tensor that `forward` was given. Tensors inside lists, tuples and dicts count, in order.
    It can be differentiated once only.
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer needs a static forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise NotImplementedError("a PyLayer needs a static backward(ctx, *grads)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        context = PyLayerContext(cls.__name__)
        inputs = tensors_in((args, kwargs))
        counts = [value.version.count for value in inputs]
        with no_grad():
            returned = cls.forward(context, *args, **kwargs)
        if any(is_recorded(x) and x.version.count != count for x, count in zip(inputs, counts, strict=True)):
            raise RuntimeError(
                f"{cls.__name__}.forward at {user_line()} overwrote an input that needs a gradient. Change a clone()."
            )
        results = tensors_in(returned)
        if tracer.detect_anomaly and has_nan(results) and not has_nan(inputs):
            raise RuntimeError(f"{describe_call(cls.__name__, [x.array for x in inputs])} at {user_line()} made a NaN")
        outputs = own_outputs(results, {value.version for value in inputs})
        tracer.py_trace(PyOp(cls, context, [value.place for value in inputs]), inputs, outputs)
        for result, output in zip(results, outputs, strict=True):
            if any(result is constant for constant in context._constant_outputs):
                output.stop_gradient = True
        context._constant_outputs.clear()
        return with_tensors(returned, iter(outputs))


def own_outputs(results: Sequence[VarBase], taken: set[Version]) -> list[VarBase]:
    """New variables, as the context may hold the old ones, and node, context and variable must form no cycle.

    A result in memory that is `taken`, or is an earlier result's, is copied: the graph would not know of that alias.
    """
    outputs = []
    taken = set(taken)
    with no_grad():
        for result in results:
            outputs.append(result.clone() if result.version in taken or result.persistable else result.detach())
            taken.add(result.version)
    return outputs


class PyOp(OpBase):
    opaque = True

    def __init__(self, layer: type[PyLayer], context: PyLayerContext, places: Sequence[Place]) -> None:
        self.places = places
        self.name = layer.__name__
        self.layer = layer
        self.context = context

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        if traced:
            # What forward saved was computed outside the graph, so a second derivative would silently miss terms.
            raise RuntimeError(
                f"grad at {user_line()}: {self.name} is a PyLayer, which create_graph cannot pass. "
                "Write it with autograd.operator instead."
            )
        returned = self.layer.backward(self.context, *(VarBase(copy_of(grad)) for grad in grads))
        results = leaves_of(returned)
        if len(results) != len(node.edges):
            raise ValueError(
                f"{self.name}.backward returned {len(results)} gradient(s) for {len(node.edges)} input tensor(s)"
            )
        for position, (result, edge) in enumerate(zip(results, node.edges, strict=True)):
            if edge and result is not None and (not isinstance(result, VarBase) or tuple(result.shape) != edge.shape):
                raise ValueError(
                    f"{self.name}.backward must return None or a tensor of shape {list(edge.shape)} for input "
                    f"{position}, not {result!r}"
                )
        placed = zip(results, self.places, strict=True)
        return [moved(result.array, place) if isinstance(result, VarBase) else None for result, place in placed]
