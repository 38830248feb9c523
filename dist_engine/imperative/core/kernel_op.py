"""The record of one operator call."""

from collections.abc import Mapping, Sequence
from typing import Any

from dist_engine.imperative.core.errors import MISUSE, reworded, user_line
from dist_engine.imperative.core.graph import Accumulator, BufferFor, Edge, GradOpNode, OpBase, Version
from dist_engine.imperative.core.variable import VarBase
from dist_engine_ops.core.arrays import Shape
from dist_engine_ops.core.precision import precision
from dist_engine_ops.core.registry import Operator, suits_fast_path
from dist_engine_ops.core.rules import GRAD
from dist_engine_ops.tensor.complex_numbers import conjugate


def require_unchanged(name: str, version: Version, count: int) -> None:
    if version.count != count:
        raise RuntimeError(
            f"backward at {user_line()}: {name} saved a value that was then overwritten by "
            f"{version.last_write or 'a later gradient'} (version {count}, now {version.count}). "
            "Change a clone() instead, or call backward first."
        )


class KernelOp(OpBase):
    """Keeps only the values that the gradient rules declare, with the version that each had."""

    def __init__(
        self,
        op: Operator,
        inputs: Sequence[Any],
        arrays: list[Any],
        edges: Sequence[Edge | None],
        outputs: Sequence[VarBase],
        attributes: Mapping[str, Any],
        needs: tuple[bool, ...],
    ) -> None:
        self.op = op
        self.name = op.name
        self.shapes: list[Shape | None] = []
        for edge in edges:
            self.shapes.append(getattr(arrays[len(self.shapes)], "shape", None) if edge is None else edge.shape)
        self.bfloat16 = precision.bfloat16
        self.saved = saved = {**op.signature.attributes, **attributes}
        self.versions: dict[int | str, tuple[Version, int]] = {}  # Of inputs by position, and of outputs by name.
        self.plan = plan = op.plan(needs)
        for name, place in plan.inputs:
            saved[name] = arrays[place]
        for name, place in plan.shapes:
            saved[name] = self.shapes[place]
        for position in plan.kept_inputs:
            if (value := inputs[position]) is not arrays[position]:
                self.versions[position] = value.version, value.version.count
        for name, position in plan.outputs:
            output = outputs[position]
            saved[name] = output.array
            self.versions[name] = (output.version, output.version.count)

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        if self.bfloat16 is not precision.bfloat16:  # A gradient has the precision of its forward call.
            precision.bfloat16 = self.bfloat16
            try:
                return KernelOp.backward(self, node, grads, buffer_for, needs, traced)
            finally:
                precision.bfloat16 = not self.bfloat16
        for version, count in self.versions.values():
            if version.count != count:
                require_unchanged(self.describe(), version, count)
        plan = self.plan if needs is node.needs else self.op.plan(needs)
        if plan.without_rule:
            raise RuntimeError(
                f"backward at {user_line()}: {self.describe()} has no gradient for its input {plan.without_rule[0]}. "
                "Give it that input detached."
            )
        saved = self._traced_values(node) if traced else self.saved.copy()
        saved[GRAD] = grads if self.op.many_outputs else grads[0]
        saved.setdefault("needs", needs)
        results: list[Any] = [None] * len(needs)
        try:
            for rule, positions in plan.fast if suits_fast_path(grads[0]) else plan.traced:
                if rule.takes_buffer:
                    result = rule.function(*rule.arguments(saved), buffer_for(node.edges[positions[0]]))
                else:
                    result = rule.function(*rule.arguments(saved))
                if rule.returns_one:
                    results[positions[0]] = result
                else:
                    for position, each in zip(positions, result, strict=True):
                        results[position] = each
        except MISUSE as error:
            raise reworded(error, f"backward at {user_line()}: the gradient of {self.describe()}") from error
        return results

    def describe(self) -> str:
        shapes = ", ".join(str(list(shape)) for shape in self.shapes if shape is not None)
        return f"{self.name}({shapes})" + (self.line and f" called at {self.line}")

    def _traced_values(self, node: GradOpNode) -> dict[str, Any]:
        """The saved values as variables, attached to the graph where the originals were."""
        saved = self.saved.copy()
        plan = self.plan
        positions = range(len(node.edges))
        for name, place in plan.inputs:
            if isinstance(place, slice):
                saved[name] = [
                    self._traced_input(node, *each) for each in zip(positions[place], saved[name], strict=True)
                ]
            else:
                saved[name] = self._traced_input(node, place, saved[name])
        for name, position in plan.outputs:
            saved[name] = VarBase(saved[name], self.versions[name][0])
            if position < len(node.outputs):
                saved[name].attach(node, position)
        return saved

    def _traced_input(self, node: GradOpNode, position: int, value: Any) -> Any:
        if position not in self.versions:
            return value
        variable = VarBase(value, self.versions[position][0])
        edge = node.edges[position]
        if edge is not None and isinstance(edge.target, Accumulator):
            variable.stop_gradient = False  # First, or it would thaw the original's accumulator.
            variable.accumulator = edge.target
        elif edge is not None and isinstance(edge.target, GradOpNode):
            variable.attach(edge.target, edge.position)
        return variable


class HolomorphicOp(KernelOp):
    """A call on complex numbers. A rule gives `grad * slope`, and the gradient is `grad * conj(slope)`."""

    def backward(
        self, node: GradOpNode, grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        results = super().backward(node, [conjugate(grad) for grad in grads], lambda edge: None, needs, traced)
        return [None if result is None else conjugate(result) for result in results]
