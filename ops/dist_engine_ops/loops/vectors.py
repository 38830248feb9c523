"""An explicit SIMD vector for loops that must keep their sums in registers.

LLVM lowers the one width to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from dist_engine_ops.loops.compiler import intrinsic

VECTOR_BYTES = 64


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element, self.lanes = element, VECTOR_BYTES * 8 // element.bitwidth
        super().__init__(name=f"Vector({element})")


class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.lanes))


register_model(Vector)(VectorModel)


def address(context: Any, builder: Any, array_type: Any, array: Any, *offsets: Any) -> Any:
    pointer = context.make_array(array_type)(context, builder, array).data
    for offset in offsets:
        pointer = builder.gep(pointer, [offset])
    return pointer


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at a flat offset of a dense array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = context.get_value_type(signature.return_type)
        pointer = builder.bitcast(address(context, builder, array, *arguments), vector_type.as_pointer())
        return builder.load(pointer, align=1, typ=vector_type)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, vector: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(address(context, builder, array, *arguments[1:]), arguments[0].type.as_pointer())
        builder.store(arguments[0], pointer, align=1)

    return types.none(vector, array, types.intp), generate


@intrinsic
def multiply_add(_: Any, total: Any, vector: Any, array: Any, base: Any, offset: Any) -> Any:
    """`total + vector * array[base + offset]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type, lane = arguments[0].type, ir.IntType(32)
        scalar = builder.load(address(context, builder, array, *arguments[2:]))
        first_lane = builder.insert_element(ir.Constant(vector_type, None), scalar, lane(0))
        spread = builder.shuffle_vector(first_lane, first_lane, ir.Constant(ir.VectorType(lane, total.lanes), None))
        name = f"llvm.fmuladd.v{total.lanes}f{total.element.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector_type, [vector_type] * 3), name)
        return builder.call(function, [spread, arguments[1], arguments[0]])

    return total(total, vector, array, types.intp, types.intp), generate
