"""Activation functions."""

import math

import numpy as np

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.inplace import overwrite
from dist_engine.imperative.functions.arithmetic import safe_to_save
from dist_engine.imperative.functions.conversion import as_float, as_tensor, axis_of, promoted
from dist_engine.imperative.functions.registry import in_place_form
from dist_engine.imperative.functions.sampling import rand_like
from dist_engine.imperative.varbase import FUNCTIONS, VarBase
from dist_engine.nn.functional.formats import is_channels_last
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.nn import activations
from dist_engine_ops.nn import softmax as softmax_ops

__all__ = [
    "celu",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_sigmoid",
    "log_softmax",
    "maxout",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softmax_",
    "softplus",
    "softshrink",
    "softsign",
    "swish",
    "tanh_",
    "tanhshrink",
    "thresholded_relu",
    "thresholded_relu_",
]

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


def relu(x: VarBase) -> VarBase:
    return activations.relu(as_float(x))


def leaky_relu(x: VarBase, negative_slope: float = 0.01) -> VarBase:
    return activations.leaky_relu(as_float(x), slope=float(negative_slope))


def prelu(x: VarBase, weight: VarBase, data_format: str = "NCHW") -> VarBase:
    """`weight` is the slope below 0: one for all, or one for each channel. `data_format` may be of any rank."""
    x, weight = as_float(x), as_tensor(weight)
    axis = x.ndim - 1 if is_channels_last(data_format) else 1
    if weight.shape in ([], [1]):
        slopes = weight.reshape([])
    elif x.ndim > 1 and weight.shape == [x.shape[axis]]:
        slopes = weight.reshape([-1, *[1] * (x.ndim - axis - 1)])
    else:
        raise ValueError(f"prelu at {user_line()}: weight {weight.shape} does not fit the channels of {x.shape}")
    output: VarBase = activations.prelu(*promoted(x, slopes))
    return output


def hardtanh(x: VarBase, min: float = -1.0, max: float = 1.0) -> VarBase:
    if min > max:
        raise ValueError(f"hardtanh at {user_line()}: min {min} exceeds max {max}")
    return activations.clipped_line(as_float(x), slope=1.0, offset=0.0, low=float(min), high=float(max))


def relu6(x: VarBase) -> VarBase:
    return hardtanh(x, 0, 6)


def hardsigmoid(x: VarBase, slope: float = 0.1666667, offset: float = 0.5) -> VarBase:
    return activations.clipped_line(as_float(x), slope=float(slope), offset=float(offset), low=0.0, high=1.0)


def hardswish(x: VarBase) -> VarBase:
    return activations.hardswish(as_float(x))


def thresholded_relu(x: VarBase, threshold: float = 1.0, value: float = 0.0) -> VarBase:
    x = as_float(x)
    return x.masked_fill(x <= threshold, value)


def hardshrink(x: VarBase, threshold: float = 0.5) -> VarBase:
    x = as_float(x)
    return x.masked_fill(activations.is_small(x, threshold=float(threshold)), 0)


def softshrink(x: VarBase, threshold: float = 0.5) -> VarBase:
    if threshold < 0:
        raise ValueError(f"softshrink's threshold must not be negative, and is {threshold}")
    return as_tensor(activations.softshrink(safe_to_save(as_float(x)), float(threshold)))


def _exponential_linear(x: VarBase, alpha: float, width: float) -> VarBase:
    output: VarBase = activations.exponential_linear(safe_to_save(as_float(x)), float(alpha), float(width))
    return output


def elu(x: VarBase, alpha: float = 1.0) -> VarBase:
    return _exponential_linear(x, alpha, 1)


def celu(x: VarBase, alpha: float = 1.0) -> VarBase:
    if alpha == 0:
        raise ValueError("celu's alpha must not be 0")
    return _exponential_linear(x, alpha, alpha)


def selu(x: VarBase, scale: float = SELU_SCALE, alpha: float = SELU_ALPHA) -> VarBase:
    return elu(x, alpha).multiply(scale)


def gelu(x: VarBase, approximate: bool | str = False) -> VarBase:
    """`approximate` selects the tanh form. It may also be written "tanh" or "none"."""
    if approximate not in (True, False, "tanh", "none"):
        raise ValueError(f"gelu's approximate must be True, False, 'tanh' or 'none', not {approximate!r}")
    return activations.gelu(as_float(x), approximate=approximate in (True, "tanh"))


def silu(x: VarBase) -> VarBase:
    return activations.silu(as_float(x))


def swish(x: VarBase) -> VarBase:
    return silu(x)


def sigmoid(x: VarBase) -> VarBase:
    return activations.sigmoid(as_float(x))


def softplus(x: VarBase, beta: float = 1, threshold: float = 20) -> VarBase:
    return activations.softplus(as_float(x), beta=float(beta), threshold=float(threshold))


def log_sigmoid(x: VarBase) -> VarBase:
    """This is `-softplus(-x)`."""
    return softplus(x, beta=-1, threshold=math.inf)


def mish(x: VarBase) -> VarBase:
    return as_tensor(activations.mish(as_float(x)))


def softsign(x: VarBase) -> VarBase:
    return as_tensor(activations.softsign(as_float(x)))


def tanhshrink(x: VarBase) -> VarBase:
    x = as_float(x)
    return x.subtract(x.tanh())


def _equal_groups(name: str, x: VarBase, axis: int, count: int) -> int:
    """The axis, counted from the front, if its length divides by `count`."""
    axis = axis_of(name, axis, x.ndim)
    if count < 1 or x.shape[axis] % count:
        raise ValueError(f"{name} at {user_line()}: axis {axis} of {x.shape} does not divide by {count}")
    return axis


def glu(x: VarBase, axis: int = -1) -> VarBase:
    """The first half along `axis`, times the sigmoid of the second."""
    x = as_float(x)
    values, gates = x.chunk(2, _equal_groups("glu", x, axis, 2))
    return values.multiply(sigmoid(gates))


def maxout(x: VarBase, groups: int, axis: int = 1) -> VarBase:
    """The largest of each run of `groups` channels. Of equal ones, the first gets the gradient."""
    x = as_float(x)
    axis = _equal_groups("maxout", x, axis, groups)
    runs = x.unflatten(axis, [x.shape[axis] // groups, groups])
    return runs.take_along_axis(runs.argmax(axis + 1, keepdim=True), axis + 1).squeeze(axis + 1)


def normalized(op: Operator, x: VarBase, axis: int, dtype: DTypeLike) -> VarBase:
    x = as_float(x if dtype is None else as_tensor(x).astype(dtype))
    axis = axis_of(op.name, axis, max(x.ndim, 1))
    return op(x, axis=axis) if x.ndim else op(x[None], axis=0)[0]


def softmax(x: VarBase, axis: int = -1, dtype: DTypeLike = None) -> VarBase:
    return normalized(softmax_ops.softmax, x, axis, dtype)


def log_softmax(x: VarBase, axis: int = -1, dtype: DTypeLike = None) -> VarBase:
    return normalized(softmax_ops.log_softmax, x, axis, dtype)


def gumbel_softmax(x: VarBase, temperature: float = 1.0, hard: bool = False, axis: int = -1) -> VarBase:
    """With `hard`, the result is one-hot and the gradient still that of the softmax."""
    if not temperature > 0:
        raise ValueError(f"gumbel_softmax's temperature must be positive, not {temperature}")
    x = as_float(x)
    noise = -(-rand_like(x).clip(min=np.finfo(x.dtype).tiny).log()).log()
    soft = softmax((x + noise) / temperature, axis)
    if not hard:
        return soft
    largest = soft == soft.max(axis, keepdim=True)
    first = largest & (largest.astype("int64").cumsum(axis).reshape(x.shape) == 1)
    return soft.subtract(soft.detach()).add(first)


elu_ = in_place_form(elu, overwrite)
hardtanh_ = in_place_form(hardtanh, overwrite)
leaky_relu_ = in_place_form(leaky_relu, overwrite)
relu_ = in_place_form(relu, overwrite)
softmax_ = in_place_form(softmax, overwrite)
tanh_ = FUNCTIONS["tanh_"]
thresholded_relu_ = in_place_form(thresholded_relu, overwrite)
