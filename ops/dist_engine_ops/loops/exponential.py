"""The exponential and its kin for vectors: the approximations for float32, and the C library's for float64."""

from typing import Any

import numpy as np
from numba.core import cgutils

from dist_engine_ops.loops import approximations
from dist_engine_ops.loops.compiler import intrinsic
from dist_engine_ops.loops.instructions import INDEX, Emitter
from dist_engine_ops.loops.lanes import Lanes
from dist_engine_ops.loops.processor import LANES


def of_lanes(name: str, x: Lanes) -> Any:
    if x.dtype == np.float32:
        return getattr(approximations, name)(x)
    emitter, builder = x.emitter, x.emitter.builder
    numbers = builder.bitcast(cgutils.alloca_once(builder, emitter.type), emitter.type.element.as_pointer())
    emitter.store(x.floats, numbers, INDEX(0))
    with cgutils.for_range(builder, INDEX(emitter.lanes), intp=INDEX) as lane:
        number = builder.gep(numbers, [lane.index])
        builder.store(emitter.call(name, emitter.type.element, builder.load(number)), number)
    return x.holding(emitter.load(numbers, INDEX(0)))


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(builder, vector.element, LANES)
        return of_lanes("exp", Lanes(emitter, np.dtype(vector.element.name), arguments[0])).value

    return vector(vector), generate
