"""Activation functions."""

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.functions.conversion import as_float, as_tensor, axis_of
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.registry import Operator
from dist_engine_ops.nn import activations

__all__ = ["gelu", "leaky_relu", "log_softmax", "relu", "sigmoid", "silu", "softmax", "softplus"]


def relu(x: VarBase) -> VarBase:
    return activations.relu(as_float(x))


def leaky_relu(x: VarBase, negative_slope: float = 0.01) -> VarBase:
    return activations.leaky_relu(as_float(x), slope=float(negative_slope))


def gelu(x: VarBase, approximate: bool | str = False) -> VarBase:
    """`approximate` selects the tanh form. It may also be written "tanh" or "none"."""
    if approximate not in (True, False, "tanh", "none"):
        raise ValueError(f"gelu's approximate must be True, False, 'tanh' or 'none', not {approximate!r}")
    return activations.gelu(as_float(x), approximate=approximate in (True, "tanh"))


def silu(x: VarBase) -> VarBase:
    return activations.silu(as_float(x))


def sigmoid(x: VarBase) -> VarBase:
    return activations.sigmoid(as_float(x))


def softplus(x: VarBase, beta: float = 1, threshold: float = 20) -> VarBase:
    return activations.softplus(as_float(x), beta=float(beta), threshold=float(threshold))


def normalized(op: Operator, x: VarBase, axis: int, dtype: DTypeLike) -> VarBase:
    x = as_float(x if dtype is None else as_tensor(x).astype(dtype))
    axis = axis_of(op.name, axis, max(x.ndim, 1))
    return op(x, axis=axis) if x.ndim else op(x[None], axis=0)[0]


def softmax(x: VarBase, axis: int = -1, dtype: DTypeLike = None) -> VarBase:
    return normalized(activations.softmax, x, axis, dtype)


def log_softmax(x: VarBase, axis: int = -1, dtype: DTypeLike = None) -> VarBase:
    return normalized(activations.log_softmax, x, axis, dtype)
