"""Between complex numbers and their parts."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator, ufunc_operator
from dist_engine_ops.tensor.elementwise import equal, where
from dist_engine_ops.tensor.layouts import contiguous, dense_copy, is_large

conjugate = ufunc_operator("conjugate", np.conjugate)


@conjugate.gradient
def conjugate_gradient(grad: Array) -> Array:
    return conjugate(grad)


# Both copy, since the engine follows a write through a view only if the view has the elements of its base.
@operator()
def as_complex(x: Array) -> Array:
    if x.dtype not in (np.float32, np.float64) or x.shape[-1:] != (2,):
        raise ValueError("the input must be float32 or float64, with a last axis of length 2")
    return dense_copy(x).view(np.promote_types(x.dtype, np.complex64)).reshape(x.shape[:-1])


@operator()
def as_real(x: Array) -> Array:
    if x.dtype.kind != "c":
        raise TypeError("the input must be complex")
    return dense_copy(x[..., None]).view(np.finfo(x.dtype).dtype)


@as_complex.gradient
def as_complex_gradient(grad: Array) -> Array:
    if is_large(grad):  # Nothing writes into a gradient, so a view serves.
        return contiguous(grad)[..., None].view(grad.real.dtype)
    return as_real(grad)


@as_real.gradient
def as_real_gradient(grad: Array) -> Array:
    if is_large(grad):
        return contiguous(grad).view(np.promote_types(grad.dtype, np.complex64))[..., 0]
    return as_complex(grad)


@operator()
def angle(x: Array) -> Array:
    return np.angle(x)


@angle.gradient
def angle_gradient(grad: Array, x: Array) -> Array:
    # Zero has no angle. A slope of zero keeps NaN out of the weights.
    is_zero = equal(x, 0)
    return where(is_zero, 0, grad) * 1j / conjugate(where(is_zero, 1, x))
