"""A norm layer and the activation after it as one operator, where nothing could see the values between."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from dist_engine.imperative.core.tracer import tracer_mode
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import CHANNELS_FIRST
from dist_engine.nn.functional.normalization import by_batch_statistics
from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.activations import GELU, Hardswish, LeakyReLU, ReLU, ReLU6, Silu, Swish
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.nn.layers.normalization import GroupNorm
from dist_engine.nn.layers.stateless import Stateless
from dist_engine_ops.core.registry import Operator, suits_fast_path
from dist_engine_ops.nn.activated_normalization import norm_followed_by
from dist_engine_ops.tensor.layouts import is_large

NORMS = BatchNormBase, GroupNorm
ACTIVATIONS = frozenset({GELU, Hardswish, LeakyReLU, ReLU, ReLU6, Silu, Swish})  # Each is one elementwise operator.


def only_runs(layer: Layer, forward: Callable[..., Any]) -> bool:
    """Whether a call of the layer is a call of that method, and nothing else."""
    is_own = getattr(layer.forward, "__func__", None) is forward and type(layer).__call__ is Layer.__call__
    return is_own and not layer._pre_hooks and not layer._post_hooks


def norm_and_activation(norm: Layer, activation: Any, x: Any) -> Any:
    """`activation(norm(x))`."""
    if not fits(norm, x) or not only_runs(activation, Stateless.forward):
        return activation(norm(x))
    settings = activation._settings()
    if not all(type(value) in (bool, int, float, str) for value in settings.values()):
        return activation(norm(x))
    op = operator_for(activation._function, **settings)
    if isinstance(norm, GroupNorm):
        return op(x, norm.weight, norm.bias, groups=int(norm.num_groups), epsilon=float(norm.epsilon))
    assert isinstance(norm, BatchNormBase)
    return by_batch_statistics(op, x, norm._mean, norm._variance, norm.weight, norm.bias, norm.momentum, norm.epsilon)


def fits(norm: Any, x: Any) -> bool:
    """Any unusual call is left to the layer, which may refuse it or warn of it."""
    array: Any = x.__fusible__() if isinstance(x, VarBase) else None
    if not (suits_fast_path(array) and is_large(array) and array.ndim > 1):
        return False
    if isinstance(norm, BatchNormBase):
        is_usual = (
            only_runs(norm, BatchNormBase.forward) and x.ndim in norm.ranks and not norm._uses_running_statistics()
        )
    else:
        is_usual = only_runs(norm, GroupNorm.forward) and norm.num_groups > 0
    vectors = [getattr(vars(norm).get(name), "array", None) for name in ("weight", "bias")]
    alike = [type(each) is np.ndarray and each.dtype == x.dtype and each.shape == array.shape[1:2] for each in vectors]
    return is_usual and all(alike) and norm.data_format in CHANNELS_FIRST and norm.epsilon >= 0


@lru_cache(maxsize=64)
def operator_for(function: Callable[..., Any], **settings: Any) -> Operator:
    """One call of the activation shows its operator and that one's attributes."""
    calls: list[Any] = []
    with tracer_mode("recorder", lambda op, inputs, outputs, attributes: calls.append((op, attributes))):
        function(VarBase(np.zeros(1, np.float32)), **settings)
    ((op, attributes),) = calls
    return norm_followed_by(op, **attributes)
