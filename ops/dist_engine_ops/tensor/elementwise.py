"""Arithmetic and comparisons. Inputs broadcast; the engine sums each gradient back to its input's shape."""

import functools
from collections.abc import Callable

import numpy as np

from dist_engine_ops.core.arrays import Array, converted
from dist_engine_ops.core.registry import operator, ufunc_operator
from dist_engine_ops.tensor.fusion import ElementwiseOperator, fused

BY_PRODUCTS = frozenset({*range(-12, 13), -0.5, 0.5, 1.5} - {0, 1})

add = ufunc_operator("add", np.add, ElementwiseOperator)
subtract = ufunc_operator("subtract", np.subtract, ElementwiseOperator)
multiply = ufunc_operator("multiply", np.multiply, ElementwiseOperator)
divide = ufunc_operator("divide", np.divide, ElementwiseOperator)
remainder = ufunc_operator("remainder", np.remainder, ElementwiseOperator)
maximum = ufunc_operator("maximum", np.maximum, ElementwiseOperator)
minimum = ufunc_operator("minimum", np.minimum, ElementwiseOperator)
negative = ufunc_operator("negative", np.negative)
power = ufunc_operator("power", np.power)
exp = ufunc_operator("exp", np.exp, ElementwiseOperator)
log = ufunc_operator("log", np.log, ElementwiseOperator)
sqrt = ufunc_operator("sqrt", np.sqrt)
tanh = ufunc_operator("tanh", np.tanh)
floor_divide = ufunc_operator("floor_divide", np.floor_divide, ElementwiseOperator, differentiable=False)
equal = ufunc_operator("equal", np.equal, differentiable=False)
not_equal = ufunc_operator("not_equal", np.not_equal, differentiable=False)
less_than = ufunc_operator("less_than", np.less, differentiable=False)
less_equal = ufunc_operator("less_equal", np.less_equal, differentiable=False)
bitwise_and = ufunc_operator("bitwise_and", np.bitwise_and, differentiable=False)
bitwise_or = ufunc_operator("bitwise_or", np.bitwise_or, differentiable=False)
bitwise_xor = ufunc_operator("bitwise_xor", np.bitwise_xor, differentiable=False)


@add.gradient_of("x", "y")
def add_gradient(grad: Array) -> tuple[Array, Array]:
    return grad, grad


@multiply.gradient_of("x")
@fused
def multiply_x_gradient(grad: Array, y: Array) -> Array:
    return grad * y


@multiply.gradient_of("y")
@fused
def multiply_y_gradient(grad: Array, x: Array) -> Array:
    return grad * x


@divide.gradient_of("x")
@fused
def divide_x_gradient(grad: Array, y: Array) -> Array:
    return grad / y


@divide.gradient_of("y")
@fused
def divide_y_gradient(grad: Array, y: Array, output: Array) -> Array:
    return -grad * output / y


@floor_divide.check
@remainder.check
def check_divisor(x: Array, y: Array) -> None:
    if np.result_type(x, y).kind != "f" and not np.all(y):
        raise ValueError("integer division by zero")


@remainder.gradient_of("y")
def remainder_y_gradient(grad: Array, x: Array, y: Array) -> Array:
    return -grad * floor_divide(x, y)


@maximum.gradient_of("x", "y")
@fused
def maximum_gradient(grad: Array, x: Array, y: Array) -> tuple[Array, Array]:
    shared = where(equal(x, y), grad / 2, grad)
    return where(less_than(x, y), 0, shared), where(less_than(y, x), 0, shared)


@minimum.gradient_of("x", "y")
def minimum_gradient(grad: Array, x: Array, y: Array) -> Array:
    return maximum_gradient(grad, y, x)


@operator(ElementwiseOperator, constants=["low", "high"])
def clip(x: Array, low: Array | None, high: Array | None) -> Array:
    return np.clip(x, low, high)


@clip.check
def check_clip(x: Array, low: Array | None, high: Array | None) -> None:
    if low is not None and high is not None and np.any(low > high):
        raise ValueError("min must not exceed max")


@clip.gradient
@fused
def clip_gradient(grad: Array, x: Array, low: Array | None, high: Array | None) -> Array:
    grad = grad if low is None else where(less_equal(low, x), grad, 0)
    return grad if high is None else where(less_equal(x, high), grad, 0)


@subtract.gradient
@remainder.gradient
def pass_gradient(grad: Array) -> Array:
    return grad


@subtract.gradient_of("y")
@negative.gradient
def negative_gradient(grad: Array) -> Array:
    return -grad


def raised(x: Array, exponent: float) -> Array:
    """To a whole or half power, by products. `pow` takes 10 times as long, and 100 times for a negative base."""
    if exponent < 0:
        return 1 / raised(x, -exponent)
    if exponent <= 1:
        return x if exponent == 1 else sqrt(x)
    if exponent % 2:
        return raised(x, exponent - 1) * x
    root = raised(x, exponent / 2)
    return root * root


@functools.cache
def power_by_products(exponent: float) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """The power and its gradient rule."""

    def power_gradient(grad: Array, x: Array) -> Array:
        return grad * exponent * raised(x, exponent - 1)

    return fused(lambda x: raised(x, exponent)), fused(power_gradient)


@power.fast
def power_fast(x: Array, y: Array) -> Array:
    return power_by_products(y)[0](x) if isinstance(y, int | float) and y in BY_PRODUCTS else NotImplemented


@power.gradient_of("x")
def power_x_gradient(grad: Array, x: Array, y: Array) -> Array:
    if isinstance(y, int | float) and y in BY_PRODUCTS:
        return power_by_products(y)[1](grad, x)
    if isinstance(y, int | float):
        return grad * y * power(x, y - 1) if y else where(False, grad, 0)
    # At y = 0 the exponent stays 0 for an x whose inverse may be infinite, or a constant's slope would be 0 * inf.
    return grad * y * power(x, where(not_equal(x * x, 0) | not_equal(y, 0), y - 1, y))


@power.gradient_of("y")
def power_y_gradient(grad: Array, x: Array, output: Array) -> Array:
    if isinstance(x, int | float) and output.dtype.kind == "c":
        x = complex(x)  # A negative base has a logarithm here.
    return grad * output * log(where(equal(x, 0), 1.0, x))


@exp.gradient
def exp_gradient(grad: Array, output: Array) -> Array:
    return grad * output


@log.gradient
def log_gradient(grad: Array, x: Array) -> Array:
    return grad / x


@sqrt.gradient
@fused
def sqrt_gradient(grad: Array, output: Array) -> Array:
    return grad / (2 * output)


@tanh.gradient
@fused
def tanh_gradient(grad: Array, output: Array) -> Array:
    return grad * (1 - output * output)


@operator(ElementwiseOperator, constants=["condition"])
def where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@where.gradient_of("x")
def where_x_gradient(grad: Array, condition: Array) -> Array:
    return where(condition, grad, 0)


@where.gradient_of("y")
def where_y_gradient(grad: Array, condition: Array) -> Array:
    return where(condition, 0, grad)


@operator(ElementwiseOperator)
def lerp(x: Array, y: Array, *, weight: float) -> Array:
    return x + (y - x) * weight


@lerp.gradient_of("x", "y")
@fused
def lerp_gradient(grad: Array, weight: float) -> tuple[Array, Array]:
    return grad - grad * weight, grad * weight


@operator()
def cast(x: Array, *, dtype: str) -> Array:
    return converted(x, dtype)


cast.gradient(pass_gradient)  # The engine casts every gradient to the dtype of its variable.


@operator(differentiable=False)
def isclose(x: Array, y: Array, *, rtol: float, atol: float, equal_nan: bool) -> Array:
    return np.isclose(x, y, rtol, atol, equal_nan)


@operator(differentiable=False)
def equal_all(x: Array, y: Array) -> Array:
    return np.array_equal(x, y)
