"""VarBase, known to users as Tensor: a value, its place in the graph, and its gradient.

The tracer, the backward engine and the tensor functions all build on this class. So the methods that call them are
only declared here, and `varbase` binds them.
"""

# Python 3.14 would look `int` and `bool` up in the finished class, which has attributes of those names.
from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dist_engine.imperative.core import aliases, debugging, spellings
from dist_engine.imperative.core.buckets import Slot
from dist_engine.imperative.core.dtypes import (
    DType,
    DTypeLike,
    as_dtype,
    require_real_parameter,
    warn_if_imaginary_part_is_lost,
)
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.core.graph import Accumulator, Edge, GradOpNode, Version
from dist_engine.imperative.core.hooks import HookHandle, Hooks
from dist_engine.imperative.core.place import Place, place_of
from dist_engine.imperative.core.sizes import ElementCount, ShapeList
from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.gpu import placed_like, to_host
from dist_engine_ops.core.selected_rows import SelectedRows
from dist_engine_ops.tensor.elementwise import cast
from dist_engine_ops.tensor.shapes import transpose

_numbers = itertools.count()
update_settings = Version()  # Counts the changes to any tensor's, so that an optimizer's step need not look at each.


class UpdateSetting:
    """An attribute of a tensor that its optimizer acts on."""

    def __init__(self, default: Any) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tensor: Any, owner: type) -> Any:
        return self.default if tensor is None else vars(tensor).get(self.name, self.default)

    def __set__(self, tensor: Any, value: Any) -> None:
        vars(tensor)[self.name] = value
        update_settings.bump(self.name)


class VarBase:
    # Defaults live on the class, as most variables are short-lived and never change them.
    node: GradOpNode | None = None  # The producer, and which of its outputs this is.
    position = 0
    accumulator: Accumulator | None = None
    base: VarBase | None = None  # For a view: the owner of the memory, and its producer when the view was taken.
    base_node: GradOpNode | None = None
    slot: Slot | None = None
    persistable = False
    learning_rate = UpdateSetting(1.0)  # A factor on the optimizer's.
    need_clip = UpdateSetting(True)
    regularizer = UpdateSetting(None)  # In place of the optimizer's weight decay.
    __pair__: tuple[str, str] | None = None  # The function that made it and the line, if PyTorch's would give a pair.
    _stop_gradient = True
    _name = ""

    __array_ufunc__ = None  # Makes `ndarray * tensor` reach __rmul__.
    __hash__ = object.__hash__  # By identity, though == compares elements.

    def __init__(self, array: Array, version: Version | None = None) -> None:
        """Wraps `array` without copying or converting it. `to_tensor` does both."""
        try:
            array.itemsize  # noqa: B018 (the cheapest check, as every operator makes tensors)
        except AttributeError:
            raise TypeError("Tensor() wraps an array. Write to_tensor(data) or zeros(shape).") from None
        self.array: Array = array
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
        return ShapeList(self.array.shape)

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> int:
        return ElementCount.of(self.array.size, self.array.shape)

    @property
    def place(self) -> Place:
        return place_of(self.array)

    @property
    def inplace_version(self) -> int:
        return self.version.count

    @property
    def is_leaf(self) -> bool:
        return self.node is None

    @property
    def stop_gradient(self) -> bool:
        if self.base is not None:
            self.edge()
        return self._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if bool(stop) != self.stop_gradient:
            if self.persistable and not stop:
                require_real_parameter(self.dtype)
            self._stop_gradient = bool(stop)
            self.base = None  # The user's setting wins over the base's history.
            if self.accumulator is not None:
                self.accumulator.frozen = bool(stop)

    @property
    def requires_grad(self) -> bool:
        return not self.stop_gradient

    @requires_grad.setter
    def requires_grad(self, requires: bool) -> None:
        if requires and self.dtype.kind not in "fc":
            raise TypeError(f"only a tensor of floats can get a gradient, and {self.name} holds {self.dtype}")
        self.stop_gradient = not requires

    trainable = requires_grad

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.requires_grad = requires_grad
        return self

    @property
    def data(self) -> VarBase:
        return self.detach()

    @data.setter
    def data(self, values: Any) -> None:
        self.__set_data__(values)

    @property
    def grad(self) -> Any:
        """None, SelectedRows, or a tensor that shares the stored gradient's memory until that is cleared."""
        if self.accumulator is None and self.node is not None and not self._stop_gradient:
            warn_user("grad is None for a tensor that is no leaf. Call retain_grads() on it before backward().")
        if self.accumulator is None or (stored := self.accumulator.gradient) is None:
            return None
        if isinstance(stored, SelectedRows):
            return stored
        gradient = VarBase(stored, self.accumulator.version)
        gradient.version.add_alias(gradient)
        gradient.name = f"{self.name}@GRAD"
        return gradient

    @grad.setter
    def grad(self, gradient: Any) -> None:
        if gradient is not None and not isinstance(gradient, SelectedRows):
            gradient = placed_like(np.asarray(gradient, self.dtype), self.array)
        if gradient is not None and list(gradient.shape) != self.shape:
            raise ValueError(f"a gradient of shape {list(gradient.shape)} does not fit a tensor of shape {self.shape}")
        accumulator = self.gradient_accumulator()
        if accumulator.gradient is None and gradient is not None:
            accumulator.frozen = False  # This one is not left over from before the freezing.
        aliases.release_gradient(accumulator)
        accumulator.assign(gradient)

    def holds_state(self) -> bool:
        """Whether it is a parameter, a saved buffer or a stored gradient."""
        return self.persistable or self._name.endswith("@GRAD")

    def attach(self, node: GradOpNode, position: int) -> None:
        self.node = node
        self.position = position
        self._stop_gradient = False

    def edge(self) -> Edge | None:
        """Where this variable's gradient goes, if it needs one."""
        if self.base is not None and self.base.node is not self.base_node:
            self.__follow_base__(self.base)
        if self._stop_gradient or (dtype := self.array.dtype).kind not in "fc":
            return None
        target = self.node or self.accumulator or self.gradient_accumulator()
        return Edge(target, self.position, self.array.shape, dtype)

    def gradient_accumulator(self) -> Accumulator:
        if self.accumulator is None:
            self.accumulator = Accumulator()
        return self.accumulator

    def clear_gradient(self, set_to_zero: bool = False) -> None:
        """Make `grad` None. With `set_to_zero`, a dense one becomes zeros."""
        if self.accumulator is not None:
            aliases.clear_gradient(self.accumulator, set_to_zero)

    clear_grad = clear_gradient

    def retain_grads(self) -> None:
        """Keep the gradient of a variable that is not a leaf. It does nothing to a leaf."""
        self.edge()  # A view first follows its base.
        if self.node is not None:
            self.node.retained[self.position] = weakref.ref(self.gradient_accumulator())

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

    def detach(self) -> VarBase:
        """The same memory, outside the graph."""
        alias = VarBase(self.array, self.version)
        self.version.add_alias(alias, self)
        return alias

    @property
    def T(self) -> VarBase:
        return transpose(self, order=tuple(reversed(range(self.ndim))))

    def astype(self, dtype: DTypeLike) -> VarBase:
        if (wanted := as_dtype(dtype)) == self.dtype:
            return self
        warn_if_imaginary_part_is_lost(self.dtype, wanted)
        return cast(self, dtype=wanted.name)

    def numpy(self) -> Array:
        """A copy of the values."""
        return np.array(to_host(self.array), order="C")

    def item(self, *index: int) -> Any:
        return self.array.item(*index)

    def tolist(self) -> Any:
        return self.array.tolist()

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        # Writes through shared memory would escape the version counter, so sharing must be asked for.
        return np.array(self._lent() if copy is False else to_host(self.array), dtype, copy=copy is not False)

    def __dlpack__(self, **options: Any) -> Any:
        return self._lent().__dlpack__(**options)

    def _lent(self) -> Array:
        """A view for another library. While that holds it, the memory must stay where it is."""
        view = self.array[...]
        self.version.add_alias(view, self)
        return view

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[VarBase]:
        if self.__pair__ is not None:
            spellings.check_unpacking(self.__pair__[0], len(self.array) if self.ndim else 0)
        return (self[row,] for row in range(len(self)))  # A tuple is never taken for half of a pair.

    def __bool__(self) -> bool:
        return bool(self.array)

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.size != 1:
            raise TypeError(f"only a tensor of one integer can serve as an integer, not {self.dtype}{self.shape}")
        return int(self)

    def __format__(self, specification: str) -> str:
        if specification:
            return format(self.item(), specification)
        return repr(self) if self.ndim else str(self.array.item())

    def __repr__(self) -> str:
        values = np.array2string(to_host(self.array), separator=", ", prefix=" " * 7)
        header = f"shape={self.shape}, dtype={self.dtype}, place={self.place}, stop_gradient={self._stop_gradient}"
        return f"Tensor({header},\n       {values})"

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles are leaves of their own, outside any graph and any flat storage."""
        links = ("node", "position", "accumulator", "slot", "base", "base_node", "_name", "__pair__")
        state = {key: value for key, value in vars(self).items() if key not in links}
        self.version.add_alias(self, self)  # A shallow copy will share the memory.
        owner = self.version.owner() if self.version.owner else None
        if owner is None or owner is self or not (owner.persistable or (owner.is_leaf and owner.requires_grad)):
            return state
        # An alias of a parameter or buffer is stored as a part of that one's array, so that their copies are tied too.
        if owner.array.flags.carray and (found := aliases.layout_in(self.array, owner.array)):
            state |= {"array": owner.array, "_layout": tuple(found)}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.version.add_alias(self)
        if layout := vars(self).pop("_layout", None):
            self.array = aliases.ViewLayout(*layout).view_of(self.array)
        elif self.version.owner is None:
            self.version.owner = weakref.ref(self)

    if TYPE_CHECKING:
        # Any other method is a tensor function that returns one tensor.
        def __getattr__(self, name: str) -> Callable[..., VarBase]: ...
        def __follow_base__(self, base: VarBase) -> None: ...
        def __set_data__(self, values: Any) -> None: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __eq__(self, other: Any) -> Any: ...
        def __ne__(self, other: Any) -> Any: ...
        def _unary(self) -> VarBase: ...
        def _binary(self, other: Any, /) -> VarBase: ...
        def _several(self, *args: Any, **kwargs: Any) -> list[VarBase]: ...
        def _other(self, *args: Any, **kwargs: Any) -> Any: ...

        __neg__ = __abs__ = __invert__ = _unary
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __rmatmul__ = _binary
        __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = _binary
        chunk = split = unbind = _several
        backward = nonzero = set_value = topk = _other
