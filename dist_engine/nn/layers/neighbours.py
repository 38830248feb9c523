"""A norm layer and the activation after it as one operator, where nothing could see the values between."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dist_engine.imperative.core.tracer import tracer_mode
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional.formats import CHANNELS_FIRST
from dist_engine.nn.layers.activations import GELU, Hardswish, LeakyReLU, ReLU, ReLU6, Silu, Swish
from dist_engine.nn.layers.batch_normalization import BatchNormBase
from dist_engine.nn.layers.normalization import GroupNorm
from dist_engine.nn.layers.stateless import Stateless
from dist_engine_ops.core.registry import suits_fast_path
from dist_engine_ops.nn.activated_normalization import norm_followed_by
from dist_engine_ops.tensor.layouts import is_large

NORMS = BatchNormBase, GroupNorm
ACTIVATIONS = frozenset({GELU, Hardswish, LeakyReLU, ReLU, ReLU6, Silu, Swish})  # Each is one elementwise operator.


def norm_and_activation(norm: Any, activation: Any, x: Any) -> Any:
    """`activation(norm(x))`. Any unusual call is left to the layers, which may refuse it or warn of it."""
    function, settings = activation.__function__()
    is_plain = all(type(value) in (bool, int, float, str) for value in settings.values())
    if is_plain and activation.__only_runs__(Stateless.forward) and fits(norm, x):
        output = norm.__by_operator__(fused_norm(function, **settings), x)
        if output is not None:
            return output
    return activation(norm(x))


def fits(norm: Any, x: Any) -> bool:
    array: Any = x.__fusible__() if isinstance(x, VarBase) else None
    if not (suits_fast_path(array) and is_large(array) and array.ndim > 1):
        return False
    vectors = [getattr(vars(norm).get(name), "array", None) for name in ("weight", "bias")]
    alike = [type(each) is np.ndarray and each.dtype == x.dtype and each.shape == array.shape[1:2] for each in vectors]
    return all(alike) and norm.data_format in CHANNELS_FIRST and norm.epsilon >= 0


@lru_cache(maxsize=64)
def fused_norm(function: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """One call of the activation shows its operator and that one's attributes."""
    calls: list[Any] = []
    with tracer_mode("recorder", lambda op, inputs, outputs, attributes: calls.append((op, attributes))):
        function(VarBase(np.zeros(1, np.float32)), **settings)
    ((op, attributes),) = calls
    return partial(norm_followed_by(op).all_outputs, settings=[attributes[name] for name in op.signature.attributes])
