"""Arithmetic and comparisons. Inputs broadcast; the engine sums each gradient back to its input's shape."""

import numpy as np

from dist_engine_ops.core.arrays import Array
from dist_engine_ops.core.registry import operator


@operator()
def add(x: Array, y: Array) -> Array:
    return np.add(x, y)


@add.gradient_of("x", "y")
def add_gradient(grad: Array) -> tuple[Array, Array]:
    return grad, grad


@operator()
def subtract(x: Array, y: Array) -> Array:
    return np.subtract(x, y)


@subtract.gradient_of("x")
def subtract_x_gradient(grad: Array) -> Array:
    return grad


@subtract.gradient_of("y")
def subtract_y_gradient(grad: Array) -> Array:
    return -grad


@operator()
def multiply(x: Array, y: Array) -> Array:
    return np.multiply(x, y)


@multiply.gradient_of("x")
def multiply_x_gradient(grad: Array, y: Array) -> Array:
    return grad * y


@multiply.gradient_of("y")
def multiply_y_gradient(grad: Array, x: Array) -> Array:
    return grad * x


@operator()
def divide(x: Array, y: Array) -> Array:
    return np.divide(x, y)


@divide.gradient_of("x")
def divide_x_gradient(grad: Array, y: Array) -> Array:
    return grad / y


@divide.gradient_of("y")
def divide_y_gradient(grad: Array, y: Array, output: Array) -> Array:
    return -grad * output / y


@operator(differentiable=False)
def floor_divide(x: Array, y: Array) -> Array:
    return np.floor_divide(x, y)


@operator()
def remainder(x: Array, y: Array) -> Array:
    return np.remainder(x, y)


@floor_divide.check
@remainder.check
def check_divisor(x: Array, y: Array) -> None:
    if np.result_type(x, y).kind != "f" and not np.all(y):
        raise ValueError("integer division by zero")


@remainder.gradient_of("x")
def remainder_x_gradient(grad: Array) -> Array:
    return grad


@remainder.gradient_of("y")
def remainder_y_gradient(grad: Array, x: Array, y: Array) -> Array:
    return -grad * floor_divide(x, y)


@operator()
def maximum(x: Array, y: Array) -> Array:
    return np.maximum(x, y)


@operator()
def minimum(x: Array, y: Array) -> Array:
    return np.minimum(x, y)


@maximum.gradient_of("x", "y")
def maximum_gradient(grad: Array, x: Array, y: Array) -> tuple[Array, Array]:
    shared = where(equal(x, y), grad / 2, grad)
    return where(less_than(x, y), 0, shared), where(less_than(y, x), 0, shared)


@minimum.gradient_of("x", "y")
def minimum_gradient(grad: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return maximum_gradient(grad, y, x)


@operator(constants=["low", "high"])
def clip(x: Array, low: Array | None, high: Array | None) -> Array:
    if low is not None and high is not None and np.any(low > high):
        raise ValueError("min must not exceed max")
    return np.clip(x, low, high)


@clip.gradient
def clip_gradient(grad: Array, x: Array, low: Array | None, high: Array | None) -> Array:
    grad = grad if low is None else where(less_equal(low, x), grad, 0)
    return grad if high is None else where(less_equal(x, high), grad, 0)


@operator()
def negative(x: Array) -> Array:
    return np.negative(x)


@negative.gradient
def negative_gradient(grad: Array) -> Array:
    return -grad


@operator()
def power(x: Array, y: Array) -> Array:
    return np.power(x, y)


@power.gradient_of("x")
def power_x_gradient(grad: Array, x: Array, y: Array) -> Array:
    # At x = y = 0 the exponent stays 0, or the slope of a constant would be 0 * inf.
    if isinstance(y, int | float):
        return grad * y * power(x, y - 1 if y else 0)
    return grad * y * power(x, where(not_equal(x, 0) | not_equal(y, 0), y - 1, y))


@power.gradient_of("y")
def power_y_gradient(grad: Array, x: Array, output: Array) -> Array:
    return grad * output * log(where(equal(x, 0), 1.0, x))


@operator()
def exp(x: Array) -> Array:
    return np.exp(x)


@exp.gradient
def exp_gradient(grad: Array, output: Array) -> Array:
    return grad * output


@operator()
def log(x: Array) -> Array:
    return np.log(x)


@log.gradient
def log_gradient(grad: Array, x: Array) -> Array:
    return grad / x


@operator()
def sqrt(x: Array) -> Array:
    return np.sqrt(x)


@sqrt.gradient
def sqrt_gradient(grad: Array, output: Array) -> Array:
    return grad / (2 * output)


@operator()
def tanh(x: Array) -> Array:
    return np.tanh(x)


@tanh.gradient
def tanh_gradient(grad: Array, output: Array) -> Array:
    return grad * (1 - output * output)


@operator(constants=["condition"])
def where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@where.gradient_of("x")
def where_x_gradient(grad: Array, condition: Array) -> Array:
    return where(condition, grad, 0)


@where.gradient_of("y")
def where_y_gradient(grad: Array, condition: Array) -> Array:
    return where(condition, 0, grad)


@operator()
def cast(x: Array, *, dtype: str) -> Array:
    return x.astype(dtype)


@cast.gradient
def cast_gradient(grad: Array) -> Array:
    return grad  # The engine casts every gradient to the dtype of its variable.


@operator(differentiable=False)
def equal(x: Array, y: Array) -> Array:
    return np.equal(x, y)


@operator(differentiable=False)
def not_equal(x: Array, y: Array) -> Array:
    return np.not_equal(x, y)


@operator(differentiable=False)
def less_than(x: Array, y: Array) -> Array:
    return np.less(x, y)


@operator(differentiable=False)
def less_equal(x: Array, y: Array) -> Array:
    return np.less_equal(x, y)


@operator(differentiable=False)
def bitwise_and(x: Array, y: Array) -> Array:
    return np.bitwise_and(x, y)


@operator(differentiable=False)
def bitwise_or(x: Array, y: Array) -> Array:
    return np.bitwise_or(x, y)


@operator(differentiable=False)
def bitwise_xor(x: Array, y: Array) -> Array:
    return np.bitwise_xor(x, y)


@operator(differentiable=False)
def isclose(x: Array, y: Array, *, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.isclose(x, y, rtol, atol, equal_nan)


@operator(differentiable=False)
def equal_all(x: Array, y: Array) -> Array:
    return np.array_equal(x, y)
