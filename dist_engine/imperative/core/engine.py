"""The backward pass: count dependencies, then run nodes from the newest to the oldest, without recursion."""

import heapq
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from dist_engine.imperative.core import errors
from dist_engine.imperative.core.graph import Accumulator, Edge, GradOpNode, OpBase, add_sparse
from dist_engine.imperative.core.hooks import Hooks
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.core.transfer import transferred
from dist_engine.imperative.core.variable import VarBase
from dist_engine_ops.core import timeline
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import as_array, copy_of, placed_like
from dist_engine_ops.core.selected_rows import SelectedRows
from dist_engine_ops.tensor.elementwise import cast
from dist_engine_ops.tensor.reductions import sum_to_shape

Target: TypeAlias = GradOpNode | Accumulator


def count_dependencies(roots: Sequence[Edge]) -> tuple[dict[Target, int], set[GradOpNode]]:
    """For everything reachable, the number of edges that will bring it a gradient. Also the nodes among that."""
    counts: dict[Target, int] = {}
    nodes = set()
    edges = list[Edge | None](roots)
    for edge in edges:  # It grows as nodes are found.
        if edge is None:
            continue
        if (target := edge.target) in counts:
            counts[target] += 1
            continue
        counts[target] = 1
        if isinstance(target, GradOpNode):
            nodes.add(target)
            edges += target.edges
    return counts, nodes


def nodes_leading_to(goals: Collection[Target], reached: Collection[Target]) -> set[GradOpNode]:
    leading: set[GradOpNode] = set()
    for node in sorted((target for target in reached if isinstance(target, GradOpNode)), key=lambda n: n.sequence):
        if any(edge and (edge.target in goals or edge.target in leading) for edge in node.edges):
            leading.add(node)
    return leading


def already_freed(node: GradOpNode) -> RuntimeError:
    return RuntimeError(
        f"backward at {errors.user_line()}: an earlier backward has freed the graph through {node.name}. "
        "Pass retain_graph=True to the earlier one, or run the forward pass again."
    )


class BackwardPass:
    """One walk over the graph.

    With `wanted`, it runs only what leads to those edges and collects their gradients in `captured`. Otherwise it
    stores gradients at the leaves. If `traced`, gradients are variables and the walk is itself recorded. With `wanted`,
    no gradient passes beyond the `blocked` edges.
    """

    def __init__(
        self,
        roots: Sequence[Edge],
        *,
        retain_graph: bool,
        traced: bool = False,
        wanted: Sequence[Edge] | None = None,
        blocked: Sequence[Edge] = (),
    ) -> None:
        self.roots, self.retain_graph, self.traced = roots, retain_graph, traced
        self.dependencies, self._nodes = count_dependencies(roots)
        self.captured: dict[tuple[Target, int], Any] | None = None
        if wanted is not None:
            self.captured = {edge.end: None for edge in wanted}
            self._blocked = {edge.end for edge in blocked}
            goals = {edge.target for edge in wanted}
            self._nodes = nodes_leading_to(goals, self.dependencies)
            self.dependencies = {t: n for t, n in self.dependencies.items() if t in self._nodes or t in goals}
        self.opaque_nodes_left = 0
        for node in self._nodes:
            if node.op is None:
                raise already_freed(node)
            self.opaque_nodes_left += node.op.opaque
        self._sums: dict[tuple[Target, int], Any] = {}
        self._owned: set[tuple[Target, int]] = set()
        self._ready: list[tuple[int, GradOpNode]] = []

    def run(self, seeds: Sequence[Any]) -> None:
        was_enabled = tracer.grad_enabled  # Not through tracer_mode, whose generator shows in a small model's step.
        tracer.grad_enabled = self.traced
        try:
            with np.errstate(all="ignore"):
                self._deliver(self.roots, seeds)
                while self._ready:
                    # Newest first is the same order on every rank, which collectives inside backward rely on.
                    self._run_node(heapq.heappop(self._ready)[1])
        finally:
            tracer.grad_enabled = was_enabled

    def _run_node(self, node: GradOpNode) -> None:
        grads = []
        arrived = False
        all_dense = True
        for position in range(len(node.outputs)):
            grad = self._sums.pop((node, position), None)
            if node.hooks or self.captured is not None:
                grad = self._final(node, position, grad, node.hooks.get(position))
            grads.append(grad)
            arrived = arrived or grad is not None
            all_dense = all_dense and type(grad) is np.ndarray
        if node not in self._nodes:
            return
        if (op := node.op) is None:
            raise already_freed(node)  # By a pass that a hook or a PyLayer started inside this one.
        if node.retained and self.captured is None:
            for position, handle in node.retained.items():
                if (accumulator := handle()) is not None and grads[position] is not None:
                    accumulator.add(grads[position])
        if arrived and not all_dense:
            model = next(grad for grad in grads if grad is not None)
            grads = [self._dense(grad, *output, model) for grad, output in zip(grads, node.outputs, strict=True)]
        results = self._gradients(node, op, grads) if arrived else [None] * len(node.edges)
        self.opaque_nodes_left -= op.opaque
        if not self.retain_graph:
            node.op = None
        self._deliver(node.edges, results)

    def _gradients(self, node: GradOpNode, op: OpBase, grads: Sequence[Any]) -> Sequence[Any]:
        needs = node.needs
        if self.captured is not None:
            needs = tuple(edge is not None and edge.target in self.dependencies for edge in node.edges)
        if timeline.current is None:
            results = op.backward(node, grads, self._buffer, needs, self.traced)
        else:
            arguments = node, grads, self._buffer, needs, self.traced
            results = timeline.timed(timeline.BACKWARD, op.name, op.backward, *arguments)
        if (op.line or tracer.detect_anomaly) and errors.has_nan(results) and not errors.has_nan(grads):
            raise RuntimeError(f"the gradient of {op.describe()} made a NaN in backward at {errors.user_line()}")
        return results

    def _dense(self, grad: Any, shape: tuple[int, ...], dtype: Any, model: Any = None) -> Any:
        """A missing gradient is zeros, in the place of `model`."""
        if grad is None or isinstance(grad, SelectedRows):
            array = (
                placed_like(np.zeros(shape, dtype), getattr(model, "array", model)) if grad is None else grad.to_dense()
            )
            return VarBase(array) if self.traced else array
        return grad

    def _buffer(self, edge: Edge | None) -> Array | None:
        """The leaf's own storage, if this gradient is all that it will hold."""
        if edge is None or self.captured is not None or not isinstance(leaf := edge.target, Accumulator):
            return None
        untouched = leaf.gradient is None and not leaf.value_hooks and (leaf, 0) not in self._sums
        return leaf.storage if untouched and self.dependencies[leaf] == 1 else None

    def _deliver(self, edges: Sequence[Edge | None], grads: Sequence[Any]) -> None:
        for index, edge in enumerate(edges):
            if edge is None or (target := edge.target) not in self.dependencies:
                continue
            grad = grads[index]
            key = (target, edge.position)
            if type(grad) is not np.ndarray or grad.shape != edge.shape or grad.dtype is not edge.dtype:
                grad = self._fitted(grad, edge)
            if key in self._sums:
                grad = self._added(key, self._sums.pop(key), grad)
            left = self.dependencies[target] = self.dependencies[target] - 1
            if not left and isinstance(target, Accumulator):
                self._store(target, grad)
                continue
            if grad is not None:
                self._sums[key] = grad
            if not left and isinstance(target, GradOpNode):
                heapq.heappush(self._ready, (-target.sequence, target))

    def _store(self, leaf: Accumulator, grad: Any) -> None:
        if leaf.value_hooks or self.captured is not None:
            grad = self._final(leaf, 0, grad, leaf.value_hooks)
        if grad is not None and self.captured is None:
            leaf.add(grad)
            if leaf.void_hooks:
                for hook in leaf.void_hooks.in_order():
                    hook()

    def _fitted(self, grad: Any, edge: Edge) -> Any:
        """Undo broadcasting and type promotion, here and not in every rule."""
        if grad is None or isinstance(grad, SelectedRows):
            return grad
        if tuple(grad.shape) != edge.shape:
            grad = sum_to_shape(grad, edge.shape)
        if grad.dtype != edge.dtype:
            grad = cast(grad, dtype=edge.dtype.name)
        return grad if self.traced else as_array(grad)

    def _added(self, key: tuple[Target, int], total: Any, grad: Any) -> Any:
        if grad is None:
            return total
        if isinstance(total, SelectedRows) or isinstance(grad, SelectedRows):
            return add_sparse(total, grad)
        if self.traced:
            return total + grad
        if key in self._owned:
            total += grad
            return total
        # The first contribution may be another input's gradient too, so the sum starts in a new array.
        self._owned.add(key)
        return as_array(total + grad)

    def _final(self, target: Target, position: int, grad: Any, hooks: Hooks | None) -> Any:
        """A variable's summed gradient, after its value hooks."""
        if hooks and grad is not None:
            grad = self._through_hooks(self._dense(grad, grad.shape, grad.dtype), hooks)
        if self.captured is None:
            return grad
        if (target, position) in self.captured:
            self.captured[target, position] = grad
        return None if (target, position) in self._blocked else grad

    def _through_hooks(self, grad: Any, hooks: Hooks) -> Any:
        # Hooks get a copy, as they may change it in place.
        variable = grad.clone() if self.traced else VarBase(copy_of(grad))
        for hook in hooks.in_order():
            if (result := hook(variable)) is None:
                continue
            if not isinstance(result, VarBase) or result.shape != variable.shape:
                raise ValueError(f"a hook must return None or a tensor of shape {variable.shape}, not {result!r}")
            variable = transferred(result, variable.place).astype(variable.dtype)
        return variable if self.traced else variable.array
