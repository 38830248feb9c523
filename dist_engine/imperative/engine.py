"""The backward pass: count dependencies, then run nodes from the newest to the oldest, without recursion."""

import heapq
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from dist_engine.imperative import errors, varbase
from dist_engine.imperative import tracer as tracing
from dist_engine.imperative.graph import Accumulator, Edge, GradOpNode, add_sparse
from dist_engine.imperative.hooks import Hooks
from dist_engine_ops.arrays import Array
from dist_engine_ops.elementwise import cast
from dist_engine_ops.reductions import sum_to_shape
from dist_engine_ops.selected_rows import SelectedRows

Target: TypeAlias = GradOpNode | Accumulator


def count_dependencies(roots: Sequence[Edge]) -> dict[Target, int]:
    """For everything reachable, the number of edges that will bring it a gradient."""
    counts: dict[Target, int] = {}
    stack: list[Edge | None] = list(roots)
    while stack:
        if (edge := stack.pop()) is None:
            continue
        target = edge.target
        counts[target] = counts.get(target, 0) + 1
        if counts[target] == 1 and isinstance(target, GradOpNode):
            stack.extend(target.edges)
    return counts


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
    stores gradients at the leaves. If `traced`, gradients are variables and the walk is itself recorded.
    """

    def __init__(
        self, roots: Sequence[Edge], *, retain_graph: bool, traced: bool = False, wanted: Sequence[Edge] | None = None
    ) -> None:
        self.roots, self.retain_graph, self.traced = roots, retain_graph, traced
        self.dependencies = count_dependencies(roots)
        self.captured: dict[tuple[Target, int], Any] | None = None
        self._nodes = {target for target in self.dependencies if isinstance(target, GradOpNode)}
        if wanted is not None:
            self.captured = {(edge.target, edge.position): None for edge in wanted}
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
        with np.errstate(all="ignore"), tracing.tracer_mode("grad_enabled", self.traced):
            for edge, seed in zip(self.roots, seeds, strict=True):
                self._deliver(edge, seed)
            while self._ready:
                # Newest first is the same order on every rank, which collectives inside backward rely on.
                self._run_node(heapq.heappop(self._ready)[1])

    def _run_node(self, node: GradOpNode) -> None:
        grads = [self._take(node, position, node.hooks.get(position)) for position in range(len(node.outputs))]
        if node not in self._nodes:
            return
        if (op := node.op) is None:
            raise already_freed(node)  # By a pass that a hook or a PyLayer started inside this one.
        if self.captured is None:
            for position, handle in node.retained.items():
                if (accumulator := handle()) is not None and grads[position] is not None:
                    accumulator.add(grads[position])
        results: Sequence[Any] = [None] * len(node.edges)
        if any(grad is not None for grad in grads):
            needs = node.needs
            if self.captured is not None:
                needs = tuple(edge is not None and edge.target in self.dependencies for edge in node.edges)
            grads = [self._dense(grad, *output) for grad, output in zip(grads, node.outputs, strict=True)]
            results = op.backward(node, grads, [self._buffer(edge) for edge in node.edges], needs, self.traced)
            if (op.line or tracing.tracer.detect_anomaly) and errors.has_nan(results) and not errors.has_nan(grads):
                raise RuntimeError(f"the gradient of {op.describe()} made a NaN in backward at {errors.user_line()}")
        self.opaque_nodes_left -= op.opaque
        if not self.retain_graph:
            node.op = None
        for edge, result in zip(node.edges, results, strict=True):
            if edge is not None:
                self._deliver(edge, result)

    def _dense(self, grad: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        if grad is None or isinstance(grad, SelectedRows):
            array = np.zeros(shape, dtype) if grad is None else grad.to_dense()
            return varbase.VarBase(array) if self.traced else array
        return grad

    def _buffer(self, edge: Edge | None) -> Array | None:
        """The leaf's own storage, if this gradient is all that it will hold."""
        if edge is None or self.captured is not None or not isinstance(leaf := edge.target, Accumulator):
            return None
        untouched = leaf.gradient is None and not leaf.value_hooks and (leaf, 0) not in self._sums
        return leaf.storage if untouched and self.dependencies[leaf] == 1 else None

    def _deliver(self, edge: Edge, grad: Any) -> None:
        target = edge.target
        if target not in self.dependencies:
            return
        if grad is not None:
            self._add((target, edge.position), self._fitted(grad, edge))
        self.dependencies[target] -= 1
        if self.dependencies[target]:
            return
        if isinstance(target, GradOpNode):
            heapq.heappush(self._ready, (-target.sequence, target))
        elif (total := self._take(target, 0, target.value_hooks)) is not None and self.captured is None:
            target.add(total)
            for hook in target.void_hooks.in_order():
                hook()

    def _fitted(self, grad: Any, edge: Edge) -> Any:
        """Undo broadcasting and type promotion, here and not in every rule."""
        if isinstance(grad, SelectedRows):
            return grad
        if tuple(grad.shape) != edge.shape:
            grad = sum_to_shape(grad, edge.shape)
        if grad.dtype != edge.dtype:
            grad = cast(grad, dtype=edge.dtype.name)
        return grad if self.traced else np.asarray(grad)

    def _add(self, key: tuple[Target, int], grad: Any) -> None:
        total = self._sums.get(key)
        if total is None:
            self._sums[key] = grad
        elif isinstance(total, SelectedRows) or isinstance(grad, SelectedRows):
            self._sums[key] = add_sparse(total, grad)
        elif self.traced:
            self._sums[key] = total + grad
        elif key in self._owned:
            total += grad
        else:
            # The first contribution may be another input's gradient too, so the sum starts in a new array.
            self._sums[key] = np.asarray(total + grad)
            self._owned.add(key)

    def _take(self, target: Target, position: int, hooks: Hooks | None) -> Any:
        """A variable's summed gradient, after its value hooks."""
        grad = self._sums.pop((target, position), None)
        if hooks and grad is not None:
            grad = self._through_hooks(self._dense(grad, grad.shape, grad.dtype), hooks)
        if self.captured is not None and (target, position) in self.captured:
            self.captured[target, position] = grad
        return grad

    def _through_hooks(self, grad: Any, hooks: Hooks) -> Any:
        # Hooks get a copy, as they may change it in place.
        variable = grad.clone() if self.traced else varbase.VarBase(np.array(grad))
        for hook in hooks.in_order():
            if (result := hook(variable)) is None:
                continue
            if not isinstance(result, varbase.VarBase) or result.shape != variable.shape:
                raise ValueError(f"a hook must return None or a tensor of shape {variable.shape}, not {result!r}")
            variable = result.astype(variable.dtype)
        return variable if self.traced else variable.array
