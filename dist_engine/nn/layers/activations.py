"""Activation layers."""

from dist_engine.nn import functional
from dist_engine.nn.layers.stateless import Stateless

__all__ = ["GELU", "LeakyReLU", "LogSoftmax", "ReLU", "Sigmoid", "Silu", "Softmax", "Softplus", "Tanh"]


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
