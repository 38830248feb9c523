"""VarBase, known to users as Tensor."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from dist_engine.imperative.core import backward, inplace
from dist_engine.imperative.core import tracer as tracing
from dist_engine.imperative.core.dtypes import DTypeLike, as_dtype
from dist_engine.imperative.core.graph import Edge, GradOpNode
from dist_engine.imperative.core.place import Place, as_place
from dist_engine.imperative.core.variable import Variable
from dist_engine.imperative.functions import arithmetic, indexing, logic, ordering, products, reductions, shapes, unary
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.core.selected_rows import SelectedRows
from dist_engine_ops.tensor.elementwise import cast


class VarBase(Variable):
    base: "VarBase | None" = None  # For a view: the owner of the memory, and its producer when the view was taken.
    base_node: GradOpNode | None = None

    __array_ufunc__ = None  # Makes `ndarray * tensor` reach __rmul__.
    __hash__ = Variable.__hash__

    def __trace__(self, op: Operator, inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple["VarBase", ...]:
        return tracing.tracer.trace(op, inputs, attributes)

    def edge(self) -> Edge | None:
        if self.base is not None and self.base.node is not self.base_node:
            inplace.follow_base(self, self.base)
        return Variable.edge(self)

    @property
    def stop_gradient(self) -> bool:
        if self.base is not None:
            self.edge()
        return self._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        if bool(stop) != self.stop_gradient:
            self._stop_gradient, self.base = bool(stop), None  # The user's setting wins over the base's history.

    @property
    def grad(self) -> Any:
        """None, a tensor that shares the stored gradient's memory, or SelectedRows for a sparse one."""
        if self.accumulator is None or (stored := self.accumulator.gradient) is None:
            return None
        if isinstance(stored, SelectedRows):
            return stored
        gradient = VarBase(stored, self.accumulator.version)
        gradient.name = f"{self.name}@GRAD"
        return gradient

    @grad.setter
    def grad(self, gradient: Any) -> None:
        if gradient is not None and not isinstance(gradient, SelectedRows):
            gradient = np.asarray(gradient, self.dtype)
        if gradient is not None and list(gradient.shape) != self.shape:
            raise ValueError(f"a gradient of shape {list(gradient.shape)} does not fit a tensor of shape {self.shape}")
        self.gradient_accumulator().assign(gradient)

    def backward(self, grad_tensor: "VarBase | None" = None, retain_graph: bool = False) -> None:
        backward.backward_from(self, grad_tensor, retain_graph)

    def detach(self) -> "VarBase":
        """The same memory, outside the graph."""
        return VarBase(self.array, self.version)

    @property
    def T(self) -> "VarBase":
        return shapes.transpose(self, range(self.ndim)[::-1])

    def astype(self, dtype: DTypeLike) -> "VarBase":
        return self if (wanted := as_dtype(dtype)) == self.dtype else cast(self, dtype=wanted.name)

    def to(self, device: Any = None, dtype: DTypeLike = None, blocking: bool = True) -> "VarBase":
        """Move to a place, convert to a dtype, or both. A copy on the CPU is done on return, `blocking` or not."""
        if isinstance(device, VarBase):
            return self.astype(device.dtype)
        if isinstance(device, Place) or device is None or str(device).partition(":")[0] in ("cpu", "gpu", "cuda"):
            as_place(device)
            return self if dtype is None or isinstance(dtype, bool) else self.astype(dtype)
        return self.astype(device)

    def cpu(self) -> "VarBase":
        return self

    def set_value(self, value: Any) -> None:
        """Overwrite the values, with no record in the graph."""
        array = np.asarray(value.array if isinstance(value, VarBase) else value)
        if array.shape != self.array.shape:
            raise ValueError(f"set_value: a value of shape {list(array.shape)} does not fit {self.name}{self.shape}")
        if not np.can_cast(array.dtype, self.dtype, "same_kind"):
            raise TypeError(f"set_value: {array.dtype} values do not fit {self.name}, which is {self.dtype}")
        inplace.write(self, "set_value", ..., array)

    def copy_(self, source: Any, blocking: bool = True) -> Self:
        indexing.set_item(self, ..., source, name="copy_")
        return self

    def fill_(self, value: float) -> Self:
        indexing.set_item(self, ..., value, name="fill_")
        return self

    def zero_(self) -> Self:
        return self.fill_(0)

    def add_(self, y: Any) -> Self:
        inplace.overwrite(self, "add_", arithmetic.add, y)
        return self

    def subtract_(self, y: Any) -> Self:
        inplace.overwrite(self, "subtract_", arithmetic.subtract, y)
        return self

    def multiply_(self, y: Any) -> Self:
        inplace.overwrite(self, "multiply_", arithmetic.multiply, y)
        return self

    def scale_(self, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True) -> Self:
        inplace.overwrite(self, "scale_", arithmetic.scale, scale, bias, bias_after_scale)
        return self

    def __iter__(self) -> Iterator["VarBase"]:
        return (self[row] for row in range(len(self)))

    def __radd__(self, other: Any) -> "VarBase":
        return arithmetic.add(other, self)

    def __rsub__(self, other: Any) -> "VarBase":
        return arithmetic.subtract(other, self)

    def __rmul__(self, other: Any) -> "VarBase":
        return arithmetic.multiply(other, self)

    def __rtruediv__(self, other: Any) -> "VarBase":
        return arithmetic.divide(other, self)

    def __rfloordiv__(self, other: Any) -> "VarBase":
        return arithmetic.floor_divide(other, self)

    def __rmod__(self, other: Any) -> "VarBase":
        return arithmetic.remainder(other, self)

    def __rpow__(self, other: Any) -> "VarBase":
        return arithmetic.pow(other, self)

    def __rmatmul__(self, other: Any) -> "VarBase":
        return products.matmul(other, self)

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else logic.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else logic.not_equal(self, other)

    # Functions that are methods too.
    __getitem__ = indexing.get_item
    __setitem__ = indexing.set_item
    __add__ = add = arithmetic.add
    __sub__ = subtract = arithmetic.subtract
    __mul__ = multiply = arithmetic.multiply
    __truediv__ = divide = arithmetic.divide
    __floordiv__ = floor_divide = arithmetic.floor_divide
    __mod__ = mod = remainder = arithmetic.remainder
    __pow__ = pow = arithmetic.pow
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    clip = arithmetic.clip
    scale = arithmetic.scale
    where = arithmetic.where
    masked_fill = arithmetic.masked_fill
    equal = logic.equal
    not_equal = logic.not_equal
    __lt__ = less_than = logic.less_than
    __le__ = less_equal = logic.less_equal
    __gt__ = greater_than = logic.greater_than
    __ge__ = greater_equal = logic.greater_equal
    __and__ = __rand__ = bitwise_and = logic.bitwise_and
    __or__ = __ror__ = bitwise_or = logic.bitwise_or
    __xor__ = __rxor__ = bitwise_xor = logic.bitwise_xor
    __invert__ = bitwise_not = logic.bitwise_not
    logical_and = logic.logical_and
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
    logical_not = logic.logical_not
    isclose = logic.isclose
    allclose = logic.allclose
    equal_all = logic.equal_all
    cast = unary.cast
    __neg__ = neg = arithmetic.neg
    __abs__ = abs = unary.abs
    sign = unary.sign
    floor = unary.floor
    ceil = unary.ceil
    round = unary.round
    square = unary.square
    reciprocal = unary.reciprocal
    exp = arithmetic.exp
    expm1 = unary.expm1
    log = arithmetic.log
    log1p = unary.log1p
    sqrt = arithmetic.sqrt
    rsqrt = unary.rsqrt
    sin = unary.sin
    cos = unary.cos
    tanh = arithmetic.tanh
    erf = unary.erf
    isnan = unary.isnan
    isinf = unary.isinf
    isfinite = unary.isfinite
    __matmul__ = matmul = products.matmul
    bmm = products.bmm
    dot = products.dot
    outer = products.outer
    sum = reductions.sum
    mean = reductions.mean
    prod = reductions.prod
    amax = max = reductions.max
    amin = min = reductions.min
    all = reductions.all
    any = reductions.any
    var = reductions.var
    std = reductions.std
    logsumexp = reductions.logsumexp
    cumsum = reductions.cumsum
    norm = reductions.norm
    argmax = ordering.argmax
    argmin = ordering.argmin
    argsort = ordering.argsort
    sort = ordering.sort
    topk = ordering.topk
    nonzero = ordering.nonzero
    reshape = shapes.reshape
    transpose = shapes.transpose
    t = shapes.t
    flatten = shapes.flatten
    squeeze = shapes.squeeze
    unsqueeze = shapes.unsqueeze
    split = shapes.split
    chunk = shapes.chunk
    unbind = shapes.unbind
    broadcast_to = expand = shapes.expand
    expand_as = shapes.expand_as
    tile = shapes.tile
    repeat_interleave = shapes.repeat_interleave
    flip = shapes.flip
    roll = shapes.roll
    tril = shapes.tril
    triu = shapes.triu
    numel = shapes.numel
    clone = shapes.clone
    gather = indexing.gather
    index_select = indexing.index_select
    take_along_axis = indexing.take_along_axis
    masked_select = indexing.masked_select
