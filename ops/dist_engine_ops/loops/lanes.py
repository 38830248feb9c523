"""A stand-in for arrays, on which NumPy's functions emit vector instructions. A plain kernel so writes its own loop."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.lib.mixins import NDArrayOperatorsMixin

from dist_engine_ops.loops.instructions import Emitter

Definition = Callable[..., Any]
DEFINITIONS: dict[Any, Definition] = {}  # By NumPy's function or by an operator's name.
FUSING = ("contract",)


class NotVectorisableError(Exception):
    """The function has no definition in vectors, so NumPy must compute it."""


def defines(function: Any, float32_only: bool = False) -> Callable[[Definition], Definition]:
    def register(definition: Definition) -> Definition:
        def checked(x: Any, *others: Any) -> Any:
            if float32_only and x.dtype != np.float32:
                raise NotVectorisableError(function)
            return definition(x, *others)

        DEFINITIONS[function] = checked
        return definition

    return register


class Lanes(NDArrayOperatorsMixin):
    """One vector of floats or of truth values. `dtype` is that of the loop's floats."""

    def __init__(self, emitter: Emitter, dtype: np.dtype[Any], value: Any) -> None:
        self.emitter, self.dtype, self.value = emitter, dtype, value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:
        return self.__array_function__(ufunc, (), inputs, {})

    def __array_function__(self, function: Any, kinds: Any, inputs: Any, keywords: Any) -> Any:
        if function not in DEFINITIONS:
            raise NotVectorisableError(function.__name__)
        return DEFINITIONS[function](*map(self.lifted, inputs))

    def __trace__(self, op: Any, inputs: tuple[Any, ...], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        return (DEFINITIONS.get(op.name, op.kernel)(*inputs, **attributes),)

    def __bool__(self) -> bool:
        raise TypeError("a fused function cannot branch on a value; use `where`")

    def holding(self, value: Any) -> "Lanes":
        return Lanes(self.emitter, self.dtype, value)

    def lifted(self, value: Any) -> Any:
        """A number as a constant vector."""
        return value if isinstance(value, Lanes | None) else self.holding(self.emitter.constant(float(value)))

    @property
    def floats(self) -> Any:
        is_float = self.value.type == self.emitter.type
        return self.value if is_float else self.emitter.builder.uitofp(self.value, self.emitter.type)

    @property
    def truths(self) -> Any:
        is_float = self.value.type == self.emitter.type
        return self.emitter.builder.fcmp_unordered("!=", self.value, self.emitter.zero) if is_float else self.value

    def call(self, intrinsic: str, *others: "Lanes") -> "Lanes":
        operands = [each.floats for each in (self, *others)]
        return self.holding(self.emitter.call(f"llvm.{intrinsic}.{self.emitter.suffix}", self.emitter.type, *operands))


def arithmetic(instruction: Any) -> Definition:
    return lambda x, y: x.holding(instruction(x.emitter.builder, x.floats, y.floats, flags=FUSING))


def comparison(instruction: Any, symbol: str) -> Definition:
    return lambda x, y: x.holding(instruction(x.emitter.builder, symbol, x.floats, y.floats))


def logic(instruction: Any) -> Definition:
    return lambda x, *others: x.holding(instruction(x.emitter.builder, *(each.truths for each in (x, *others))))


def intrinsic(name: str) -> Definition:
    return lambda x, *others: x.call(name, *others)


DEFINITIONS |= {
    np.add: arithmetic(ir.IRBuilder.fadd),
    np.subtract: arithmetic(ir.IRBuilder.fsub),
    np.multiply: arithmetic(ir.IRBuilder.fmul),
    np.divide: arithmetic(ir.IRBuilder.fdiv),
    np.less: comparison(ir.IRBuilder.fcmp_ordered, "<"),
    np.less_equal: comparison(ir.IRBuilder.fcmp_ordered, "<="),
    np.greater: comparison(ir.IRBuilder.fcmp_ordered, ">"),
    np.greater_equal: comparison(ir.IRBuilder.fcmp_ordered, ">="),
    np.equal: comparison(ir.IRBuilder.fcmp_ordered, "=="),
    np.not_equal: comparison(ir.IRBuilder.fcmp_unordered, "!="),
    np.bitwise_and: logic(ir.IRBuilder.and_),
    np.bitwise_or: logic(ir.IRBuilder.or_),
    np.invert: logic(ir.IRBuilder.not_),
    np.absolute: intrinsic("fabs"),
    np.floor: intrinsic("floor"),
    np.sqrt: intrinsic("sqrt"),
    np.copysign: intrinsic("copysign"),
    np.negative: lambda x: x.holding(x.emitter.builder.fneg(x.floats)),
    np.where: lambda holds, x, y: x.holding(x.emitter.builder.select(holds.truths, x.floats, y.floats)),
    np.maximum: lambda x, y: np.where((x > y) | (x != x), x, y),
    np.minimum: lambda x, y: np.where((x < y) | (x != x), x, y),
    np.sign: lambda x: np.where(x > 0, 1, np.where(x < 0, -1, abs(x))),
}


@defines(np.clip)
def clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def unless(rare: Any, slowly: Callable[[], Any], usual: Any) -> Any:
    """`np.where(rare, slowly(), usual)`, which runs the slow code only for a vector that needs it."""
    builder, bits = usual.emitter.builder, ir.IntType(usual.emitter.lanes)
    result = cgutils.alloca_once_value(builder, usual.floats)
    with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", builder.bitcast(rare.truths, bits), bits(0))):
        builder.store(builder.select(rare.truths, slowly().floats, usual.floats), result)
    return usual.holding(builder.load(result))


def fmod(x: Any, y: Any) -> Any:
    """Exact, like the C library's, which takes the quotients that are too large to round exactly."""
    times = np.floor(abs(x) / abs(y))
    rest: Any = (-times).call("fma", abs(y), abs(x))
    is_exact = (times < 2.0 ** np.finfo(x.dtype).nmant) & (abs(y) < np.inf)
    usual = np.copysign(np.where(rest < 0, rest + abs(y), rest), x)
    return unless(~is_exact, lambda: x.holding(x.emitter.builder.frem(x.floats, y.floats)), usual)


def has_other_sign(rest: Any, y: Any) -> Any:
    return (rest != 0) & ((rest < 0) != (y < 0))


@defines(np.remainder)
def remainder(x: Any, y: Any) -> Any:
    rest = fmod(x, y)
    return np.where(has_other_sign(rest, y), rest + y, np.copysign(rest, y))


@defines(np.floor_divide)
def floor_divide(x: Any, y: Any) -> Any:
    """By way of the remainder, as NumPy's is: `x / y` can round up to a whole number."""
    rest = fmod(x, y)
    near = (x - rest) / y - has_other_sign(rest, y)
    whole = np.floor(near) + (near - np.floor(near) > 0.5)
    return np.where(y == 0, x / y, np.copysign(whole, x / y))
