"""The Program: a recorded forward pass with its weights."""

import math
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dist_engine.base.messages import aligned
from dist_engine.base.tree import tree_map
from dist_engine.base.urls import location
from dist_engine.program.descriptions import GO, ProgramDesc
from dist_engine.program.executor import Executor
from dist_engine.program.formulas import Sizes


@dataclass(frozen=True, eq=False, repr=False)
class Program(ProgramDesc):
    """Made by `record` or `load`. Call it as the model was called."""

    def accepts(self, sizes: Sizes) -> bool:
        return all(condition.holds(sizes) for condition in self.conditions)

    def __call__(self, *inputs: Any) -> Any:
        results = Executor().run(self, self._feed(inputs), return_numpy=False)
        values = dict(zip(self.global_block().outputs, results, strict=True))
        return tree_map(lambda name: None if name is None else values[name], self.outputs)

    def _feed(self, inputs: Sequence[Any]) -> dict[str, Any]:
        if len(inputs) != len(self.inputs):
            raise TypeError(f"the program takes {len(self.inputs)} input(s), not {len(inputs)}")
        return {each.name: value for each, value in zip(self.inputs, inputs, strict=True)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `NAME.json`, and the weights beside it as `NAME.weights.safetensors`."""
        from dist_engine.program import files  # It loads pydantic, which is slow to import.

        files.write(self, location(path))

    def summary(self, *inputs: Any) -> str:
        """A table of the ops, their outputs and their trainable parameters. Given inputs, it times each op on them."""
        weights = {name: var for name, var in self.global_block().vars.items() if var.persistable}
        counts = {name: math.prod(self.weights[name].shape) for name in weights}
        uncounted = {name: count for name, count in counts.items() if weights[name].trainable}
        trainable = sum(uncounted.values())
        seconds = self._seconds(inputs) if inputs else {}
        rows = [["op", "output", "type", "parameters", "milliseconds"]]
        for block in self.blocks:
            for op in (op for op in block.ops if op.type != GO):
                output = block.vars[op.outputs[0]]
                used = sum(uncounted.pop(name, 0) for name in op.input_names())
                spent = f"{1000 * seconds.get(output.name, 0):.3f}"
                rows.append([op.type, output.name, output.type_text(), f"{used:,}" if used else "", spent])
        others = sum(counts.values()) - trainable
        totals = f"{len(rows) - 1} ops, {trainable:,} trainable parameters, {others:,} other weights"
        return "\n".join([*aligned(rows, "<<<>>" if inputs else "<<<>"), totals])

    def _seconds(self, inputs: Sequence[Any]) -> dict[str, float]:
        self(*inputs)  # Kernels compile on their first call.
        executor = Executor()
        executor.run(self, self._feed(inputs), return_numpy=False)
        return executor.seconds

    def __repr__(self) -> str:
        blocks = [f"block {index}:\n{textwrap.indent(str(block), '  ')}" for index, block in enumerate(self.blocks)]
        return "\n".join([*(f"requires {condition}" for condition in self.conditions), *blocks])


def load(path: str | os.PathLike[str]) -> Program:
    """Read what `Program.save` wrote. The file can only name operators that are already registered."""
    from dist_engine.program import files  # It loads pydantic, which is slow to import.

    return Program(**vars(files.read(location(path))))
