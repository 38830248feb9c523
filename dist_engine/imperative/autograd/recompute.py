"""Activation recomputation: drop a function's graph after its forward pass, and build it again in backward.

The first run's graph shows every edge that leaves the function, to an argument, a parameter or any other tensor. Those
become the inputs of one node. So the outer pass knows what it will reach, and it alone runs hooks and stores gradients.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from dist_engine.imperative import randomness
from dist_engine.imperative.autograd.py_layer import own_outputs
from dist_engine.imperative.autograd.rehearsal import rehearsal
from dist_engine.imperative.core.engine import BackwardPass, Target
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.graph import Accumulator, BufferFor, Edge, GradOpNode, OpBase, Version, graph_time
from dist_engine.imperative.core.kernel_op import require_unchanged
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.imperative.core.tracer import edges_of, tracer, tracer_mode
from dist_engine.imperative.nesting import tensors_in, with_tensors
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import Operator

Result = TypeVar("Result")

SPOT_CHECKS = 64


def recompute(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """`function(*args, **kwargs)`, keeping none of its activations. Backward runs it again, with the same dropout."""
    if not tracer.grad_enabled or tracer.recorder is not None:
        return function(*args, **kwargs)
    op = Recomputation(functools.partial(function, *args, **kwargs), tensors_in((args, kwargs)))
    start = graph_time()
    with tracer_mode("recorder", op.note_call):
        returned = op.call()
    results = tensors_in(returned)
    op.finish_forward(results, start)
    inner = [results[index] for index in op.differentiable]
    nodes = nodes_since(start, inner)
    op.opaque = any(node.op is not None and node.op.opaque for node in nodes)
    outputs = own_outputs(inner, set(op.versions))
    op.edges = list(outward_edges(nodes).values())
    tracer.py_trace(op, op.edges, outputs)
    replaced = dict(zip(op.differentiable, outputs, strict=True))
    rebuilt: Result = with_tensors(returned, (replaced.get(index, result) for index, result in enumerate(results)))
    return rebuilt


def made_since(start: int, edge: Edge | None) -> GradOpNode | None:
    return edge.target if edge and isinstance(edge.target, GradOpNode) and edge.target.sequence > start else None


def nodes_since(start: int, outputs: Sequence[VarBase]) -> dict[GradOpNode, None]:
    """An ordered set, since every rank must link the same edges in the same order."""
    nodes: dict[GradOpNode, None] = {}
    edges = edges_of(outputs)
    while edges:
        if (node := made_since(start, edges.pop())) is not None and node not in nodes:
            nodes[node] = None
            edges += node.edges
    return nodes


def outward_edges(nodes: Mapping[GradOpNode, None]) -> dict[tuple[Target, int], Edge]:
    return {edge.end: edge for node in nodes for edge in node.edges if edge and edge.target not in nodes}


def spot_values(output: VarBase) -> Array:
    return output.array.flat[np.linspace(0, output.size - 1, min(output.size, SPOT_CHECKS), dtype=int)]


class Recomputation(OpBase):
    name = "recompute"
    edges: list[Edge]  # As first linked. An enclosing recompute redirects those of the node.

    def __init__(self, call: Callable[[], Any], arguments: Sequence[VarBase]) -> None:
        edges_of(arguments)  # A view catches up with its base now, so that those nodes do not count as the function's.
        self.call = call
        self.random_state = randomness.snapshot()
        self.bfloat16 = tracer.bfloat16
        self.called_at = user_line()
        self.versions = {argument.version: argument.version.count for argument in arguments}
        self._read: set[Version] = set()
        self._made: set[Version] = set()

    def note_call(self, op: Operator, inputs: Sequence[Any], outputs: Sequence[VarBase], attributes: Any) -> None:
        self._read.update(value.version for value in inputs if isinstance(value, VarBase))
        self._made.update(output.version for output in outputs if output.version not in self._read)

    def finish_forward(self, results: Sequence[VarBase], start: int) -> None:
        if any(version.count != count for version, count in self.versions.items()):
            raise RuntimeError(f"{self.describe()}: the function overwrote an argument. Let it change a clone().")
        self.versions |= {version: version.count for version in self._read - self._made}
        self._read, self._made = set(), set()
        self.differentiable = [index for index, result in enumerate(results) if made_since(start, result.edge())]
        self.expected = [spot_values(results[index]) for index in self.differentiable]

    def describe(self) -> str:
        return f"recompute at {self.called_at}"

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        if traced:
            raise RuntimeError(f"create_graph cannot pass {self.describe()}. Call the function directly instead.")
        for version, count in self.versions.items():
            require_unchanged(self.describe(), version, count)
        with rehearsal(self.call):
            roots, stand_ins = self._second_run(node)
            wanted = [stand_ins[edge.end] for edge, needed in zip(self.edges, needs, strict=True) if needed]
            nested = BackwardPass(roots, retain_graph=False, wanted=wanted)
            nested.run(grads)
        return [(nested.captured or {}).get(stand_ins[edge.end].end) for edge in self.edges]

    def _second_run(self, node: GradOpNode) -> tuple[list[Edge], dict[tuple[Target, int], Edge]]:
        """The new graph's roots. Each edge that left it now ends at a leaf of its own, its stand-in."""
        start = graph_time()
        with enable_grad(), randomness.replaying(self.random_state), tracer_mode("bfloat16", self.bfloat16):
            results = tensors_in(self.call())
        outputs = [result for result in results if made_since(start, result.edge())]
        nodes = nodes_since(start, outputs)
        stand_ins = {key: Edge(Accumulator(), 0, edge.shape, edge.dtype) for key, edge in outward_edges(nodes).items()}
        if not self._repeats(outputs, node) or any(edge.end not in stand_ins for edge in self.edges):
            raise RuntimeError(
                f"{self.describe()}: the function did something else when backward ran it again. It must use the same "
                "layers, in the same mode, and no randomness but the engine's."
            )
        for inner in nodes:
            inner.edges = [edge and stand_ins.get(edge.end, edge) for edge in inner.edges]
        return [edge for edge in edges_of(outputs) if edge], stand_ins

    def _repeats(self, outputs: Sequence[VarBase], node: GradOpNode) -> bool:
        return [(output.array.shape, output.dtype) for output in outputs] == list(node.outputs) and all(
            np.allclose(spot_values(output), expected, rtol=1e-3, atol=1e-5, equal_nan=True)
            for output, expected in zip(outputs, self.expected, strict=True)
        )
