"""Vectors of LANES numbers, for loops that LLVM does not vectorise well by itself.

They have `+ - * /` and comparisons, also with a number. `choose` takes the place of `if`.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from dist_engine_ops.loops.compiler import intrinsic
from dist_engine_ops.loops.instructions import Emitter
from dist_engine_ops.loops.processor import LANES


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Vector({element})")


class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), LANES))


register_model(Vector)(VectorModel)


def first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Numbers among the values take the type of the vector among them, in every lane."""
    element = first_vector(*kinds).element
    spread = Emitter(builder, element, LANES).spread
    return [
        value if isinstance(kind, Vector) else spread(context.cast(builder, value, kind, element))
        for kind, value in zip(kinds, values, strict=True)
    ]


def define(function: Any, emit: Callable[[Any, Any, Any], Any], result: Vector | None = None) -> None:
    def typer(left: Any, right: Any) -> Any:
        vector = first_vector(left, right)
        return None if vector is None else result or vector

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *as_vectors(context, builder, signature.args, arguments))

    type_callable(function)(lambda _: typer)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(generate)


def comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


for _function in (operator.add, operator.iadd):
    define(_function, ir.IRBuilder.fadd)
define(operator.sub, ir.IRBuilder.fsub)
define(operator.mul, ir.IRBuilder.fmul)
define(operator.truediv, ir.IRBuilder.fdiv)
for _function, _symbol in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.eq, "==")):
    define(_function, comparison(_symbol), Vector(types.boolean))
define(operator.ne, lambda builder, left, right: builder.fcmp_unordered("!=", left, right), Vector(types.boolean))
define(operator.or_, ir.IRBuilder.or_)


@intrinsic
def choose(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, lane by lane. It takes plain numbers of one type too."""
    vector = first_vector(chosen, otherwise)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = arguments[1:] if vector is None else as_vectors(context, builder, signature.args[1:], arguments[1:])
        return builder.select(arguments[0], *values)

    return (vector or chosen)(condition, chosen, otherwise), generate


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, total: Any) -> Any:
    """`first * second + total`, in one instruction where there is one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Emitter(builder, total.element, LANES).multiply_add(*arguments)

    return total(total, total, total), generate


@intrinsic
def permuted(_: Any, vector: Any, lanes: Any) -> Any:
    """`vector[lanes]`, for int32 lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Emitter(builder, vector.element, LANES).permute(*arguments)

    return vector(vector, lanes), generate


@intrinsic
def filled(_: Any, like: Any, number: Any) -> Any:
    """A vector of the type that `like` points to."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Emitter(builder, like.dtype, LANES).spread(arguments[1])

    return Vector(like.dtype)(like, like.dtype), generate


@intrinsic
def converted(_: Any, vector: Any, like: Any) -> Any:
    """To the type that `like` points to: floats as integers, the reverse, or float32 as float64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convert = builder.fptosi
        if isinstance(like.dtype, types.Float):
            convert = builder.fpext if isinstance(vector.element, types.Float) else builder.sitofp
        return convert(arguments[0], context.get_value_type(signature.return_type))

    return Vector(like.dtype)(vector, like), generate


@intrinsic
def load(_: Any, start: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Emitter(builder, start.dtype, LANES).load(*arguments)

    return Vector(start.dtype)(start, types.intp), generate


@intrinsic
def store(_: Any, vector: Any, start: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        Emitter(builder, start.dtype, LANES).store(*arguments)

    return types.none(Vector(start.dtype), start, types.intp), generate


@intrinsic
def load_some(_: Any, start: Any, offset: Any, count: Any) -> Any:
    """Reads at most `count` elements. Further lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(builder, start.dtype, LANES)
        result = cgutils.alloca_once(builder, emitter.type)
        emitter.up_to(arguments[2], lambda mask: builder.store(emitter.load(arguments[0], arguments[1], mask), result))
        return builder.load(result)

    return Vector(start.dtype)(start, types.intp, types.intp), generate


@intrinsic
def store_some(_: Any, vector: Any, start: Any, offset: Any, count: Any) -> Any:
    """Writes at most `count` elements."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emitter = Emitter(builder, start.dtype, LANES)
        emitter.up_to(arguments[3], lambda mask: emitter.store(arguments[0], arguments[1], arguments[2], mask))

    return types.none(Vector(start.dtype), start, types.intp, types.intp), generate


@intrinsic
def first_lanes(_: Any, count: Any) -> Any:
    """A condition that holds in the first `count` lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return Emitter(builder, types.int32, LANES).first_lanes(arguments[0])

    return Vector(types.boolean)(types.intp), generate


def over_lanes(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def definition(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return Emitter(builder, vector.element, LANES).over_lanes(partial(combine, builder), arguments[0])

        return vector.element(vector), generate

    return intrinsic(definition)


sum_of_lanes = over_lanes(ir.IRBuilder.fadd)
# Unspecified if a lane is NaN.
largest_lane = over_lanes(lambda builder, one, other: builder.select(builder.fcmp_ordered(">", one, other), one, other))
