"""Layers that normalise each sample by itself."""

import math
from collections.abc import Callable
from typing import Any

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.functions.conversion import integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.windows import Size
from dist_engine.nn.initializer import Constant
from dist_engine.nn.layers.configured import Configured
from dist_engine.nn.layers.stateless import Stateless
from dist_engine.nn.parameter import Parameter

__all__ = [
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "RMSNorm",
]


def require_ranks(layer: Configured, x: VarBase, ranks: tuple[int, ...]) -> None:
    if x.ndim not in ranks:
        raise ValueError(
            f"{type(layer).__name__} takes {' or '.join(map(str, ranks))} dimensions, and got shape {x.shape}"
        )


class Normalization(Configured):
    """A weight of ones and a bias of zeros. False as either one's attribute leaves it out."""

    _weight_name = "weight"
    weight: Parameter | None

    def __init__(self, size: int, epsilon: float, weight_attr: Any, bias_attr: Any, dtype: DTypeLike = None) -> None:
        super().__init__(dtype=dtype)
        self.epsilon = epsilon
        weight = None if weight_attr is False else self.create_parameter([size], weight_attr, None, False, Constant(1))
        setattr(self, self._weight_name, weight)
        self.bias = None if bias_attr is False else self.create_parameter([size], bias_attr, is_bias=True)


class LayerNorm(Normalization):
    def __init__(
        self,
        normalized_shape: Size,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        self.normalized_shape = integers(normalized_shape)
        weight_attr = weight_attr if elementwise_affine else False
        bias_attr = bias_attr if elementwise_affine and bias else False
        super().__init__(math.prod(self.normalized_shape), epsilon, weight_attr, bias_attr, dtype)
        self.to(device)

    def forward(self, input: VarBase) -> VarBase:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.epsilon)


class RMSNorm(Normalization):
    def __init__(self, normalized_shape: Size, epsilon: float = 1e-5, *, weight_attr: Any = None) -> None:
        self.normalized_shape = integers(normalized_shape)
        super().__init__(math.prod(self.normalized_shape), epsilon, weight_attr, False)

    def forward(self, input: VarBase) -> VarBase:
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.epsilon)


class GroupNorm(Normalization):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        super().__init__(num_channels, epsilon, weight_attr if affine else False, bias_attr if affine else False, dtype)
        self.num_groups, self.num_channels, self.data_format = num_groups, num_channels, data_format
        self.to(device)

    def forward(self, input: VarBase) -> VarBase:
        return functional.group_norm(input, self.num_groups, self.epsilon, self.weight, self.bias, self.data_format)

    def __by_operator__(self, normalize: Callable[..., Any], x: VarBase) -> Any:
        """Its output with a stand-in for the operator `group_norm`. None if a call would do something else."""
        if not self.__only_runs__(GroupNorm.forward) or self.num_groups < 1:
            return None
        return normalize(x, self.weight, self.bias, groups=int(self.num_groups), epsilon=float(self.epsilon))[0]


class InstanceNormBase(Normalization):
    """As in PaddlePaddle it keeps no running statistics, so `momentum` has no effect, and its weight is `scale`."""

    _weight_name = "scale"
    ranks: tuple[int, ...]
    scale: Parameter | None

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(num_features, epsilon, weight_attr, bias_attr)
        self.num_features, self.momentum, self.data_format = num_features, momentum, data_format

    def forward(self, input: VarBase) -> VarBase:
        require_ranks(self, input, self.ranks)
        return functional.instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self.epsilon, data_format=self.data_format
        )


class InstanceNorm1D(InstanceNormBase):
    ranks = (2, 3)


class InstanceNorm2D(InstanceNormBase):
    ranks = (4,)


class InstanceNorm3D(InstanceNormBase):
    ranks = (5,)


class LocalResponseNorm(Stateless):
    def __init__(
        self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0, data_format: str = "NCHW"
    ) -> None:
        super().__init__(
            functional.local_response_norm, size=size, alpha=alpha, beta=beta, k=k, data_format=data_format
        )
