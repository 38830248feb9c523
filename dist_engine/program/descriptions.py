"""What a program is made of. Every variable is assigned once, and no op changes its inputs."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dist_engine.program.formulas import Formula, Sizes, evaluated
from dist_engine.program.scope import Scope

GO = "go"

RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class VarDesc:
    name: str
    dtype: str
    shape: tuple[int | Formula | None, ...]  # None: known only when the program runs.
    persistable: bool = False  # Its value is among the weights.
    trainable: bool = False

    def fits(self, shape: Sequence[int], sizes: Sizes) -> bool:
        pairs = zip(evaluated(self.shape, sizes), shape, strict=False)
        return len(shape) == len(self.shape) and all(expected in (None, found) for expected, found in pairs)

    def type_text(self) -> str:
        return f"{self.dtype}[{', '.join('?' if size is None else str(size) for size in self.shape)}]"

    def __str__(self) -> str:
        return f"{self.name}: {self.type_text()}"


@dataclass(frozen=True)
class OpDesc:
    type: str
    inputs: tuple[Any, ...]  # A text names a variable. Anything else is a number, a formula or None.
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)

    def input_names(self) -> list[str]:
        return [value for value in self.inputs if isinstance(value, str)]

    def __str__(self) -> str:
        arguments = [*map(str, self.inputs), *(f"{name}={value!r}" for name, value in self.attributes.items())]
        return f"{self.type}({', '.join(arguments)})"


@dataclass(frozen=True)
class Block:
    """`vars` describes its inputs, its weights and the outputs of its ops."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    vars: dict[str, VarDesc]
    ops: tuple[OpDesc, ...]

    def __str__(self) -> str:
        lines = [f"input {self.vars[name]}" for name in self.inputs]
        lines += [f"weight {variable}" for variable in self.vars.values() if variable.persistable]
        lines += [f"{', '.join(str(self.vars[name]) for name in op.outputs)} = {op}" for op in self.ops]
        return "\n".join([*lines, f"return {', '.join(self.outputs)}"])


class Condition(NamedTuple):
    """A comparison of sizes that must hold, since the recorded ops are those of one branch."""

    left: Any
    relation: str
    right: Any

    def holds(self, sizes: Sizes) -> bool:
        return bool(RELATIONS[self.relation](evaluated(self.left, sizes), evaluated(self.right, sizes)))

    def __str__(self) -> str:
        return f"{self.left} {self.relation} {self.right}"


class Input(NamedTuple):
    """One argument of a program. A ragged one is a LoDTensor, and feeds two variables."""

    name: str
    ragged: bool = False

    def variables(self) -> tuple[str, ...]:
        return (f"{self.name}.values", f"{self.name}.offsets") if self.ragged else (self.name,)

    def rows(self) -> str:
        """The name that formulas have for a ragged input's total length."""
        return f"{self.name}.rows"


@dataclass(frozen=True, eq=False, repr=False)
class ProgramDesc:
    """All that is run or saved. `Program` adds the methods that run and save it."""

    blocks: tuple[Block, ...]
    inputs: tuple[Input, ...]
    outputs: Any  # What a call returns, with the names of variables for tensors.
    conditions: tuple[Condition, ...]
    weights: Scope

    def global_block(self) -> Block:
        return self.blocks[0]
