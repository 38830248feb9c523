"""Activation layers."""

from typing import Any

from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.activations import SELU_ALPHA, SELU_SCALE
from dist_engine.nn.initializer import Constant
from dist_engine.nn.layers.configured import Configured
from dist_engine.nn.layers.stateless import Stateless

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "SELU",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "LeakyReLU",
    "LogSigmoid",
    "LogSoftmax",
    "Maxout",
    "Mish",
    "PReLU",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
]


class ReLU(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.relu)


class LeakyReLU(Stateless):
    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__(functional.leaky_relu, negative_slope=negative_slope)


class GELU(Stateless):
    def __init__(self, approximate: bool | str = False) -> None:
        super().__init__(functional.gelu, approximate=approximate)


class Silu(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.silu)


class Tanh(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.tanh)


class Sigmoid(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.sigmoid)


class Softplus(Stateless):
    def __init__(self, beta: float = 1, threshold: float = 20) -> None:
        super().__init__(functional.softplus, beta=beta, threshold=threshold)


class Softmax(Stateless):
    def __init__(self, axis: int = -1) -> None:
        super().__init__(functional.softmax, axis=axis)


class LogSoftmax(Stateless):
    def __init__(self, axis: int = -1) -> None:
        super().__init__(functional.log_softmax, axis=axis)


class ReLU6(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.relu6)


class Hardtanh(Stateless):
    def __init__(self, min: float = -1.0, max: float = 1.0) -> None:
        super().__init__(functional.hardtanh, min=min, max=max)


class Hardsigmoid(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.hardsigmoid)


class Hardswish(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.hardswish)


class ThresholdedReLU(Stateless):
    def __init__(self, threshold: float = 1.0, value: float = 0.0) -> None:
        super().__init__(functional.thresholded_relu, threshold=threshold, value=value)


class Hardshrink(Stateless):
    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__(functional.hardshrink, threshold=threshold)


class Softshrink(Stateless):
    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__(functional.softshrink, threshold=threshold)


class ELU(Stateless):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(functional.elu, alpha=alpha)


class CELU(Stateless):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(functional.celu, alpha=alpha)


class SELU(Stateless):
    def __init__(self, scale: float = SELU_SCALE, alpha: float = SELU_ALPHA) -> None:
        super().__init__(functional.selu, scale=scale, alpha=alpha)


class Swish(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.swish)


class Mish(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.mish)


class LogSigmoid(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.log_sigmoid)


class Softsign(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.softsign)


class Tanhshrink(Stateless):
    def __init__(self) -> None:
        super().__init__(functional.tanhshrink)


class GLU(Stateless):
    def __init__(self, axis: int = -1) -> None:
        super().__init__(functional.glu, axis=axis)


class Maxout(Stateless):
    def __init__(self, groups: int, axis: int = 1) -> None:
        super().__init__(functional.maxout, groups=groups, axis=axis)


class PReLU(Configured):
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, weight_attr: Any = None, data_format: str = "NCHW"
    ) -> None:
        super().__init__()
        self.data_format = data_format
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))

    def forward(self, x: VarBase) -> VarBase:
        return functional.prelu(x, self._weight, self.data_format)
