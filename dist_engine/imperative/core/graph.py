"""The backward graph. Edges point from later nodes to earlier ones only, so reference counts alone free it."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dist_engine.imperative.core.dtypes import DType
from dist_engine.imperative.core.hooks import Hooks
from dist_engine_ops.core.arrays import Array, Shape
from dist_engine_ops.core.gpu import copy_of
from dist_engine_ops.core.selected_rows import SelectedRows

_sequence = itertools.count()


def graph_time() -> int:
    """A number above the sequence of every node so far, and below that of every later one."""
    return next(_sequence)


class Version:
    """Counts the writes to one piece of memory. All its aliases share the counter."""

    count = 0
    last_write = ""
    # Both stay None while one tensor has the memory to itself.
    owner: "weakref.ref[Any] | None" = None  # The tensor that had it first.
    aliases: "dict[int, weakref.ref[Any]] | None" = None  # By id. Python reuses ids, so dead entries do not pile up.
    copied_from: "weakref.ref[Any] | None" = None  # A tensor whose layout made a reshape copy it into this memory.

    def bump(self, write: str) -> None:
        self.count += 1
        self.last_write = write

    def add_alias(self, alias: Any, source: Any = None) -> None:
        if self.aliases is None:
            self.aliases = {}
            if source is not None:
                self.aliases[id(source)] = self.owner = weakref.ref(source)
        self.aliases[id(alias)] = weakref.ref(alias)

    def live_aliases(self) -> list[Any]:
        references = list((self.aliases or {}).values())
        return [alias for reference in references if (alias := reference()) is not None]

    def __getstate__(self) -> dict[str, Any]:
        return {"count": self.count, "last_write": self.last_write}


class Accumulator:
    """The end of the graph at one variable: its stored gradient and, for a leaf, its hooks."""

    def __init__(self) -> None:
        self.gradient: Array | SelectedRows | None = None
        self.storage: Array | None = None  # Someone else's buffer, in which a dense gradient lives.
        self.version = Version()
        self.version.aliases = None  # Read at every step, which is faster from the instance than from the class.
        self.frozen = False  # The variable was frozen, so optimizers leave the gradient that it holds alone.
        self.has_optimizer = False
        # Where a layer has put other parameters in this one's place, and their accumulators.
        self.replacement: tuple[str, weakref.WeakSet[Accumulator]] | None = None
        self.value_hooks, self.void_hooks = Hooks(), Hooks()

    def assign(self, gradient: Array | SelectedRows | None) -> None:
        """Store a copy: the engine may have handed the same array to other inputs."""
        if gradient is None or gradient is self.storage:
            pass
        elif isinstance(gradient, SelectedRows):
            gradient = SelectedRows(gradient.rows.copy(), gradient.values.copy(), gradient.height)
        elif self.storage is None:
            gradient = copy_of(gradient)
        else:
            self.storage[...] = gradient
            gradient = self.storage
        self.gradient = gradient
        self.version.count += gradient is not None

    def add(self, gradient: Array | SelectedRows) -> None:
        if self.gradient is None:
            self.assign(gradient)
        elif isinstance(self.gradient, SelectedRows) or isinstance(gradient, SelectedRows):
            self.assign(add_sparse(self.gradient, gradient))
        else:
            self.gradient += gradient
            self.version.count += 1


def add_sparse(first: Any, second: Any) -> Any:
    """The sum of two gradients, which stays sparse only if both are."""
    if isinstance(first, SelectedRows) and isinstance(second, SelectedRows):
        return first.join(second)
    first, second = (part.to_dense() if isinstance(part, SelectedRows) else part for part in (first, second))
    return first + second


@dataclass(slots=True)
class Edge:
    """Where one input's gradient goes, and the shape and dtype that it must have there."""

    target: "GradOpNode | Accumulator"
    position: int
    shape: Shape
    dtype: DType

    @property
    def end(self) -> tuple["GradOpNode | Accumulator", int]:
        return self.target, self.position


BufferFor = Callable[[Edge | None], Array | None]


class OpBase:
    """One recorded call, holding whatever its backward needs."""

    name: str
    line = ""  # Known in anomaly mode only.
    opaque = False  # Its backward is user code, which may start a nested pass that reaches any leaf.

    def describe(self) -> str:
        return self.name + (self.line and f" called at {self.line}")

    def backward(
        self, node: "GradOpNode", grads: Sequence[Any], buffer_for: BufferFor, needs: tuple[bool, ...], traced: bool
    ) -> Sequence[Any]:
        """A gradient or None for each edge; one may be written into `buffer_for(edge)`, if that is not None.

        Gradients come and go as arrays, or as variables if the pass is `traced`.
        """
        raise NotImplementedError


class GradOpNode:
    __slots__ = ("__weakref__", "edges", "hooks", "name", "needs", "op", "outputs", "retained", "sequence")

    def __init__(self, op: OpBase, edges: Sequence[Edge | None], needs: tuple[bool, ...]) -> None:
        self.op: OpBase | None = op  # None once backward has freed it.
        self.name = op.name
        self.edges = edges
        self.needs = needs
        self.outputs: list[tuple[Shape, DType]] = []
        self.sequence = next(_sequence)
        self.hooks: dict[int, Hooks] = {}
        self.retained: dict[int, weakref.ref[Accumulator]] = {}
