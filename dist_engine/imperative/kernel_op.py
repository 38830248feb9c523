"""The record of one operator call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dist_engine.imperative import varbase
from dist_engine.imperative.errors import MISUSE, reworded, user_line
from dist_engine.imperative.graph import Accumulator, GradOpNode, OpBase, Version
from dist_engine_ops.arrays import Array
from dist_engine_ops.registry import Operator, suits_fast_path
from dist_engine_ops.rules import Call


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
        outputs: Sequence["varbase.VarBase"],
        attributes: Mapping[str, Any],
        needs: tuple[bool, ...],
    ) -> None:
        plan = op.plan(needs)
        self.op, self.name = op, op.name
        self.versions: dict[int, tuple[Version, int]] = {}  # Inputs by position, then outputs.
        shapes = [getattr(value, "array", value).shape if hasattr(value, "shape") else None for value in inputs]
        self.call = Call([None] * len(inputs), [None] * len(outputs), shapes, attributes)
        for position in plan.kept_inputs:
            self.call.inputs[position] = self._keep(position, inputs[position])
        for position in plan.kept_outputs:
            self.call.outputs[position] = self._keep(len(inputs) + position, outputs[position])

    def _keep(self, key: int, value: Any) -> Any:
        if not isinstance(value, varbase.VarBase):
            return value
        self.versions[key] = (value.version, value.version.count)
        return value.array

    def backward(
        self,
        node: GradOpNode,
        grads: Sequence[Any],
        buffers: Sequence[Array | None],
        needs: tuple[bool, ...],
        traced: bool,
    ) -> Sequence[Any]:
        for version, count in self.versions.values():
            if version.count != count:
                require_unchanged(self.describe(), version, count)
        plan = self.op.plan(needs)
        if plan.without_rule:
            raise RuntimeError(
                f"backward at {user_line()}: {self.describe()} has no gradient for its input {plan.without_rule[0]}. "
                "Give it that input detached."
            )
        call = self._traced_call(node) if traced else self.call
        grad = grads if self.op.many_outputs else grads[0]
        results: list[Any] = [None] * len(needs)
        try:
            for rule, positions in plan.fast if suits_fast_path(grads[0]) else plan.traced:
                for position, result in zip(positions, rule(grad, call, buffers[positions[0]]), strict=True):
                    results[position] = result
        except MISUSE as error:
            raise reworded(error, f"backward at {user_line()}: the gradient of {self.describe()}") from error
        return results

    def describe(self) -> str:
        shapes = ", ".join(str(list(shape)) for shape in self.call.input_shapes if shape is not None)
        return f"{self.name}({shapes})" + (self.line and f" called at {self.line}")

    def _traced_call(self, node: GradOpNode) -> Call:
        """The saved values as variables, attached to the graph where the originals were."""
        inputs, outputs = list(self.call.inputs), list(self.call.outputs)
        for key, (version, _) in self.versions.items():
            values, position = (inputs, key) if key < len(inputs) else (outputs, key - len(inputs))
            values[position] = variable = varbase.VarBase(values[position], version)
            edge = node.edges[position] if values is inputs else None
            if values is outputs and position < len(node.outputs):
                variable.attach(node, position)
            elif edge is not None and isinstance(edge.target, Accumulator):
                variable.accumulator, variable.stop_gradient = edge.target, False
            elif edge is not None and isinstance(edge.target, GradOpNode):
                variable.attach(edge.target, edge.position)
        return replace(self.call, inputs=inputs, outputs=outputs)
