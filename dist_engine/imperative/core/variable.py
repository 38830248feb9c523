"""A variable's state: its value, its place in the graph, and its gradient. `VarBase` adds the mathematics."""

import itertools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dist_engine.imperative.core import debugging
from dist_engine.imperative.core.dtypes import DType
from dist_engine.imperative.core.graph import Accumulator, Edge, GradOpNode, Version
from dist_engine.imperative.core.hooks import HookHandle, Hooks
from dist_engine.imperative.core.place import CPU, Place
from dist_engine_ops.core.arrays import Array

if TYPE_CHECKING:
    from dist_engine.imperative.storage import Slot

_numbers = itertools.count()


class Variable:
    # Defaults live on the class, as most variables are short-lived and never change them.
    node: GradOpNode | None = None  # The producer, and which of its outputs this is.
    position = 0
    accumulator: Accumulator | None = None
    slot: "Slot | None" = None
    place: Place = CPU
    persistable = False
    _stop_gradient = True
    _name = ""

    def __init__(self, array: Array, version: Version | None = None) -> None:
        """Wraps `array` without copying or checking it. `to_tensor` does both."""
        self.array = array
        self.version = version or Version()
        if debugging.enabled:
            debugging.register(self)

    @property
    def name(self) -> str:
        if not self._name:
            self._name = f"tensor_{next(_numbers)}"
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape)

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return self.array.size

    @property
    def inplace_version(self) -> int:
        return self.version.count

    @property
    def is_leaf(self) -> bool:
        return self.node is None

    def attach(self, node: GradOpNode, position: int) -> None:
        self.node = node
        self.position = position
        self._stop_gradient = False

    def edge(self) -> Edge | None:
        """Where this variable's gradient goes, if it needs one."""
        if self._stop_gradient or (dtype := self.array.dtype).kind != "f":
            return None
        target = self.node or self.accumulator or self.gradient_accumulator()
        return Edge(target, self.position, self.array.shape, dtype)

    def gradient_accumulator(self) -> Accumulator:
        if self.accumulator is None:
            self.accumulator = Accumulator()
        return self.accumulator

    def clear_gradient(self, set_to_zero: bool = False) -> None:
        """Make `grad` None. `set_to_zero` is accepted for scripts written for PaddlePaddle, and changes nothing."""
        if self.accumulator is not None:
            self.accumulator.gradient = None

    clear_grad = clear_gradient

    def retain_grads(self) -> None:
        """Keep the gradient of a variable that is not a leaf."""
        edge = self._required_edge("retain_grads")
        if isinstance(edge.target, GradOpNode):
            edge.target.retained[edge.position] = weakref.ref(self.gradient_accumulator())

    def register_hook(self, hook: Callable[[Any], Any]) -> HookHandle:
        """Call `hook(gradient)` once a pass with the summed gradient. A result other than None replaces it."""
        edge = self._required_edge("register_hook")
        if isinstance(edge.target, GradOpNode):
            return edge.target.hooks.setdefault(edge.position, Hooks()).add(hook)
        return edge.target.value_hooks.add(hook)

    def register_void_hook(self, hook: Callable[[], Any]) -> HookHandle:
        """Call `hook()` after a pass has added to this leaf's stored gradient."""
        edge = self._required_edge("register_void_hook")
        if isinstance(edge.target, GradOpNode):
            raise RuntimeError(f"only a leaf takes a void hook, and {self.name} was made by {edge.target.name}")
        return edge.target.void_hooks.add(hook)

    def _required_edge(self, action: str) -> Edge:
        if (edge := self.edge()) is None:
            raise RuntimeError(f"{action}: {self.name} gets no gradient, as it has stop_gradient=True or is no float")
        return edge

    def numpy(self) -> Array:
        """A copy of the values."""
        return np.array(self.array, order="C")

    def item(self, *index: int) -> Any:
        return self.array.item(*index)

    def tolist(self) -> Any:
        return self.array.tolist()

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        # Writes through shared memory would escape the version counter, so sharing must be asked for.
        return np.array(self.array, dtype, copy=copy is not False)

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        return bool(self.array)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.size != 1:
            raise TypeError(f"only a tensor of one integer can serve as an integer, not {self.dtype}{self.shape}")
        return int(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __repr__(self) -> str:
        values = np.array2string(self.array, separator=", ", prefix=" " * 7)
        header = f"shape={self.shape}, dtype={self.dtype}, place={self.place}, stop_gradient={self._stop_gradient}"
        return f"Tensor({header},\n       {values})"

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles are leaves of their own, outside any graph and any flat storage."""
        links = ("node", "position", "accumulator", "slot", "base", "base_node", "_name")
        return {key: value for key, value in vars(self).items() if key not in links}
