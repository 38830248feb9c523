"""An ONNX graph under construction, and values whose arithmetic adds nodes to it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from dist_engine.base.extras import optional
from dist_engine.base.tree import tree_map
from dist_engine.program.formulas import Formula
from dist_engine_ops.core.arrays import Array

Size: TypeAlias = "int | Value"
Translation: TypeAlias = Callable[..., Any]
Function = TypeVar("Function", bound=Translation)

INT, BOOL, SINGLE = np.dtype("int64"), np.dtype("bool"), np.dtype("float32")
# ONNX Runtime has no float64 kernel for these.
SINGLE_ONLY = {"AveragePool", "Conv", "ConvTranspose", "Erf"}
SINGLE_ONLY |= {"Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}

TRANSLATIONS: dict[str, Translation] = {}


class UntranslatableError(ValueError):
    """Says why one call of an op has no ONNX form."""


def translation(function: Function) -> Function:
    """Register it for the operator of its name, whose inputs and attributes it takes after the graph."""
    TRANSLATIONS[function.__name__] = function
    return function


def numeric(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype to compute in. Runtimes have few kernels for narrow types, and ONNX has no arithmetic on booleans."""
    return np.promote_types(dtype, SINGLE) if dtype.kind == "f" else INT


def binary(kind: str, swapped: bool = False, dtype: np.dtype[Any] | None = None) -> Callable[["Value", Any], "Value"]:
    return lambda x, y: x.graph(kind, *((y, x) if swapped else (x, y)), dtype=dtype)


@dataclass(frozen=True, eq=False)
class Value:
    graph: "Graph"
    name: str
    dtype: np.dtype[Any]
    shape: tuple[Any, ...] | None = None  # As in VarDesc. Only the program's own variables have one.
    weak: bool = False  # It stands for a Python number, and so yields to the other operand's dtype.

    __add__, __sub__, __mul__, __truediv__ = binary("Add"), binary("Sub"), binary("Mul"), binary("Div")
    __radd__, __rsub__, __rmul__, __rtruediv__ = (binary(kind, swapped=True) for kind in ("Add", "Sub", "Mul", "Div"))
    __lt__, __le__, __gt__ = (binary(kind, dtype=BOOL) for kind in ("Less", "LessOrEqual", "Greater"))
    equals, __and__, __or__ = binary("Equal", dtype=BOOL), binary("And"), binary("Or")

    def __neg__(self) -> "Value":
        return self.graph("Neg", self)

    def __invert__(self) -> "Value":
        return self.graph("Not", self)

    def __abs__(self) -> "Value":
        return self.graph("Abs", self)

    def __bool__(self) -> bool:
        raise UntranslatableError("a setting that ONNX needs fixed follows the batch size")

    @property
    def ndim(self) -> int:
        assert self.shape is not None
        return len(self.shape)

    def size(self, axis: int) -> Size:
        if self.shape is not None and self.shape[axis] is not None:
            known: Size = self.graph.resolved(self.shape[axis])
            return known
        return self.graph("Gather", self.graph("Shape", self, dtype=INT), np.array(axis))

    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.ndim)]

    def to(self, dtype: Any) -> "Value":
        if self.dtype == dtype:
            return self
        return replace(self.graph("Cast", self, dtype=dtype, to=self.graph.element_type(dtype)), shape=self.shape)

    def reshape(self, sizes: Sequence[Size]) -> "Value":
        return self.graph("Reshape", self, sizes, allowzero=1)

    def expand(self, sizes: "Sequence[Size] | Value") -> "Value":
        return self.graph("Expand", self, sizes)

    def unsqueeze(self, *axes: int) -> "Value":
        return self.graph("Unsqueeze", self, axes) if axes else self

    def transpose(self, order: Sequence[int]) -> "Value":
        return self if list(order) == sorted(order) else self.graph("Transpose", self, perm=list(order))


class Graph:
    def __init__(self) -> None:
        self.onnx = optional("onnx", "onnx")
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.sizes: dict[str, Value] = {}  # What formulas refer to.
        self.prefix = "sizes"  # Of new names: the variable that is being computed.
        self.result = Value(self, "", INT)  # The dtype and the shape of that variable.
        self._numbers = itertools.count()
        self._constants: dict[tuple[Any, ...], Value] = {}

    def __call__(self, kind: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """A number among the inputs takes the dtype of the first value, as by default does the result."""
        inputs = tuple(each for each in inputs if each is not None)  # Only the last inputs are ever left out.
        values = sorted((each for each in inputs if isinstance(each, Value)), key=lambda each: each.weak)
        first = values[0].dtype if values else INT
        if kind in SINGLE_ONLY and first != SINGLE:
            return self(kind, *(each.to(SINGLE) for each in inputs), **attributes).to(first)
        return self.node(kind, [self.operand(each, first) for each in inputs], [dtype or first], **attributes)[0]

    def node(self, kind: str, inputs: Sequence[Value], dtypes: Sequence[Any], **attributes: Any) -> list[Value]:
        for attribute in attributes.values():
            for each in attribute if isinstance(attribute, list | tuple) else [attribute]:
                bool(each)  # A Value refuses.
        outputs = [Value(self, self._new_name(), np.dtype(dtype)) for dtype in dtypes]
        names = [each.name for each in inputs], [each.name for each in outputs]
        self.nodes.append(self.onnx.helper.make_node(kind, *names, name=outputs[0].name, **attributes))
        return outputs

    def operand(self, value: Any, dtype: Any) -> Value:
        if isinstance(value, list | tuple):
            return self.vector(value)
        if isinstance(value, np.ndarray):
            return self.constant(value)
        return value if isinstance(value, Value) and not value.weak else self.value(value, dtype)

    def value(self, value: Any, dtype: Any) -> Value:
        """A value or a number, in `dtype`."""
        if isinstance(value, Value):
            return replace(value.to(dtype), weak=False)
        return self.constant(np.array(value).astype(dtype))

    def vector(self, sizes: Sequence[Size]) -> Value:
        if not any(isinstance(size, Value) for size in sizes):
            return self.constant(np.array(sizes, INT))
        return self("Concat", *(size.unsqueeze(0) if isinstance(size, Value) else [size] for size in sizes), axis=0)

    def constant(self, array: Array) -> Value:
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.weight(self._new_name(), array)
        return self._constants[key]

    def weight(self, name: str, array: Array) -> Value:
        self.initializers.append(self.onnx.numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype, array.shape)

    def resolved(self, value: Any) -> Any:
        """`value` with a scalar in place of each formula."""
        return tree_map(self._resolved_leaf, value)

    def _resolved_leaf(self, value: Any) -> Any:
        if not isinstance(value, Formula):
            return value
        whole = all(
            isinstance(factor, int) and isinstance(power, int) and power > 0 for factor, _, power in value.terms
        )
        terms = []
        for factor, name, power in value.terms:
            size = self.sizes[name].to(INT if whole else "float64")
            raised = size if power == 1 else self("Pow", size, power)
            terms.append(raised if factor == 1 else raised * factor)
        total = sum(terms[1:], terms[0])
        return replace(total + value.constant if value.constant else total, shape=(), weak=True)

    def numbers(self, *values: Any) -> list[Value]:
        """The operands of arithmetic, in the dtype that its result is computed in."""
        return [self.value(value, numeric(self.result.dtype)) for value in values]

    def where(self, condition: Value, x: Any, y: Any) -> Value:
        dtype = next(each.dtype for each in (x, y, self.result) if isinstance(each, Value) and not each.weak)
        return self("Where", condition, *(self.value(each, numeric(dtype)) for each in (x, y)), dtype=numeric(dtype))

    def range(self, length: Size) -> Value:
        return replace(self("Range", self.value(0, INT), length, 1), shape=(None,))

    def full(self, sizes: Sequence[Size], value: Any, dtype: Any) -> Value:
        return self.value(value, dtype).expand(sizes)

    def reduce(self, kind: str, x: Value, axes: Sequence[int], keepdim: bool = False) -> Value:
        return self(f"Reduce{kind}", x, axes, keepdims=int(keepdim)) if axes else x

    def element_type(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _new_name(self) -> str:
        return f"{self.prefix}/{next(self._numbers)}"
